"""Fits a declaration to a model's inputs: which is which, and what sizes they take."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..errors import ExportError
from ..format import task as tables
from ..format.metadata import INTERPOLATIONS, MAX_IMAGE_PIXELS
from ..format.task import Extent, Record
from ..runtime.library import DTYPE_CODES
from .declarations import Declaration, Embedder, ImageTask, Photo, TextTask, Transcriber

_MAX_SIDE, _MAX_LENGTH, _MAX_LEADING = 1 << 20, 1 << 26, 4
_WORDS_OF_ROLES = {"mask": ("mask",), "types": ("type", "segment"), "positions": ("position",)}


@dataclass(frozen=True)
class Layout:
    """One of a model's inputs."""

    name: str
    dtype: str
    extents: tuple[Extent, ...]
    is_square: bool = False
    """Whether two of its last three dimensions vary together."""

    def __str__(self) -> str:
        return f"{self.name} {self.dtype} [{', '.join(map(str, self.extents))}]"


def input_record(task: Declaration, layouts: Sequence[Layout]) -> Record:
    """The part of the task's record that makes the model's inputs."""
    record = Record(tables.VERSION, task.kind.number)
    if isinstance(task, TextTask):
        return _with_text(record, task, layouts)
    if len(layouts) != 1:
        raise ExportError(
            f"a model that {task.kind.deed} takes one input, but this takes {len(layouts)}"
            f"{''.join(f', {layout}' for layout in layouts)}. Wrap it in a module that supplies the others."
        )
    if isinstance(task, ImageTask):
        return replace(record, photo=_photo_steps(task.photo, layouts[0]), inputs=(_input(layouts[0], "signal", 3),))
    assert isinstance(task, Transcriber)
    return replace(record, sound=_sound_steps(task, layouts[0]), inputs=(_input(layouts[0], "signal", 1),))


def choice(name: str, value: Any, choices: Sequence[str]) -> int:
    """Its position."""
    if value not in choices:
        raise ExportError(f"the task's {name} is {value!r:.60}. Give one of: {', '.join(choices)}.")
    return choices.index(value)


