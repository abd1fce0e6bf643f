"""`edgeling chat`"""

import contextlib
import random
import signal
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..devices import find_device
from ..errors import InputError
from . import generation_options as shared
from .console import log, reporting
from .generation_streams import Show, read_input, read_pipe_as_utf8, report, show_as_it_comes, streaming
from .options import AdbHost, DeviceName, File, Json, MemoryLimit, Threads, value
from .streams import tell

if TYPE_CHECKING:
    from ..language import Generation, LanguageModel

Message = dict[str, Any]

_TOOL_RESULT = "/tool "


def command(
    file: File,
    context: typer.Context,
    system: shared.System = None,
    messages: shared.Messages = None,
    tools: shared.Tools = None,
    variables: shared.Variables = None,
    max_tokens: Annotated[int | None, value("N", "The most tokens of an answer. [default: to a full context]")] = None,
    temperature: shared.Temperature = 0.0,
    top_k: shared.TopK = 0,
    top_p: shared.TopP = 1.0,
    min_p: shared.MinP = 0.0,
    repetition_penalty: shared.RepetitionPenalty = 1.0,
    recommended: shared.Recommended = False,
    seed: shared.Seed = None,
    stop: shared.Stop = None,
    threads: Threads = None,
    device: DeviceName = "local",
    adb_host: AdbHost = None,
    memory_limit: MemoryLimit = None,
    as_json: Json = False,
) -> None:
    """Talk with a language model. Each line of standard input is a message.

    Ctrl-C stops an answer, and Ctrl-D ends the chat. When the context runs short, the oldest turns are forgotten. With
    --tools, a line that starts with "/tool " is a tool's result.
    """
    from .. import language

    with streaming(not as_json) as show, reporting(as_json) as result:
        opening, template = shared.opening_messages(system, messages), shared.template_arguments(variables, tools)
        chosen = find_device(device, adb_host)
        with language.load(file, threads=threads, memory_limit=memory_limit, device=chosen) as model:
            arguments = shared.sampling_arguments(context, model) | {"stop": stop or (), "max_tokens": max_tokens}
            arguments["seed"] = random.SystemRandom().getrandbits(32) if seed is None else seed
            chat = _Chat(model, opening, template, arguments, show, can_cancel=device == "local")
            chat.refuse_bad_options()
            turns = []
            with contextlib.suppress(BrokenPipeError):  # The reader has had enough, as `head` does.
                for line in _lines():
                    is_result = tools is not None and line.startswith(_TOOL_RESULT)
                    role, content = ("tool", line.removeprefix(_TOOL_RESULT)) if is_result else ("user", line)
                    try:
                        turns.append(report(chat.answer({"role": role, "content": content})))
                    except InputError as error:
                        if not sys.stdin.isatty():
                            raise
                        tell(f"error: {error}")  # The conversation so far is kept.
        result.data = {"turns": turns, "messages": chat.messages, "context": model.context, "device": device}


@dataclass
class _Chat:
    model: "LanguageModel"
    messages: list[Message]
    """Those that the model still sees."""
    template: dict[str, Any]
    arguments: dict[str, Any]
    show: Show
    can_cancel: bool

    def refuse_bad_options(self) -> None:
        """Before anything is typed. A stream does no work until it is read."""
        trial = self._fitting([*self.messages, {"role": "user", "content": "Hi"}])
        self.model.generate(trial, stream=True, **self.template, **self.arguments)

    def answer(self, message: Message) -> "Generation":
        asked = self._fitting([*self.messages, message])
        generation = self.model.generate(asked, reuse="text", stream=True, **self.template, **self.arguments)
        if forgotten := len(self.messages) + 1 - len(asked):
            log.warning(f"The context of {self.model.context} tokens runs short. Forgetting {forgotten} old messages.")
        with _cancelled_by_ctrl_c(generation) if self.can_cancel else contextlib.nullcontext():
            show_as_it_comes(generation, self.show)
        if not generation.tokens:
            self.show("\n")
        self.messages = [*asked, {"role": "assistant", "content": generation.text}]
        self.arguments["seed"] = (generation.seed + 1) % 2**64  # Or every answer would draw the same numbers.
        return generation

    def _fitting(self, messages: list[Message]) -> list[Message]:
        """Without the oldest turns, if they leave under a quarter of the context for the answer.

        What remains has to be read again, so half of the context is then freed at once.
        """
        context = self.model.context
        room = min(context // 4, self.arguments["max_tokens"] or context)
        if self._length(messages) <= context - room:
            return messages
        while self._length(messages) > context // 2:
            questions = [index for index, message in enumerate(messages) if message["role"] == "user"]
            if len(questions) < 2:
                break
            messages = messages[: questions[0]] + messages[questions[1] :]
        return messages

    def _length(self, messages: list[Message]) -> int:
        return len(self.model.encode_chat(messages, **self.template))


def _lines() -> Iterator[str]:
    """Those that are not blank."""
    is_typed = sys.stdin.isatty()
    read_pipe_as_utf8()
    if is_typed:
        tell("Type a message. Ctrl-C stops an answer, and Ctrl-D ends the chat.")
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  It gives `input` line editing and a history.
    while line := _typed_line() if is_typed else read_input(sys.stdin.readline):
        if line.strip():
            yield line.removesuffix("\n")


def _typed_line() -> str:
    """Empty at the end. While a command runs, the descriptor of standard output is standard error's."""
    try:
        with contextlib.redirect_stdout(sys.__stdout__):
            return input("> ") + "\n"
    except EOFError:
        tell("")
        return ""


@contextlib.contextmanager
def _cancelled_by_ctrl_c(generation: "Generation") -> Iterator[None]:
    """A second Ctrl-C ends the command, as one between answers does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def cancel(*_: object) -> None:
        signal.signal(signal.SIGINT, earlier)
        generation.cancel()

    earlier = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, cancel)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
