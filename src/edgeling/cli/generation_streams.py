"""A prompt from standard input, and an answer to standard output as it comes."""

import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from .console import log, printable

if TYPE_CHECKING:
    from ..language import Generation

Show = Callable[[str], None]

_MOST_CHARACTERS = 2**26
_ENDINGS = {
    "context_full": "The context is full. ",
    "max_tokens": "Stopped by --max-tokens. ",
    "cancelled": "Stopped. ",
}
_SPEEDS = ("prefill_tokens_per_second", "decode_tokens_per_second")
_REPORTED = ("text", "tokens", "prompt_tokens", "reused_tokens", "stop_reason", "unfinished_thinking", "seed", *_SPEEDS)


def read_pipe_as_utf8() -> None:
    """Comes before the first read. A terminal keeps its own encoding."""
    if isinstance(sys.stdin, io.TextIOWrapper) and not sys.stdin.isatty():
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="strict", newline=None)


def read_input(read: Callable[[int], str]) -> str:
    """By standard input's `read` or `readline`."""
    try:
        text = read(_MOST_CHARACTERS + 1)
    except UnicodeDecodeError as error:
        raise InputError(f"standard input is not {error.encoding.upper()}. Convert it to that.") from None
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"the prompt on standard input has over {_MOST_CHARACTERS} characters. Shorten it.")
    return text


@contextlib.contextmanager
def streaming(wanted: bool) -> Iterator[Show]:
    """Gives a function that writes to the real standard output, which `reporting` holds back until a command ends."""
    stream = sys.stdout
    encoding = stream.encoding
    if stream is sys.__stdout__:
        stream = os.fdopen(os.dup(1), "w", encoding=encoding, errors="backslashreplace", newline="")
    on_terminal = stream.isatty()

    def show(text: str) -> None:
        if wanted:
            print(printable(text) if on_terminal else text, end="", file=stream, flush=True)

    try:
        yield show
    finally:
        if stream is not sys.stdout:
            with contextlib.suppress(OSError):  # `show` has raised it already.
                stream.close()


def show_as_it_comes(generation: "Generation", show: Show) -> None:
    """Its text, or its token ids if the file has no tokenizer."""
    is_line_open = False
    try:
        for piece in generation:
            if generation.text is None:
                separator = "," if len(generation.tokens) > 1 else ""
                piece = f"{separator}{generation.tokens[-1]}"
            is_line_open = True
            show(piece)
    finally:
        if is_line_open:
            with contextlib.suppress(BrokenPipeError):
                show("\n")


def report(generation: "Generation") -> dict[str, Any]:
    """Logs how it ended and how fast it was, and gives its JSON."""
    read = len(generation.prompt_tokens) - generation.reused_tokens
    parts = (
        (f"{read} prompt token(s)", generation.prefill_tokens_per_second),
        (f"{len(generation.tokens)} new", generation.decode_tokens_per_second),
    )
    counts = [f"{generation.reused_tokens} reused"] if generation.reused_tokens else []
    counts += [count + (f" at {speed:.1f} a second" if speed else "") for count, speed in parts]
    log.info(_ENDINGS.get(str(generation.stop_reason), "") + ", ".join(counts))
    return {name: getattr(generation, name) for name in _REPORTED}
