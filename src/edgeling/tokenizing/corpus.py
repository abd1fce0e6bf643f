"""Seeded texts that try a tokenizer: many scripts, every kind of white space, and its own tokens."""
# ruff: noqa: RUF001

import random
from collections.abc import Iterator, Sequence

_SENTENCES = (
    "The ferry leaves at 7:45, and it isn't late: I'm sure they've checked. We'll see what she'd say; do not wait!",
    "IT'S 1234567 km (about 3.14159e-2%) to HTTPServer.getURL() at https://example.org/a_b?c=1&d=%20#e",
    "def area(r):\n\tif r <= 0:\r\n        return None  # $5 ~ `x` ^ {y} | [z] \\\n\n\n    return pi * r**2\n",
    "Über die Straße läuft ein Bär. Où est l'été ? ¡El niño comió piña! Çağrı İstanbul'da ılık süt içti.",
    "Łódź płynie, příliš úzká řeka. Chiếc thuyền nhỏ đậu ở bến. Ångström, ǅ, ẞ, ſ, ﬁ, ﬃ, ĳ, ŉ",
    "Паром уходит утром, ёж ещё спит. Ґанок і їжак. Ο ΦΑΡΟΣ φωτίζει το πλοίο· ᾅ ΐ",
    "渡轮早上七点出发，别迟到。船は朝に出ます。ガイドはｶﾞｲﾄﾞです。「ＡＢＣ１２３」㍿ 𠮷 豈",
    "배는 아침에 떠납니다. 한글 ㅎㅏㄴ ㈜",
    "تغادر السَّفينة صباحًا ١٢٣ ﷺ ﻻ می‌روم ۴۵. הַסְּפִינָה יוצאת בבוקר׃",
    "नाव सुबह क्षितिज की ओर ज़रूर जाती है। १२३ নৌকা ছাড়ে। படகு காலையில் போகும். പുഴ ൎക ಕ್ಷ ශ්‍රී",
    "เรือออกตอนเช้าน้ำขึ้น ເຮືອ ទូកចេញ လှေထွက် གྲུ་ཆུང་ཀཱི ጀልባ Նավակ და ნავი ᏣᎳᎩ ᠮᠣᠩ",
    "😀 👩‍👩‍👧 👍🏽 🇯🇵🇧🇷 ❤️ 1️⃣ ©™‼ ½ x² Ⅻ ① ∑ ≠ € … — “quoted” ‘x’ 𝐀𝔟 ▁ Ġ ## <0x41> </w>",
)
_SPACES = " \t\n\r\v\f\x1c\x85\xa0\u1680\u180e\u2003\u2009\u200b\u2028\u2029\u202f\u205f\u3000\ufeff"
_CONTROLS = "\0\x01\x1b\x7f\x9f\xad\u200c\u200d\u200e\u202e\u2060\ufe0f\ufffd\uffff\ue000\U000e0041\U0010ffff"
_MARKS = "\u0300\u0301\u0308\u0323\u0327\u0334\u0344\u0345\u05b0\u0651\u093c\u094d\u0e33\u0f73\u20e3\u3099\uff9e"
_CLUSTER_PARTS = "ae\u00a9\u2122\u203c\U0001f600\u200d\u0600\u0915\u0958\u094d\u093e\u1100\u1161\u11a8\uac00\uac01\r\n"
_BLOCKS = (
    *((0x20, 0x7F), (0x80, 0x250), (0x250, 0x370), (0x370, 0x590), (0x590, 0x900), (0x900, 0xE00), (0xE00, 0x1100)),
    *((0x1100, 0x1200), (0x1200, 0x1E00), (0x1E00, 0x2000), (0x2000, 0x2C00), (0x2C00, 0x3400), (0x3400, 0xA000)),
    *((0xA000, 0xAC00), (0xAC00, 0xD800), (0xF900, 0x10000), (0x10000, 0x1F000), (0x1F000, 0x20000)),
    *((0x20000, 0x32400), (0xE0000, 0xE0200), (0x10000, 0x110000)),
)
_WORDS = " ".join(_SENTENCES).split(" ")


def fixed_texts(added_tokens: Sequence[str]) -> list[str]:
    """The edge cases, which no draw should be trusted to hit."""
    texts = ["", " ", "  ", "a", "a" * 100, "a" * 101, " " * 70 + "a", "7" * 31, *_SENTENCES]
    texts += [f"{character}a{character}b {character}{character}" for character in _SPACES + _CONTROLS + _MARKS]
    for token in added_tokens:
        texts += [token, f"a{token}b {token}  {token}{token}\n{token.upper()} {token[:-1]}"]
    return texts


def random_texts(seed: int, added_tokens: Sequence[str], words: Sequence[str]) -> Iterator[str]:
    """Without end. `words` are the tokenizer's own, so that its rare tokens are reached too."""
    draw = random.Random(seed)
    while True:
        fragments = (_fragment(draw, added_tokens, words) for _ in range(draw.randint(1, 12)))
        yield "".join(draw.choice(("", " ", " ")) + fragment for fragment in fragments)


def _fragment(draw: random.Random, added_tokens: Sequence[str], words: Sequence[str]) -> str:
    length = draw.randint(1, 6)
    match draw.choice(
        ("word", "word", "prose", "own", "own", "added", "spaces", "controls", "marks", "block", "block")
    ):
        case "prose":
            sentence = draw.choice(_SENTENCES)
            start = draw.randrange(len(sentence))
            return sentence[start : start + 8 * length]
        case "own" if words:
            return draw.choice(words)
        case "added" if added_tokens:
            return draw.choice(added_tokens)
        case "spaces":
            return "".join(draw.choices(draw.choice((" ", " \n", _SPACES)), k=length))
        case "controls":
            return draw.choice(_CONTROLS)
        case "marks":
            return "".join(draw.choices(_MARKS + _CLUSTER_PARTS, k=length))
        case "block":
            return "".join(map(chr, draw.choices(range(*draw.choice(_BLOCKS)), k=length)))
    return draw.choice((str, str, str.upper, str.title))(draw.choice(_WORDS))