def _whole(name: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise ExportError(f"the task's {name} is {value!r:.60}. Give a whole number from {least} to {most}.")
    return int(value)


def _input(layout: Layout, role: str, own_rank: int) -> tables.Input:
    """What comes before the signal's own dimensions is as small as it may be."""
    if not own_rank <= len(layout.extents) <= own_rank + _MAX_LEADING or "complex" in layout.dtype:
        raise ExportError(f"the task cannot make the model's input {layout}. Reshape it inside the model.")
    leading = tuple(max(extent.least, 1) for extent in layout.extents[:-own_rank])
    return tables.Input(tables.ROLES.index(role), DTYPE_CODES[layout.dtype], leading)


def _within(extent: Extent, most: int, multiple: int = 1) -> Extent:
    """The sizes that are above zero, at most `most`, and multiples. There may be none, with least above most."""
    step = math.lcm(extent.step, multiple)
    sizes = range(extent.least, extent.most + 1, extent.step)[: multiple + 1]
    least = next((size for size in sizes if size > 0 and size % multiple == 0), extent.most + 1)
    return Extent(least, least + (min(extent.most, most) - least) // step * step, step)


# Photos


def _is_channels_last(photo: Photo, layout: Layout) -> bool:
    first, last = (False, False)
    if len(layout.extents) >= 3:
        first, last = (layout.extents[at].is_fixed and layout.extents[at].most in (1, 3) for at in (-3, -1))
    if first and last and photo.channels_last is None:
        raise ExportError(f"the channels of {layout} could be first or last. Give Photo(channels_last=...).")
    chosen = last if photo.channels_last is None else photo.channels_last
    if not (last if chosen else first):
        place = {None: "before or after", True: "after", False: "before"}[photo.channels_last]
        raise ExportError(
            f"the model's input {layout} is no image, which has 1 or 3 channels {place} its height and width. Reshape "
            "it inside the model."
        )
    return bool(chosen)


def _numbers(name: str, value: Any, count: int) -> tuple[float, ...]:
    """One number stands for all."""
    listed = value.tolist() if hasattr(value, "tolist") else value
    given = list(listed) if isinstance(listed, list | tuple) else [listed]
    are_numbers = all(isinstance(each, numbers.Real) and math.isfinite(each) for each in given)
    if not are_numbers or len(given) not in (1, count):
        raise ExportError(f"the photo's {name} is {value!r:.60}. Give one number{f', or {count}' * (count > 1)}.")
    return tuple(map(float, given)) * (count // len(given))


def _fit(photo: Photo, height: Extent, width: Extent) -> str:
    if photo.fit is not None:
        return photo.fit
    if photo.resize is not None:
        return "short-side" if isinstance(photo.resize, numbers.Real) else "stretch"
    return ("own-size", "contain", "stretch")[height.is_fixed + width.is_fixed]


def _sides(photo: Photo, layout: Layout, height: Extent, width: Extent) -> tuple[Extent, Extent]:
    """The sizes that the input will be given."""
    if photo.crop is not None:
        sides = [round(side) for side in _numbers("crop", photo.crop, 2)]
        if not all(side in range(e.least, e.most + 1, e.step) for side, e in zip(sides, (height, width), strict=True)):
            raise ExportError(f"the photo's crop is {photo.crop}, but the model takes {layout}. Make them agree.")
        return Extent.only(sides[0]), Extent.only(sides[1])
    multiple = _whole("multiple", photo.multiple, 1, 1024)
    height, width = (side if side.is_fixed else _within(side, _MAX_SIDE, multiple) for side in (height, width))
    if height.least > height.most or width.least > width.most:
        raise ExportError(f"no size of {layout} is a multiple of {multiple}. Correct the photo's multiple.")
    return (Extent.only(height.most), Extent.only(width.most)) if layout.is_square else (height, width)


def _photo_steps(photo: Photo, layout: Layout) -> tables.PhotoSteps:
    if not isinstance(photo, Photo):
        raise ExportError(f"the task's first argument is {photo!r:.60}. Give a Photo, and then the labels.")
    channels_last = _is_channels_last(photo, layout)
    extents = layout.extents[-3:]
    channels = extents[2 if channels_last else 0].most
    height, width = _sides(photo, layout, *(extents[:2] if channels_last else extents[1:]))
    fit = _fit(photo, height, width)
    resize = (height.most, width.most) if photo.resize is None else _numbers("resize", photo.resize, 2)
    if not 1 <= min(resize) <= max(resize) <= MAX_IMAGE_PIXELS or max(height.most, width.most) > _MAX_SIDE:
        raise ExportError(f"the photo's resize is {photo.resize!r}, for the input {layout}. Give a size in pixels.")
    if fit in ("short-side", "scale"):
        resize = (min(resize), min(resize))

    mean, std = _numbers("mean", photo.mean, channels), _numbers("std", photo.std, channels)
    if 0 in std:
        raise ExportError("the photo's std is 0, and pixels are divided by it. Give another.")
    if "float" not in layout.dtype and (layout.dtype in ("int8", "bool") or any(mean) or set(std) != {1}):
        raise ExportError(
            f"the model's input {layout} would get levels from 0 to 255, which no mean or std applies to. Take uint8 "
            "and normalize inside the model, or take floats."
        )
    if photo.resizer == "plain" and photo.interpolation != "bilinear":
        raise ExportError(f"the resizer 'plain' is bilinear, not {photo.interpolation}. Choose 'pillow' or 'torch'.")
    usual_fill = [min(max(round(255 * each), 0), 255) if fit == "contain" else 0 for each in mean]
    fill = _numbers("fill", usual_fill if photo.fill is None else photo.fill, channels)
    if not 0 <= min(fill) <= max(fill) <= 255:
        raise ExportError(f"the photo's fill is {photo.fill!r}. Give levels from 0 to 255.")
    return tables.PhotoSteps(
        fit=choice("fit", fit, tables.FITS),
        resize_height=resize[0],
        resize_width=resize[1],
        longest=0 if photo.longest is None else _whole("longest", photo.longest, 1, _MAX_SIDE),
        height=height,
        width=width,
        follows_photo=not (height.is_fixed and width.is_fixed),
        anchor=choice("anchor", photo.anchor, tables.ANCHORS),
        filter=choice("interpolation", photo.interpolation, INTERPOLATIONS),
        resizer=choice("resizer", photo.resizer, tables.RESIZERS),
        grey=photo.grey or channels == 1,
        bgr=photo.bgr,
        channels_last=channels_last,
        mean=mean,
        deviation=std,
        fill=fill,
    )


# Texts and sounds


def _roles(task: TextTask, layouts: Sequence[Layout]) -> list[str]:
    def by_name(name: str) -> str:
        return next((role for role, words in _WORDS_OF_ROLES.items() if any(word in name for word in words)), "ids")

    roles = [by_name(layout.name.lower()) for layout in layouts] if task.inputs is None else list(task.inputs)
    for role in roles:
        choice("input", role, tables.ROLES[1:])
    if "ids" not in roles or len(set(roles)) != len(roles) or len(roles) != len(layouts):
        raise ExportError(
            f"it is not clear what the model's inputs are: {', '.join(map(str, layouts))}. Name one role for each, as "
            "inputs=('ids', 'mask'). The others are 'types' and 'positions'."
        )
    return roles


def _padding_id(tokenizer: Any) -> int:
    """Where the tokenizer names none, the mask hides it."""
    padding = getattr(tokenizer, "padding", None)
    return padding["pad_id"] if isinstance(padding, dict) else getattr(tokenizer, "pad_token_id", None) or 0


def _with_text(record: Record, task: TextTask, layouts: Sequence[Layout]) -> Record:
    roles = _roles(task, layouts)
    inputs = tuple(_input(layout, role, 1) for layout, role in zip(layouts, roles, strict=True))
    ids = layouts[roles.index("ids")]
    if ids.dtype not in ("int32", "int64") or any(layout.extents[-1] != ids.extents[-1] for layout in layouts):
        raise ExportError(
            f"a text's ids are int32 or int64, and each input ends in its length. But the model takes "
            f"{', '.join(map(str, layouts))}. Convert them inside the model."
        )
    most = _MAX_LENGTH if task.max_length is None else _whole("max_length", task.max_length, 1, _MAX_LENGTH)
    length = _within(ids.extents[-1], most)
    if length.least > length.most:
        raise ExportError(f"the task's max_length is {most}, but the model takes {ids}. Leave it out.")
    prefix = task.prefix if isinstance(task, Embedder) else ""
    return replace(record, inputs=inputs, text=tables.TextSteps(length, _padding_id(task.tokenizer), prefix))


def _sound_steps(task: Transcriber, layout: Layout) -> tables.SoundSteps:
    if "float" not in layout.dtype or not layout.extents or any(extent.least > 1 for extent in layout.extents[1:-1]):
        raise ExportError(
            f"a sound is float samples as [batch, length], but the model takes {layout}. Compute its features inside "
            "the model."
        )
    length = _within(layout.extents[-1], _MAX_LENGTH)
    return tables.SoundSteps(
        length,
        _whole("rate", task.rate, 1000, 768_000),
        0 if task.hop is None else _whole("hop", task.hop, 1, length.most),
        bool(task.normalize),
        _whole("blank", task.blank, 0, 1 << 24),
    )
