"""torchvision's detectors give their own answers for photos of any proportions."""

import pytest
import torch
from torch import nn
from torch.export import Dim
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNConvFCHead, FastRCNNPredictor
from torchvision.models.detection.fcos import FCOSHead
from torchvision.ops import MultiScaleRoIAlign

import edgeling
from edgeling.devtools import check
from edgeling.models.sources.torchvision_detectors import Detector, detector_source, randomize_detector

pytestmark = pytest.mark.filterwarnings("error:the program will refuse")

CHANNELS, CLASSES = 64, 4
SIZES = {"min_size": 72, "max_size": 120}
ANY_SIZE = ({axis: Dim.DYNAMIC(min=1, max=120) for axis in (2, 3)},)


class Pyramid(nn.Module):
    out_channels = CHANNELS

    def __init__(self):
        super().__init__()
        self.fine, self.coarse = nn.Conv2d(3, CHANNELS, 15, 8, 7), nn.Conv2d(CHANNELS, CHANNELS, 3, 4, 1)

    def forward(self, x):
        fine = self.fine(x).relu()
        return {"0": fine, "1": self.coarse(fine).relu()}


def anchors(ratios=(0.5, 2.0)):
    return AnchorGenerator(((16,), (48,)), (ratios,) * 2)


def retinanet():
    return detection.RetinaNet(Pyramid(), CLASSES, anchor_generator=anchors(), topk_candidates=40, **SIZES)


def fcos():
    head = FCOSHead(CHANNELS, 1, CLASSES, num_convs=1)
    return detection.FCOS(Pyramid(), CLASSES, anchor_generator=anchors((1.0,)), head=head, **SIZES)


def faster_rcnn():
    return detection.FasterRCNN(
        Pyramid(),
        rpn_anchor_generator=anchors(),
        rpn_pre_nms_top_n_test=30,
        box_roi_pool=MultiScaleRoIAlign(["0", "1"], 2, 2, canonical_scale=24),
        box_head=FastRCNNConvFCHead((CHANNELS, 2, 2), [8], [16], nn.BatchNorm2d),
        box_predictor=FastRCNNPredictor(16, CLASSES),
        **SIZES,
    )


def ssd():
    backbone = Pyramid()
    backbone.out_channels = [CHANNELS] * 2
    return detection.ssd.SSD(
        backbone, DefaultBoxGenerator([[2], [2]]), (96, 64), CLASSES, score_thresh=0.7, topk_candidates=12
    )


def detector_and_example(make):
    detector = Detector(make().eval())
    image = prepared(detector.model, torch.rand(3, 60, 80))
    randomize_detector(detector, image)
    return detector, (image,)


def prepared(model, photo):
    return model.transform.resize(model.transform.normalize(photo))[0][None]


@torch.no_grad()
def assert_finds_the_same(program, model, photo):
    image, (expected,) = prepared(model, photo), model([photo])
    found = edgeling.load(program.buffer)(image)
    to_photo = torch.tensor([photo.shape[2] / image.shape[3], photo.shape[1] / image.shape[2]]).repeat(2)
    assert torch.equal(found["labels"], expected["labels"])
    torch.testing.assert_close(found["scores"], expected["scores"], rtol=0, atol=1e-4)
    torch.testing.assert_close(found["boxes"] * to_photo, expected["boxes"], rtol=0, atol=1e-2)
    return len(expected["labels"])


@pytest.mark.parametrize("make", [retinanet, fcos, faster_rcnn, ssd])
def test_photos_of_any_proportions(make):
    detector, example = detector_and_example(make)
    program = edgeling.export(detector, example, dynamic_shapes=None if make is ssd else ANY_SIZE)
    photos = [torch.rand(3, *size) for size in ((60, 80), (131, 77), (50, 50), (40, 300))]
    counts = [assert_finds_the_same(program, detector.model, photo) for photo in photos]
    assert min(counts[:3]) > 0
    assert check(program, detector, [example]).passed


def test_a_whole_detector_that_has_never_run_and_a_batch_of_two_sizes():
    model = detector_and_example(faster_rcnn)[0].model
    model.roi_heads.box_roi_pool.scales = None
    photos = [torch.rand(3, 60, 80), torch.rand(3, 70, 50)]
    found = edgeling.load(edgeling.export(model, (photos,)).buffer)(photos)
    for ours, theirs in zip(found, model(photos), strict=True):
        assert len(theirs["boxes"])
        torch.testing.assert_close(ours["boxes"], theirs["boxes"], rtol=0, atol=1e-2)


def test_int8_keeps_box_arithmetic_in_float():
    detector, example = detector_and_example(retinanet)
    program = edgeling.export(detector, example, quantize="int8", calibration=[example])
    graph = program.captured["forward"]
    rounded = [node for node in graph.nodes if ".quantize_per_" in node.operator.name]
    assert rounded and all(node.output.shape[1] in (3, CHANNELS) and node.output.rank == 4 for node in rounded)
    result = check(program, detector, [example])
    assert result.passed, [output.problem for output in result.outputs]


def test_a_size_that_the_model_never_sees_is_refused():
    with pytest.raises(edgeling.ExportError, match="only images of 320x320"):
        detector_source("ssdlite320_mobilenet_v3_large", None, False, (200, 320))


@pytest.mark.full
@pytest.mark.parametrize("name", ["ssdlite320_mobilenet_v3_large", "fasterrcnn_mobilenet_v3_large_320_fpn"])
def test_a_named_detector_with_random_weights(name):
    detector, example, shapes = detector_source(name, None, False, None)
    scores = detector(*example)["scores"]
    assert len(scores.unique()) == len(scores) > 10
    assert check(edgeling.export(detector, example, dynamic_shapes=shapes), detector, [example]).passed
