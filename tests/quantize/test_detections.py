"""What quantization does for detectors, and how their loss is measured."""

import numpy as np
import pytest
import torch
from quantize.graphs import draw
from torch import nn

import edgeling
from edgeling.quantize import Recipe
from edgeling.quantize.detections import comparable_rows, with_empty_queries_as_expected, with_ties_in_order
from edgeling.quantize.sensitivity import Comparison

BOXES = np.array([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [60, 0, 70, 10]], np.float32)
SCORES, LABELS = np.array([0.9, 0.8, 0.7, 0.6], np.float32), np.array([1, 2, 1, 2])


@pytest.mark.parametrize(
    "names", [["boxes", "scores", "labels"], [f"output[0]['{n}']" for n in ("boxes", "scores", "labels")]]
)
def test_suppressed_boxes_are_compared_with_the_same_object(names):
    order = [1, 3, 0]
    want, have = comparable_rows(names, [BOXES, SCORES, LABELS], [BOXES[order] + 1, SCORES[order], LABELS[order]], 0)
    assert np.array_equal(want, BOXES[:2]) and np.array_equal(have, BOXES[:2] + 1)


@pytest.mark.parametrize(("boxes", "labels"), [(BOXES + 5, LABELS), (BOXES, LABELS + 2), (BOXES[:0], LABELS[:0])])
def test_a_detector_that_finds_other_objects_is_compared_whole(boxes, labels):
    want, have = comparable_rows(["boxes", "labels"], [BOXES, LABELS], [boxes, labels], 0)
    assert want is BOXES and have is boxes


@pytest.mark.parametrize(
    ("logits", "rows"),
    [
        ([[5, 0, 0], [1, 0, 6], [0, 4, 1], [2, 2, 9]], [0, 2]),  # For a softmax, with "no object" last.
        ([[-2, -9, -9], [3, -9, -9], [-9, -3, -9], [-9, 1, -9]], [1, 3]),  # For a sigmoid.
        ([[0, 0, 9], [0, 0, 7], [0, 0, 8], [0, 0, 9]], [1]),
    ],
)
def test_only_the_queries_with_objects_count(logits, rows):
    names, outputs = ["logits", "pred_boxes"], [np.array([logits], np.float32), BOXES[None]]
    assert np.array_equal(comparable_rows(names, outputs, outputs, 1)[0], BOXES[rows])
    assert comparable_rows(names, outputs, outputs, 0)[0] is outputs[0]
    _, boxes = with_empty_queries_as_expected(names, outputs, [outputs[0], outputs[1] + 1])
    assert list(np.flatnonzero((boxes != outputs[1]).any(-1))) == rows


@pytest.mark.parametrize(("second_score", "order"), [(0.899999, [0, 1, 2, 3]), (0.89, [1, 0, 2, 3])])
def test_only_boxes_with_tied_scores_may_change_places(second_score, order):
    scores = np.array([0.9, second_score, 0.7, 0.6], np.float32)
    swapped = [BOXES[[1, 0, 2, 3]], scores, LABELS[[1, 0, 2, 3]]]
    boxes, _, labels = with_ties_in_order(["boxes", "scores", "labels"], [BOXES, scores, LABELS], swapped)
    assert np.array_equal(boxes, BOXES[order]) and np.array_equal(labels, LABELS[order])


def test_boxes_without_an_area_are_found_again():
    lines = BOXES * np.array([1, 0, 1, 0], np.float32)
    want, have = comparable_rows(["boxes", "labels"], [lines, LABELS], [lines[::-1], LABELS[::-1]], 0)
    assert np.array_equal(want, have)


@pytest.mark.parametrize(("results", "in_float"), [(4, ["4", "6"]), (5, [])])
def test_a_small_head_with_few_results_stays_in_float(results, in_float):
    parts = [nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU()]
    module, samples = nn.Sequential(*parts, nn.Linear(16, results)).eval(), draw(8, 512)
    model = edgeling.load(edgeling.export(module, samples[0], quantize="int8", calibration=samples).buffer)
    assert model.metadata["quantization"]["forward"]["float_layers"] == in_float
    torch.testing.assert_close(model(*samples[0]), module(*samples[0]), rtol=0, atol=0.01)


def test_edge_detectors_give_little_on_flat_areas():
    edges = nn.Conv2d(3, 32, 7, bias=False).eval()
    edges.weight.data -= edges.weight.data.mean((2, 3), keepdim=True)
    flat = torch.full((1, 3, 7, 7), 2.0)
    samples = [(flat,), (-flat,)]  # Their mean is zero, so no bias makes up for anything.

    def largest_response(recipe):
        program = edgeling.export(edges, (flat,), quantize=recipe, calibration=samples)
        steps = edges.weight.abs().amax((1, 2, 3)) / 127
        return (edgeling.load(program.buffer)(flat).flatten().abs() / steps / 2).max()

    with pytest.warns(UserWarning, match="harms"):  # The exact result is zero.
        assert largest_response("int8") <= 3 * 0.5 < largest_response(Recipe(bias_correction=False))


def test_the_harmful_layer_among_many_is_found_in_few_runs(monkeypatch):
    layers = [nn.Linear(8, 8, bias=False) for _ in range(64)]
    for layer in layers:
        nn.init.orthogonal_(layer.weight)
    # One huge weight, on an input that is always zero, leaves no levels for the others.
    layers[40].weight.data[0] = 0
    layers[41].weight.data[:, 0] = 1e4
    runs, measure = [], Comparison.worst
    monkeypatch.setattr(Comparison, "worst", lambda *arguments: runs.append(1) or measure(*arguments))
    with pytest.warns(UserWarning, match=r"each quantized alone: [-\d.]+ dB for 41,"):
        edgeling.export(nn.Sequential(*layers).eval(), draw(4, 8)[0], quantize="int8-dynamic")
    assert len(runs) < len(layers) / 2
