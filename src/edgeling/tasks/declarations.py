"""What a model does, as its author tells `edgeling.export`. Sizes, dtypes and layouts are read from the model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

from ..format import task as record
from ..format.metadata import Fit, ImageSteps

Labels = Sequence[str] | Mapping[Any, Any]
"""Names in the order of the classes, or a dict from class numbers to names, or from names to numbers."""


@dataclass(frozen=True, kw_only=True)
class Photo:
    """How a photo becomes the model's input. Sizes are (height, width).

    By default it is stretched to an input of a fixed size, and keeps its own size within the bounds of a dynamic one.
    A float input gets `(level / 255 - mean) / std`, and a uint8 input the levels themselves.
    """

    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0
    resize: int | tuple[float, float] | None = None
    """The short side, or a box. The default is the input's size."""
    fit: str | None = None
    """How the photo meets that: stretch, short-side, cover, contain, scale or own-size."""
    longest: int | None = None
    """For short-side and scale, a limit on the long side."""
    crop: tuple[int, int] | None = None
    """The size that a dynamic input always gets. Without it, that input has the resized photo's size."""
    multiple: int = 1
    """Without a crop, the sides of a dynamic input are rounded down to a multiple of this."""
    anchor: str = "centre"
    """Where the photo lies in an input of another size: centre, centre-floor or top-left."""
    fill: float | Sequence[float] | None = None
    """The border's level, from 0 to 255. The default is the mean colour for contain, and otherwise black."""
    interpolation: str = "bilinear"
    resizer: str = "pillow"
    """Whose pixels it gives: those of `pillow`, of `torch` with antialiasing, or `plain` bilinear ones without."""
    grey: bool = False
    """Whether three channels all get the brightness. One channel always does."""
    bgr: bool = False
    channels_last: bool | None = None
    """Needed only where the input's shape does not tell."""


def photo_of(steps: ImageSteps) -> Photo:
    """For the `preprocessing` of a file's metadata."""
    return Photo(
        mean=steps.mean,
        std=steps.std,
        resize=steps.resize[0] if steps.fit is Fit.SHORT_SIDE else steps.resize,
        fit=steps.fit.value,
        crop=steps.size,
        anchor="centre-floor" if steps.floor_centre else "centre",
        interpolation=steps.interpolation,
        grey=len(steps.mean) == 1,
        bgr=steps.bgr,
    )


@dataclass(frozen=True, kw_only=True)
class Declaration:
    kind: ClassVar[record.Kind]

    finish: Callable[[Any], Any] | None = None
    """Takes what `forward` returns, and gives the task's results. It is written in PyTorch, and compiled too."""


@dataclass(frozen=True)
class ImageTask(Declaration):
    photo: Photo = field(default_factory=Photo)
    labels: Labels = ()


@dataclass(frozen=True)
class ImageClassifier(ImageTask):
    """The result is scores as [batch, classes]."""

    kind = record.IMAGE_CLASSIFICATION
    _: KW_ONLY
    activation: str = "softmax"
    """What makes probabilities of them: softmax, sigmoid or none. A softmax in the model is not repeated."""


@dataclass(frozen=True)
class Detector(ImageTask):
    """The results are boxes as [N, 4], and scores and classes as [N]. Each may have a batch before that.

    They come in this order, or in a dict with the keys boxes, scores and labels. A box is x0, y0, x1, y1.
    """

    kind = record.DETECTION
    _: KW_ONLY
    relative: bool = False
    """Whether boxes run from 0 to 1, and not over the input's pixels."""
    suppress: float | None = None
    """Of two boxes of one class whose intersection over union is above this, the worse is dropped."""


@dataclass(frozen=True)
class Segmenter(ImageTask):
    """The result is scores as [batch, classes, height, width], or integer classes as [batch, height, width].

    Its grid covers the model's input, and may be coarser.
    """

    kind = record.SEGMENTATION


@dataclass(frozen=True)
class TextTask(Declaration):
    tokenizer: Any
    """A `tokenizers.Tokenizer`, a tokenizer of transformers, or the path of a tokenizer.json."""
    _: KW_ONLY
    inputs: Sequence[str] | None = None
    """What each of the model's inputs is, where its name does not tell: ids, mask, types or positions."""
    max_length: int | None = None
    """The most tokens, if that is fewer than the model's input holds."""


@dataclass(frozen=True)
class TextClassifier(TextTask):
    """The result is scores as [batch, classes]."""

    kind = record.TEXT_CLASSIFICATION
    labels: Labels = ()
    _: KW_ONLY
    activation: str = "softmax"


@dataclass(frozen=True)
class TokenClassifier(TextTask):
    """The result is scores as [batch, tokens, classes]."""

    kind = record.TOKEN_CLASSIFICATION
    labels: Labels = ()


@dataclass(frozen=True, kw_only=True)
class Embedder(TextTask):
    """The result is vectors as [batch, size], or as [batch, tokens, size] if they are to be pooled."""

    kind = record.EMBEDDING
    pooling: str | Sequence[str] = ()
    """mean, cls, max, last, mean-sqrt or weighted-mean. The vectors of several are joined."""
    project: Callable[[Any], Any] | None = None
    """Applied to the pooled vectors, as a dense layer is."""
    normalize: bool = False
    """Whether the embedding is last of all scaled to a length of 1."""
    prefix: str = ""
    """Put before each text."""


@dataclass(frozen=True)
class Transcriber(Declaration):
    """A CTC model, which takes samples. The result is scores as [batch, frames, symbols]."""

    kind = record.CTC_SPEECH
    symbols: Labels
    """The text of each. A space ends a word."""
    _: KW_ONLY
    blank: int = 0
    rate: int = 16_000
    normalize: bool = False
    """Whether the samples are brought to a mean of 0 and a variance of 1."""
    hop: int | None = None
    """The samples for each frame. The default is the ratio of their counts."""
