"""One small model for each task, whose answers are known. `python -m tasks.tiny FOLDER` writes their files."""

import functools
import sys
from pathlib import Path

import numpy as np
import tokenizers
import torch
from torch import nn
from torch.export import Dim

import edgeling
from edgeling import tasks

COLOURS = ["red", "green", "blue"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "red", "blue", "fish", "and", "##es", "zoë", "smith", "paris"]
TAGS = ["O", "B-PER", "I-PER", "B-LOC"]
SYMBOLS = ["", " ", "a", "b"]
RATE, HOP = 8000, 10


def tokenizer():
    found = tokenizers.Tokenizer(tokenizers.models.WordPiece({word: n for n, word in enumerate(WORDS)}))
    found.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    found.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return found


class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, x):
        return self.function(x)


def image_classifier():
    """It takes bytes with the channels last, and gives the mean of each."""
    net = Lambda(lambda x: x.float().mean((1, 2)) / 32)
    return net, (torch.zeros(1, 8, 8, 3, dtype=torch.uint8),), tasks.ImageClassifier(tasks.Photo(), COLOURS)


def _bounding_boxes(x):
    """Of the pixels in which each channel is lit. Their score is the brightest."""
    lit = x[0] > 0.5
    sides = []
    for rows in (lit.any(1), lit.any(2)):
        places = torch.arange(rows.shape[1])
        sides.append((torch.where(rows, places, 10_000).amin(1), torch.where(rows, places + 1, 0).amax(1)))
    boxes = torch.stack([sides[0][0], sides[1][0], sides[0][1], sides[1][1]], dim=1).float()
    return {"labels": torch.arange(3), "scores": x[0].amax((1, 2)), "boxes": boxes}


def detector():
    sizes = ({2: Dim("height", min=2, max=48), 3: Dim("width", min=2, max=48)},)
    return Lambda(_bounding_boxes), (torch.rand(1, 3, 20, 30),), sizes, tasks.Detector(tasks.Photo(), COLOURS)


def segmenter():
    """A pixel's class is its brightest channel."""
    return Lambda(lambda x: x * 2), (torch.rand(1, 3, 12, 16),), tasks.Segmenter(tasks.Photo(), COLOURS)


class Table(nn.Module):
    def __init__(self, rows, summed=False):
        super().__init__()
        self.rows = nn.Embedding.from_pretrained(rows)
        self.summed = summed
        self.eval()

    def forward(self, input_ids, attention_mask):
        found = self.rows(input_ids)
        return (found * attention_mask[..., None]).sum(1) if self.summed else found


def text_model(rows, task, summed=False):
    ids, length = torch.full((1, 4), 4), {1: Dim("length", max=12)}
    return Table(rows, summed), (ids, torch.ones_like(ids)), (length, length), task


def text_classifier():
    """It counts the words red and blue."""
    return text_model(torch.eye(len(WORDS))[:, 4:6], tasks.TextClassifier(tokenizer(), ["red", "blue"]), summed=True)


def token_classifier():
    tags = torch.tensor([{"zoë": 1, "smith": 2, "##es": 2, "paris": 3}.get(word, 0) for word in WORDS])
    return text_model(4 * torch.eye(len(TAGS))[tags], tasks.TokenClassifier(tokenizer(), TAGS))


def embedder():
    """Its vector says which words a text has."""
    return text_model(torch.eye(len(WORDS)), tasks.Embedder(tokenizer(), pooling="mean", normalize=True))


def transcriber():
    """Each symbol is a level of the signal: see `speak`."""
    net = Lambda(lambda x: -(nn.functional.avg_pool1d(x, HOP)[..., None] - torch.arange(4) / 4).abs())
    length = ({1: Dim.DYNAMIC(min=4 * HOP, max=60 * HOP)},)
    return net, (torch.rand(1, 200),), length, tasks.Transcriber(SYMBOLS, rate=RATE, hop=HOP)


def speak(text, rate=RATE):
    """Three frames for each letter, and two of silence after it."""
    levels = [level for letter in text for level in [SYMBOLS.index(letter) / 4] * 3 + [0] * 2]
    return np.repeat(np.float32(levels), HOP * rate // RATE)


def painted(width=40, height=24):
    """A red box from (4, 2) to (20, 10), and a dimmer blue one from (24, 12) to (36, 22)."""
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[2:10, 4:20, 0] = 255
    pixels[12:22, 24:36, 2] = 204
    return pixels


FACTORIES = [image_classifier, detector, segmenter, text_classifier, token_classifier, embedder, transcriber]


def compiled(module, inputs, *rest, **options):
    *shapes, task = rest
    return edgeling.export(module, inputs, dynamic_shapes=shapes[0] if shapes else None, task=task, **options)


def loaded(*model, **options):
    return tasks.load(compiled(*model, **options).buffer, threads=1)


@functools.cache
def file_of(name):
    return compiled(*globals()[name]()).buffer


if __name__ == "__main__":
    for factory in FACTORIES:
        Path(sys.argv[1], f"{factory.__name__}.pte").write_bytes(file_of(factory.__name__))
