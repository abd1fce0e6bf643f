"""Where in the user's model an FX node comes from."""

import functools
import os
import re

import torch

from ..ir import Origin

_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_NOT_THE_USERS = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep, "<eval_with_key")


@functools.lru_cache(maxsize=1024)
def _source_line(stack_trace: str) -> tuple[str, int]:
    frames = _FRAME.findall(stack_trace)
    file, line = ([frame for frame in frames if not frame[0].startswith(_NOT_THE_USERS)] or frames or [("", 0)])[-1]
    return file, int(line)


def origin_of(node: torch.fx.Node, enclosing: Origin) -> Origin:
    """A node of a branch or a loop that names no place takes that of the enclosing node."""
    modules = list((node.meta.get("nn_module_stack") or {}).values())
    module = modules[-1][0].removeprefix("L['self']").lstrip(".") if modules else ""
    file, line = _source_line(node.meta.get("stack_trace") or "")
    return Origin(module or enclosing.module, file or enclosing.file, line or enclosing.line, node.name)
