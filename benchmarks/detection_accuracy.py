"""How many of a float detector's confident boxes its quantized programs keep, for DETR and its kin from transformers.

A box is confident if it scores over 0.9 in float. It is kept if the quantized program has one with the same label and a
score over 0.5, whose intersection over union (IoU) with it is above a threshold.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.export import Dim
from transformers import AutoImageProcessor, AutoModelForObjectDetection

import edgeling
from benchmarks.method import command_line, publish, table
from edgeling.models.images import IMAGE_SUFFIXES, find_files
from edgeling.quantize.detections import box_overlaps

CONFIDENT, FOUND = 0.9, 0.5
OVERLAPS = (0.5, 0.75, 0.9)
FLOAT = "float"


def spread(folder: Path, count: int) -> list[Path]:
    files = list(find_files(folder, IMAGE_SUFFIXES))
    return files[:: max(1, len(files) // count)][:count]


def best_overlaps(wanted: dict[str, torch.Tensor], found: dict[str, torch.Tensor]) -> np.ndarray:
    """For each confident box, its IoU with the nearest found one of its label."""
    overlaps = box_overlaps(wanted["boxes"].numpy(), found["boxes"].numpy())
    same_label = (wanted["labels"][:, None] == found["labels"]).numpy()
    return (overlaps * same_label).max(1, initial=0)[wanted["scores"].numpy() > CONFIDENT]


@torch.no_grad()
def main() -> None:
    parser = command_line(__doc__, cache=False)
    parser.add_argument("repository", nargs="?", default="facebook/detr-resnet-50")
    parser.add_argument("--calibration", type=Path, required=True, help="a folder of photos")
    parser.add_argument("--val", type=Path, required=True, help="a folder of other photos")
    parser.add_argument("--calibration-photos", type=int, default=8)
    parser.add_argument("--val-photos", type=int, default=125)
    parser.add_argument("--recipes", nargs="+", default=["int8", "int8-dynamic"])
    options = parser.parse_args()

    model = AutoModelForObjectDetection.from_pretrained(options.repository).eval()
    processor = AutoImageProcessor.from_pretrained(options.repository)

    def pixels(path: Path) -> torch.Tensor:
        return processor(images=Image.open(path).convert("RGB"), return_tensors="pt")["pixel_values"]

    samples = [(pixels(path),) for path in spread(options.calibration, options.calibration_photos)]
    example = {"pixel_values": samples[0][0][..., :200, :264]}
    shapes = {"pixel_values": {axis: Dim.DYNAMIC(min=32, max=processor.size["longest_edge"]) for axis in (2, 3)}}
    files = {}
    for recipe in (FLOAT, *options.recipes):
        print(f"exporting {recipe}", file=sys.stderr, flush=True)
        settings: dict[str, Any] = {} if recipe == FLOAT else {"quantize": recipe}
        calibration = samples if recipe == "int8" else None
        files[recipe] = edgeling.export(model, example, "cpu", shapes, calibration=calibration, **settings).buffer

    programs = {recipe: edgeling.load(file, threads=1) for recipe, file in files.items()}
    seconds = dict.fromkeys(programs, 0.0)
    overlaps: dict[str, list[float]] = {recipe: [] for recipe in programs}
    for path in spread(options.val, options.val_photos):
        image, found = pixels(path), {}
        for recipe, program in programs.items():
            start = time.process_time()
            outputs = program(pixel_values=image)
            seconds[recipe] += time.process_time() - start
            (found[recipe],) = processor.post_process_object_detection(outputs, threshold=FOUND)
            overlaps[recipe].extend(best_overlaps(found[FLOAT], found[recipe]))

    rows = [
        {
            "Recipe": recipe,
            "File": f"{len(files[recipe]) / 1e6:.1f} MB",
            "Speed-up": f"{seconds[FLOAT] / seconds[recipe]:.2f}",
            "Confident boxes": str(len(kept)),
            **{f"Kept at IoU {least}": f"{np.mean(np.array(kept) > least):.1%}" for least in OVERLAPS},
        }
        for recipe, kept in overlaps.items()
    ]
    publish(options.output, "detection_accuracy", rows, table(list(rows[0]), [list(row.values()) for row in rows]))


if __name__ == "__main__":
    main()
