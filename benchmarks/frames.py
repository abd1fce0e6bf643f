"""The time to make a model's input of a 12-megapixel frame, over that of Pillow's resize alone. One thread each.

python -m benchmarks.frames
"""

import statistics
import time
from collections.abc import Callable

import numpy as np
from PIL import Image

from edgeling.format.task import Extent
from edgeling.models.preprocessing import prepare_photo
from edgeling.tasks import Frame, Photo

HEIGHT, WIDTH, ROUNDS = 3000, 4000, 15
RESIZES = ((224, 224, "bicubic"), (224, 224, "bilinear"), (800, 1066, "bilinear"))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def row(height: int, width: int, interpolation: str, image: Image.Image, frames: list[Frame]) -> str:
    photo, extents = Photo(interpolation=interpolation), tuple(map(Extent.only, (3, height, width)))
    rounds = [
        [
            seconds(lambda: image.resize((width, height), Image.Resampling[interpolation.upper()])),
            *(seconds(lambda frame=frame: prepare_photo(photo, extents, frame)) for frame in frames),
        ]
        for _ in range(ROUNDS)
    ]
    ratios = [statistics.median(times[n] / times[0] for times in rounds) for n in range(1, len(frames) + 1)]
    pillow = 1e3 * statistics.median(times[0] for times in rounds)
    return (
        f"| {height} x {width}, {interpolation} | {pillow:.0f} ms | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |"
    )


def main() -> None:
    noise = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 4), dtype=np.uint8)
    rgb, yuv = noise[..., :3].copy(), noise.reshape(-1, WIDTH)[: HEIGHT * 3 // 2]
    frames = [Frame(rgb), Frame(noise, "rgba"), Frame(yuv, "nv21"), Frame(yuv, "nv21", rotation=90)]
    print(f"| To | Pillow {Image.__version__} | RGB | RGBA | NV21 | NV21, turned |\n{'| --- ' * 6}|")
    for resize in RESIZES:
        print(row(*resize, Image.fromarray(rgb), frames))


if __name__ == "__main__":
    main()
