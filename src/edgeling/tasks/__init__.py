"""A photo, a text or a sound goes in, and the answer comes out.

`load` gives a file's task, and needs NumPy alone. Reading an image from its path needs Pillow, and a sound soundfile.
The declarations, such as `Detector`, tell `edgeling.export` what a model of your own does.
"""

from .answers import Class, Detection, Entity, Segment, Segmentation, Spoken, Transcript
from .declarations import (
    Detector,
    Embedder,
    ImageClassifier,
    Photo,
    Segmenter,
    TextClassifier,
    TokenClassifier,
    Transcriber,
)
from .requests import Frame
from .task import Task, load
from .tokenizer import Tokenizer

__all__ = [
    "Class",
    "Detection",
    "Detector",
    "Embedder",
    "Entity",
    "Frame",
    "ImageClassifier",
    "Photo",
    "Segment",
    "Segmentation",
    "Segmenter",
    "Spoken",
    "Task",
    "TextClassifier",
    "TokenClassifier",
    "Tokenizer",
    "Transcriber",
    "Transcript",
    "load",
]
