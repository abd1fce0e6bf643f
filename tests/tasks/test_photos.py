"""From a frame to the model's input."""

import numpy as np
import PIL
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from tasks.tiny import Lambda, compiled
from torch.export import Dim

from edgeling import InputError
from edgeling.format.metadata import INTERPOLATIONS
from edgeling.format.task import IMAGE_CLASSIFICATION, Extent, read_parts
from edgeling.models.preprocessing import prepare_photo
from edgeling.tasks import Frame, ImageClassifier, Photo
from edgeling.tasks.requests import request_for
from edgeling.tasks.steps import Steps

ANY = Extent(1, 2000, 1)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def levels(image, size=None, **settings):
    """As [height, width, 3]. Without a size, the frame keeps its own."""
    sides = map(Extent.only, size) if size else (ANY, ANY)
    return prepare_photo(Photo(std=1 / 255, **settings), (Extent.only(3), *sides), image).transpose(1, 2, 0)


def random_sizes():
    return np.random.default_rng(0).integers(1, 160, (40, 4)).tolist()


@pytest.fixture(params=["", "generic"])
def vectors(request, monkeypatch):
    from edgeling.models import preprocessing

    monkeypatch.setenv("EDGELING_MAX_ISA", request.param)
    preprocessing._steps.cache_clear()


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_a_resize_has_pillows_bits(interpolation, vectors):
    for height, width, *size in random_sizes():
        if int(PIL.__version__.split(".")[0]) < 13 and height - size[0] > max(2 * (width - size[1]), 0):
            continue  # Its two passes are in the other order.
        pixels = noise(height, width, 3)
        theirs = Image.fromarray(pixels).resize(size[::-1], Image.Resampling[interpolation.upper()])
        np.testing.assert_array_equal(levels(pixels, size, interpolation=interpolation).round(), theirs)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_a_resize_has_torchs_bits(interpolation):
    for height, width, *size in random_sizes():
        pixels = noise(height, width, 3)
        theirs = F.interpolate(torch.tensor(pixels).permute(2, 0, 1)[None], size, mode=interpolation, antialias=True)
        ours = levels(pixels, size, interpolation=interpolation, resizer="torch")
        np.testing.assert_array_equal(ours.round(), theirs[0].permute(1, 2, 0))


def test_a_plain_resize_is_bilinear_in_floats():
    for height, width, *size in random_sizes():
        pixels = noise(height, width, 3)
        theirs = F.interpolate(torch.tensor(pixels).permute(2, 0, 1)[None].float(), size, mode="bilinear")
        np.testing.assert_allclose(levels(pixels, size, resizer="plain"), theirs[0].permute(1, 2, 0), atol=0.01)


