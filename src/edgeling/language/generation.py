"""One answer, while it grows and when it is done."""

import dataclasses
import logging
from collections.abc import Iterator

from .engines import Step, Steps, StopReason
from .python_text import Detokenizer, StopTexts
from .request import Request

log = logging.getLogger(__name__)


class Generation:
    """Iterating gives the new text as it comes, in pieces that may be empty. The attributes grow with it."""

    def __init__(
        self, request: Request, context: int, steps: Steps, detokenizer: Detokenizer | None, stops: StopTexts
    ) -> None:
        """The last two make the text where the steps have none."""
        self.prompt_tokens: list[int] = steps.prompt_tokens
        self.reused_tokens: int = 0
        """How many of the prompt's tokens the cache held already."""
        self.tokens: list[int] = []
        """The new ones, without a stop token."""
        self.text: str | None = "" if steps.has_text or detokenizer else None
        """The new text, without a stop text. None if the file has no tokenizer."""
        self.stop_reason: StopReason | None = None
        """None until the end."""
        self.unfinished_thinking: bool = False
        """Whether it ended between <think> and </think>, and so before the answer itself."""
        self.seed: int = int(request.sampling.seed)
        self._context = context
        self._cancel = steps.cancel
        self._seconds: list[float] = []
        self._pieces = self._follow(self._with_text(steps.each, detokenizer, stops) if detokenizer else steps.each)

    @property
    def prefill_tokens_per_second(self) -> float | None:
        """Of the prompt's tokens that were not reused, up to the first new token."""
        return (len(self.prompt_tokens) - self.reused_tokens) / self._seconds[0] if self._seconds else None

    @property
    def decode_tokens_per_second(self) -> float | None:
        """Of the tokens after the first, sampling included."""
        return (len(self._seconds) - 1) / sum(self._seconds[1:]) if len(self._seconds) > 1 else None

    def cancel(self) -> None:
        """End it, from any thread or a signal handler. Iterating then finishes, with the stop reason `cancelled`."""
        self._cancel()

    def _follow(self, steps: Iterator[Step]) -> Iterator[str]:
        """Gives one piece for each token, and then any text that was held back."""
        for step in steps:
            self.reused_tokens = step.reused_tokens
            if step.seconds is not None:
                self._seconds.append(step.seconds)
            if step.token is not None:
                self.tokens.append(step.token)
            if self.text is not None:
                self.text += step.piece
            if step.token is not None or step.piece:
                yield step.piece
        self.stop_reason, self.unfinished_thinking = step.stop_reason, step.unfinished_thinking
        if self.unfinished_thinking and self.stop_reason != "cancelled":
            log.warning(f"The model was still thinking, and has not answered: {self._why_it_ended()}")

    def _with_text(self, steps: Iterator[Step], detokenizer: Detokenizer, stops: StopTexts) -> Iterator[Step]:
        tokens = []
        for step in steps:
            piece = ""
            if step.token is not None:
                tokens.append(step.token)
                piece = stops.add(detokenizer.add(step.token))
            if step.stop_reason and not stops.found:
                piece += stops.add(detokenizer.rest())
                piece += stops.held  # No stop text can be completed any more.
            reason = "stop_text" if stops.found else step.stop_reason
            unfinished = reason is not None and detokenizer.ends_inside_thinking(self.prompt_tokens, tokens)
            yield dataclasses.replace(step, piece=piece, stop_reason=reason, unfinished_thinking=unfinished)
            if reason:
                return

    def _why_it_ended(self) -> str:
        no_thinking = "turn thinking off with --set enable_thinking=false"
        match self.stop_reason:
            case "max_tokens":
                return f"it reached --max-tokens. Allow more than {len(self.tokens)}, or {no_thinking}."
            case "context_full":
                return (
                    f"its context of {self._context} tokens is full. Export with more --max-context, or {no_thinking}."
                )
            case "stop_text":
                return f"its thoughts hold a stop text. Leave out --stop, or {no_thinking}."
        return f"it wrote a stop token. Sample with --recommended, or {no_thinking}."

    def __iter__(self) -> Iterator[str]:
        return self._pieces

    def __repr__(self) -> str:
        return f"<edgeling.language.Generation: {len(self.tokens)} tokens, {self.stop_reason or 'unfinished'}>"
