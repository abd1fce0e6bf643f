"""`path.py:factory` and `.pt2` files."""

import importlib.util
import inspect
import sys
import traceback
import zipfile
from collections import UserDict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.export import ExportedProgram

from ...errors import ExportError
from ...frontend import Example, trees
from ...frontend.archives import load_archive
from ...tasks.declarations import Declaration
from ..classifier import Classifier
from .source import Options, Source

_CONTRACT = "It must return (module, example_inputs), and may add dynamic_shapes, a task, or both."


def from_factory(path: Path, name: str, options: Options) -> Source:
    options.refuse("a factory", "pretrained", "max_batch", "max_length", "image_size")
    result = _call_factory(path, name)
    task = None
    if isinstance(result, tuple | list) and result and isinstance(result[-1], Declaration):
        *result, task = result
    if not isinstance(result, tuple | list) or len(result) not in (2, 3):
        raise ExportError(f"{path}:{name} returned a {type(result).__name__}. {_CONTRACT}")
    if not isinstance(result[0], nn.Module):
        raise ExportError(f"{path}:{name} returned {result[0]!r:.60} in place of an nn.Module. {_CONTRACT}")
    module, inputs, *rest = result
    example = _as_call(module, inputs)
    dynamic_shapes = rest[0] if rest else example.dynamic_shapes
    try:  # As `edgeling.export` does, take an array for a tensor.
        args, kwargs = trees.map_only(np.ndarray, torch.tensor, (tuple(example.args), dict(example.kwargs)))
    except (TypeError, ValueError) as error:
        raise ExportError(f"an example input of {path}:{name} cannot be a tensor: {error}") from None
    return Source(module, args, kwargs, dynamic_shapes, Classifier() if task else _describe(module, args), task=task)


def _as_call(module: nn.Module, inputs: Any) -> Example:
    """A tuple or a list holds the positional inputs, and a dict the keyword inputs.

    If `forward` cannot take them so, but takes one input, then the list or the dict is that input.
    """
    if isinstance(inputs, Example):
        return inputs
    if isinstance(inputs, UserDict):  # As a tokenizer gives.
        inputs = dict(inputs)
    whole = Example((inputs,))
    if isinstance(inputs, dict):
        unpacked = Example((), inputs)
    elif type(inputs) is tuple:
        return Example(inputs)
    elif isinstance(inputs, tuple | list):  # A named tuple too.
        unpacked = Example(tuple(inputs))
    else:
        return whole
    return whole if _takes(module, whole) and not _takes(module, unpacked) else unpacked


def _takes(module: nn.Module, call: Example) -> bool:
    try:
        inspect.signature(module.forward).bind(*call.args, **call.kwargs)
    except (TypeError, ValueError):
        return False
    return True


def _call_factory(path: Path, name: str) -> Any:
    if not path.is_file():
        raise ExportError(f"there is no file {path}. Check the path.")
    spec = importlib.util.spec_from_file_location(path.stem if path.stem not in sys.modules else "_factory", path)
    assert spec and spec.loader
    sys.modules[spec.name] = script = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.resolve().parent))  # As `python path.py` does, so that it finds its neighbours.
    try:
        spec.loader.exec_module(script)
        if callable(factory := getattr(script, name, None)):
            return factory()
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == spec.origin]
        where = f" at line {frames[-1].lineno}" if frames else ""
        raise ExportError(f"{path}:{name} failed{where}: {type(error).__name__}: {error}") from error
    own = [key for key, value in vars(script).items() if getattr(value, "__module__", None) == spec.name]
    raise ExportError(f"{path} has no function {name!r}; it defines {', '.join(own) or 'none'}. {_CONTRACT}")


def _describe(module: nn.Module, args: tuple[Any, ...]) -> Classifier:
    """A timm model knows its preprocessing, which holds if it is exported at its own size."""
    if not hasattr(module, "pretrained_cfg") or "timm" not in sys.modules or len(args) != 1:
        return Classifier()
    from .timm_models import describe

    classifier = describe(module)
    steps = classifier.preprocessing
    fits = steps and tuple(getattr(args[0], "shape", ()))[1:] == (len(steps.mean), *steps.size)
    return classifier if fits else Classifier(None, classifier.labels, classifier.label_ids)


def from_pt2(path: Path, options: Options) -> Source:
    options.refuse("a .pt2 file", "pretrained", "reparameterize", "max_batch", "max_length", "image_size")
    if not path.is_file():
        raise ExportError(f"there is no file {path}. Check the path.")
    exported = _load_pt2(path)
    if exported.example_inputs is None:
        raise ExportError(f"{path} holds no example inputs. Save it again with `example_inputs` set.")
    args, kwargs = exported.example_inputs
    return Source(exported, tuple(args), dict(kwargs))


def _load_pt2(path: Path) -> ExportedProgram:
    cure = "Write it with `torch.export.save(torch.export.export(model, inputs), path)`, with this version of torch."
    if not zipfile.is_zipfile(path):
        raise ExportError(f"{path} is {'not a .pt2 archive' if path.stat().st_size else 'empty'}. {cure}")
    try:
        return load_archive(path)
    except Exception as error:
        raise ExportError(f"{path} does not hold an exported program that torch can load. {cure}") from error