def test_sizes_are_those_of_the_libraries():
    from torchvision.models.detection.transform import GeneralizedRCNNTransform
    from transformers.image_transforms import get_size_with_aspect_ratio

    transform = GeneralizedRCNNTransform(80, 133, [0], [1]).eval()
    for height, width in np.random.default_rng(1).integers(8, 400, (150, 2)).tolist():
        pixels = np.zeros((height, width, 3), np.uint8)
        assert levels(pixels, resize=80, longest=133).shape[:2] == get_size_with_aspect_ratio((height, width), 80, 133)
        theirs, _ = transform.resize(torch.zeros(1, height, width))
        assert levels(pixels, fit="scale", resize=80, longest=133).shape[:2] == theirs.shape[1:]


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_packed_formats_strides_and_rotations_give_the_same_pixels(rotation, vectors):
    wide = noise(37, 70, 4)
    rgba = wide[:, 3:56]  # Its rows lie apart.
    rgb = rgba[..., :3]
    frames = {"rgba": rgba, "rgb": rgb, "bgr": rgb[..., ::-1], "bgra": rgba[..., [2, 1, 0, 3]]}
    upright = np.rot90(rgb, -rotation // 90)
    for name, pixels in frames.items():
        np.testing.assert_array_equal(levels(Frame(pixels, name, rotation)).round(), upright)
        cropped = levels(Frame(pixels, name, rotation), (9, 9), resize=20)
        np.testing.assert_array_equal(cropped, levels(upright, (9, 9), resize=20))
    grey = levels(Frame(rgb[..., 0], "grey", rotation)).round()
    np.testing.assert_array_equal(grey, np.repeat(upright[..., :1], 3, axis=2))


def rgb_of(y, u, v, colour_space):
    """By the definitions of BT.601 and BT.709."""
    red, blue = (0.299, 0.114) if "601" in colour_space else (0.2126, 0.0722)
    y, u, v = y.astype(float), u - 128.0, v - 128.0
    if "video" in colour_space:
        y, u, v = (y - 16) * 255 / 219, u * 255 / 224, v * 255 / 224
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    return np.stack([r, (y - red * r - blue * b) / (1 - red - blue), b], axis=2).clip(0, 255)


@pytest.mark.parametrize("colour_space", ["bt601-full", "bt601-video", "bt709-full", "bt709-video"])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_yuv_is_within_a_level_of_its_definition(colour_space, rotation, vectors):
    y, u, v = noise(20, 46), noise(10, 23, seed=1), noise(10, 23, seed=2)
    wide_u, wide_v = (np.repeat(np.repeat(plane, 2, 0), 2, 1) for plane in (u, v))
    chroma = {"nv12": np.stack([u, v], 2), "nv21": np.stack([v, u], 2), "i420": np.stack([u, v])}
    frames = {name: np.concatenate([y, planes.reshape(10, 46)]) for name, planes in chroma.items()}
    frames["yuyv"] = np.stack([y, np.where(np.arange(46) % 2, wide_v, wide_u)], 2)
    wanted = np.rot90(rgb_of(y, wide_u, wide_v, colour_space), -rotation // 90)
    for name, pixels in frames.items():
        frame = Frame(pixels, name, rotation, colour_space)
        np.testing.assert_allclose(levels(frame), wanted, atol=0.7)
        # The crop starts on an odd column.
        middle = levels(frame, (wanted.shape[0] - 6, wanted.shape[1] - 6), fit="stretch", resize=wanted.shape[:2])
        np.testing.assert_allclose(middle, wanted[3:-3, 3:-3], atol=0.7)


def input_for(example, photo, pixels, dynamic_shapes=None):
    net = Lambda(lambda x: x.float().sum().reshape(1) * torch.ones(2))
    parts = read_parts(compiled(net, (example,), dynamic_shapes, ImageClassifier(photo)).buffer)
    return Steps(parts).inputs(request_for(IMAGE_CLASSIFICATION, pixels))[0][0]


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1, 6, 8, 3), torch.uint8), ((2, 3, 6, 8), torch.uint8), ((6, 8, 3), torch.float16), ((3, 6, 8), torch.float64)],
)
def test_the_layout_and_the_dtype_are_the_models(shape, dtype):
    pixels = noise(6, 8, 3)
    made = input_for(torch.zeros(shape, dtype=dtype), Photo(bgr=True), pixels)
    wanted = pixels[..., ::-1] if shape[-1] == 3 else pixels[..., ::-1].transpose(2, 0, 1)
    assert made.shape == shape and made.dtype.name == str(dtype).removeprefix("torch.")
    np.testing.assert_allclose(made, np.broadcast_to(wanted / (255 if dtype.is_floating_point else 1), shape), 1e-3)


def test_one_channel_gets_pillows_brightness():
    pixels = noise(6, 8, 3)
    made = input_for(torch.zeros(1, 1, 6, 8, dtype=torch.uint8), Photo(), pixels)
    np.testing.assert_array_equal(made[0, 0], Image.fromarray(pixels).convert("L"))


@pytest.mark.parametrize(
    ("photo_size", "wanted"), [((40, 72), (40, 72)), ((43, 79), (40, 72)), ((300, 960), (24, 96)), ((1, 1), (16, 16))]
)
def test_a_dynamic_input_follows_the_photo_within_its_bounds(photo_size, wanted):
    sides = ({2: 8 * Dim("rows", min=2, max=12), 3: 8 * Dim("columns", min=2, max=12)},)
    assert input_for(torch.zeros(1, 3, 24, 32), Photo(), noise(*photo_size, 3), sides).shape[2:] == wanted


def test_a_letterbox_has_its_fill_on_the_far_sides():
    made = levels(np.full((10, 20, 3), 200, np.uint8), (8, 8), fit="contain", anchor="top-left", fill=114).round()
    assert (made[:4] == 200).all() and (made[4:] == 114).all()


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((0, 5, 3), np.uint8), "the image is 5x0"),
        (np.zeros((5, 5, 3), np.float32), "as uint8"),
        (np.zeros((3, 5, 6), np.uint8), r"\[height, width, 3\]"),
        (Frame(np.zeros((6, 5), np.uint8), "nv12"), "even sides"),
        (Frame(np.zeros((6, 4, 3), np.uint8), rotation=45), "rotation is 45"),
        (Frame(np.zeros((6, 4, 3), np.uint8), "hsv"), "format is 'hsv'"),
        (np.zeros((1, 100_000, 3), np.uint8), "would resize to more than"),
    ],
)
def test_a_bad_frame_is_refused(image, cause):
    with pytest.raises(InputError, match=cause):
        levels(image, (224, 224), resize=224)
