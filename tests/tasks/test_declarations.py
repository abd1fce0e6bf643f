"""What export makes of a declaration, and what it refuses."""

import numpy as np
import pytest
import torch
from PIL import Image
from tasks import tiny
from tasks.tiny import Lambda, compiled, loaded, painted
from torch import nn

import edgeling
from edgeling import ExportError, tasks
from edgeling.format.task import read_parts
from edgeling.tasks import Photo

IMAGE = torch.rand(1, 3, 8, 8)
MEANS = Lambda(lambda x: x.float().mean((2, 3)))
STEPS = {"size": [8, 8], "resize": [8, 8], "fit": "stretch", "mean": [0, 0, 0], "std": [1, 1, 1]}


@pytest.mark.parametrize(
    ("example", "task", "cause"),
    [
        (IMAGE, "detection", "Give a declaration"),
        (IMAGE, tasks.ImageClassifier(["cat"]), "Give a Photo"),
        (IMAGE, tasks.ImageClassifier(labels=["a", "b"]), "has 2 labels, but the model has 3"),
        (IMAGE, tasks.ImageClassifier(labels="cat"), "labels are the text 'cat'"),
        (IMAGE, tasks.ImageClassifier(activation="relu"), "softmax, sigmoid, none"),
        (IMAGE, tasks.ImageClassifier(Photo(fit="zoom")), "fit is 'zoom'"),
        (IMAGE, tasks.ImageClassifier(Photo(mean=(1, 2))), "Give one number, or 3"),
        (IMAGE, tasks.ImageClassifier(Photo(std=0)), "std is 0"),
        (IMAGE, tasks.ImageClassifier(Photo(crop=(4, 4))), r"crop is \(4, 4\), but the model takes"),
        (IMAGE, tasks.ImageClassifier(finish=lambda scores: scores.logits), "finish failed with AttributeError"),
        (IMAGE.byte(), tasks.ImageClassifier(Photo(mean=0.5)), "no mean or std applies"),
        (torch.rand(1, 3, 8, 3), tasks.ImageClassifier(), "could be first or last"),
        (torch.rand(1, 5, 8, 8), tasks.ImageClassifier(), "is no image"),
        (IMAGE, tasks.Detector(), r"gives boxes as .*, but this gives float32 \[1, 3\]"),
        (IMAGE, tasks.Segmenter(), "scores for two or more classes"),
        (IMAGE, tasks.Transcriber(["a"]), "a sound is float samples"),
        (IMAGE, tasks.Embedder(tiny.tokenizer()), "ids are int32 or int64"),
    ],
)
def test_a_declaration_that_does_not_fit_is_refused_at_export(example, task, cause):
    with pytest.raises(ExportError, match=cause):
        compiled(MEANS, (example,), task)


def test_inputs_whose_names_do_not_tell_are_named():
    class Net(nn.Module):
        def forward(self, a, b):
            return torch.stack([a.sum(1), b.sum(1)], dim=1).float()

    inputs = (torch.ones(1, 6, dtype=torch.int32), torch.ones(1, 6, dtype=torch.int32))
    with pytest.raises(ExportError, match="not clear what the model's inputs are"):
        compiled(Net().eval(), inputs, tasks.TextClassifier(tiny.tokenizer()))
    task = loaded(Net().eval(), inputs, tasks.TextClassifier(tiny.tokenizer(), inputs=["types", "ids"]))
    assert [each.score for each in task("red", pair="blue")] == [2 + 4 + 3 + 5 + 3, 2]


def test_a_task_leaves_forward_as_it_was():
    module, inputs, shapes, task = tiny.embedder()
    model = edgeling.load(compiled(module, inputs, shapes, task).buffer)
    assert list(model.methods) == ["forward"]
    torch.testing.assert_close(model(*inputs), module(*inputs))


def test_metadata_of_a_classifier_implies_its_task():
    metadata = {"preprocessing": STEPS, "labels": tiny.COLOURS}
    assert tasks.load(edgeling.export(MEANS, (IMAGE,), metadata=metadata).buffer)(painted())[0].label == "red"
    assert read_parts(edgeling.export(nn.ReLU().eval(), (IMAGE,), metadata={"preprocessing": STEPS}).buffer) is None


def test_calibration_takes_photos_and_texts(tmp_path):
    net = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 3)).eval()
    Image.fromarray(painted()).save(tmp_path / "a.png")
    model = (net, (IMAGE,), tasks.ImageClassifier(Photo(mean=0.5, std=0.01)))
    rounded = loaded(*model, quantize="int8", calibration=[tmp_path / "a.png", Image.new("RGB", (9, 9), "white")])
    ours, theirs = (sorted(task(painted()), key=lambda each: each.index) for task in (rounded, loaded(*model)))
    np.testing.assert_allclose([each.score for each in ours], [each.score for each in theirs], atol=0.5)

    table, inputs, shapes, task = tiny.text_classifier()
    assert loaded(table, inputs, shapes, task, quantize="int8", calibration=["red " * 50, "blue"])("blue")[0].index == 1


def test_each_input_starts_from_the_initial_state():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(1, 3))

        def forward(self, x):
            return x.mean((2, 3)) + self.calls.add_(1)

    task = loaded(Counting().eval(), (IMAGE,), tasks.ImageClassifier())
    assert task(painted()) == task(painted())
