"""An answer's text, for a file whose tokenizer runs only in Python. For any other, the native loop gives the text."""

from collections.abc import Sequence

from .text import Tokenizer

_BROKEN = "\N{REPLACEMENT CHARACTER}"
_MOST_LEADING_TOKENS = 8
_OPENING_TOKENS = 16  # Enough of a prompt's end to hold "<think>" and the white space after it.


class Detokenizer:
    """Gives the text of tokens as they come, in whole characters.

    A token's text depends on what precedes it, as a word's space does, so each is decoded after the last one shown.
    """

    def __init__(self, tokenizer: Tokenizer, preceding: Sequence[int]) -> None:
        self._decode = tokenizer.decode
        self._shown = self._whole_ending(preceding)
        self._waiting: list[int] = []

    def _whole_ending(self, tokens: Sequence[int]) -> list[int]:
        """The fewest of the last tokens that make some text, with no character cut in two."""
        for count in range(1, _MOST_LEADING_TOKENS + 1):
            ending = list(tokens[-count:])
            text = self._decode(ending * 2)  # Twice, since a decoder may strip a lone space from a text's start.
            if text and _BROKEN not in text:
                return ending
        return []

    def rest(self) -> str:
        """Of the tokens that are not shown yet. An unfinished character is U+FFFD."""
        before, text = self._decode(self._shown), self._decode(self._shown + self._waiting)
        return text[len(before) :] if text.startswith(before) else self._decode(self._waiting)

    def add(self, token: int) -> str:
        self._waiting.append(token)
        if not (piece := self.rest()) or piece.endswith(_BROKEN):
            return ""
        self._shown, self._waiting = self._waiting, []
        return piece

    def ends_inside_thinking(self, prompt: Sequence[int], answer: Sequence[int]) -> bool:
        """Some chat templates open the thinking themselves."""
        opening = self._decode(prompt[-_OPENING_TOKENS:], skip_special_tokens=False).rstrip()
        text = self._decode(answer, skip_special_tokens=False)
        if opening.endswith("<think>"):
            text = "<think>" + text
        return text.rfind("<think>") > text.rfind("</think>")


class StopTexts:
    """Passes text on up to the first stop text, and holds back an end that may become one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self.held = ""
        self.found = False

    def add(self, piece: str) -> str:
        text = self.held + piece
        if places := [text.index(stop) for stop in self._stops if stop in text]:
            self.held, self.found = "", True
            return text[: min(places)]
        end = self._start_of_possible_stop(text)
        self.held = text[end:]
        return text[:end]

    def _start_of_possible_stop(self, text: str) -> int:
        """Where the longest ending starts that more text could make a stop text. The text's length if there is none."""
        for start in range(len(text)):
            if any(stop.startswith(text[start:]) for stop in self._stops):
                return start
        return len(text)
