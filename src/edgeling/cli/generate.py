"""`edgeling generate`"""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ..devices import find_device
from ..errors import InputError
from . import generation_options as shared
from .console import reporting
from .generation_streams import read_input, read_pipe_as_utf8, report, show_as_it_comes, streaming
from .options import AdbHost, DeviceName, File, Json, MemoryLimit, Threads, flag, value

_ONE_WAY = "give the prompt in one way: as --prompt TEXT, or as --tokens 1,2,3, or on standard input."


def command(
    file: File,
    context: typer.Context,
    prompt: Annotated[str | None, value("TEXT", "The text to continue, as typed. [default: standard input]")] = None,
    tokens: Annotated[str | None, value("IDS", "Token ids in place of --prompt, as 1,2,3.")] = None,
    chat: Annotated[bool, flag("--chat", "Answer the prompt as a user's message, by the chat template.")] = False,
    image: Annotated[Path | None, value("FILE", "A photo to ask about, for a model that sees. Implies --chat.")] = None,
    system: shared.System = None,
    messages: shared.Messages = None,
    tools: shared.Tools = None,
    variables: shared.Variables = None,
    max_tokens: Annotated[int, value("N", "The most new tokens.")] = 256,
    temperature: shared.Temperature = 0.0,
    top_k: shared.TopK = 0,
    top_p: shared.TopP = 1.0,
    min_p: shared.MinP = 0.0,
    repetition_penalty: shared.RepetitionPenalty = 1.0,
    recommended: shared.Recommended = False,
    seed: shared.Seed = None,
    stop: shared.Stop = None,
    stop_tokens: Annotated[str | None, value("IDS", "End at these tokens too, as 1,2,3.")] = None,
    ignore_eos: Annotated[bool, flag("--ignore-eos", "Go on past the model's own stop tokens.")] = False,
    threads: Threads = None,
    device: DeviceName = "local",
    adb_host: AdbHost = None,
    memory_limit: MemoryLimit = None,
    as_json: Json = False,
) -> None:
    """Stream text from a language model."""
    from .. import language

    with streaming(not as_json) as show, reporting(as_json) as result:
        given = _prompt(prompt, tokens, chat or (image is not None and tokens is None), system, messages)
        template = shared.template_arguments(variables, tools)
        ends = shared.token_ids("--stop-tokens", stop_tokens or "")
        chosen = find_device(device, adb_host)
        with language.load(file, threads=threads, memory_limit=memory_limit, device=chosen) as model:
            generation = model.generate(
                given,
                image=image,
                max_tokens=max_tokens,
                seed=seed,
                stop=stop or (),
                stop_tokens=ends,
                ignore_eos=ignore_eos,
                stream=True,
                **template,
                **shared.sampling_arguments(context, model),
            )
            try:
                show_as_it_comes(generation, show)
            except BrokenPipeError:  # The reader has had enough, as `head` does.
                return
        result.data = report(generation) | {"context": model.context, "device": device}


def _prompt(prompt: str | None, tokens: str | None, chat: bool, system: str | None, messages: Path | None) -> Any:
    chat = chat or messages is not None
    if system is not None and not chat:
        raise InputError("--system is a message of a chat. Add --chat, or leave it out.")
    if tokens is not None:
        if prompt is not None:
            raise InputError(_ONE_WAY)
        if chat:
            raise InputError("--chat takes text. Give --prompt, or leave out --chat and --messages.")
        return shared.token_ids("--tokens", tokens)
    if prompt is None and messages is None:
        prompt = _piped_prompt()
    if not chat:
        return prompt
    newest = [] if prompt is None else [{"role": "user", "content": prompt}]
    return [*shared.opening_messages(system, messages), *newest]


def _piped_prompt() -> str:
    """Without the line end that `echo` and editors put last."""
    read_pipe_as_utf8()
    if sys.stdin.isatty() or not (text := read_input(sys.stdin.read)):
        raise InputError(_ONE_WAY)
    return text.removesuffix("\n")
