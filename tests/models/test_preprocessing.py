from dataclasses import replace

import numpy as np
import pytest
import timm
import torchvision
from PIL import Image, ImageOps

from edgeling.errors import InputError
from edgeling.models.images import IMAGE_SUFFIXES, find_files
from edgeling.models.preprocessing import Preprocessing
from edgeling.models.sources import timm_models, torchvision_models
from edgeling.tasks.photos import open_image

SIZES = [(333, 500), (501, 375), (224, 224), (61, 40), (257, 900)]


def noise(height, width, channels=3):
    return np.random.default_rng(height).integers(0, 256, (height, width, channels), dtype=np.uint8)


def assert_same_as(transform, preprocessing, folder):
    preprocessing = Preprocessing.from_json(preprocessing.to_json())
    for size in SIZES:
        image = Image.fromarray(noise(*size))
        image.save(folder / "image.bmp")
        np.testing.assert_array_equal(preprocessing(folder / "image.bmp"), transform(image).numpy())


@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
@pytest.mark.parametrize(("size", "crop_pct"), [((224, 224), 0.95), ((160, 255), 0.875), ((96, 96), 1.15)])
def test_equals_timm(tmp_path, crop_mode, size, crop_pct):
    class Model:
        pretrained_cfg = timm.get_pretrained_cfg("resnet18.a1_in1k").to_dict()

    Model.pretrained_cfg |= {"input_size": (3, *size), "crop_pct": crop_pct, "crop_mode": crop_mode}
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(Model()))
    assert_same_as(transform, timm_models.describe(Model()).preprocessing, tmp_path)


@pytest.mark.parametrize("name", ["resnet50", "efficientnet_b0", "inception_v3"])
def test_equals_torchvision(tmp_path, name):
    transform = torchvision.models.get_model_weights(name).DEFAULT.transforms()
    assert_same_as(transform, torchvision_models._preprocessing(transform), tmp_path)


@pytest.mark.parametrize("mode", ["L", "LA", "CMYK", "RGBA", "P", "I;16"])
def test_every_mode_gives_the_same_pixels(tmp_path, mode):
    grey = noise(9, 7, 1)[..., 0]
    image = Image.fromarray(grey.astype(np.uint16) * 257) if mode == "I;16" else Image.fromarray(grey).convert(mode)
    image.save(tmp_path / "image.tiff")
    np.testing.assert_array_equal(open_image(tmp_path / "image.tiff"), np.stack([grey] * 3, -1))


def test_exif_rotation_is_applied(tmp_path):
    upright, exif = noise(9, 7), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "phone.png", exif=exif)
    np.testing.assert_array_equal(open_image(tmp_path / "phone.png"), upright)


@pytest.mark.parametrize(("keep", "cause"), [(0, "empty"), (3, "not in a format"), (900, "truncated")])
def test_a_broken_image_is_named(tmp_path, keep, cause):
    path = tmp_path / "cut.jpg"
    Image.fromarray(noise(64, 64)).save(path)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=rf"cut\.jpg.*{cause}"):
        open_image(path)


def test_a_sliver_is_refused_before_it_is_resized(tmp_path):
    Image.new("RGB", (30_000, 1)).save(tmp_path / "sliver.png")
    with pytest.raises(InputError, match="30000x1"):
        Preprocessing.imagenet(224, 224)(tmp_path / "sliver.png")


def test_finding_images_passes_over_strays_and_loops(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    for name in ("B.JPEG", "deep/猫.Png", "._B.JPEG", "Thumbs.db", "notes.txt"):
        (tmp_path / name).touch()
    assert [path.name for path in find_files(tmp_path, IMAGE_SUFFIXES)] == ["B.JPEG", "猫.Png"]


@pytest.mark.parametrize(
    ("name", "dtype", "white", "guessed"),
    [
        ("a.tif", np.float32, 1, False),
        ("a.tif", np.float32, 255, True),
        ("a.tif", np.int32, 255, False),
        ("a.tif", np.int32, 65535, True),
        ("a.tif", ">u2", 65535, False),
        ("a.png", np.uint16, 65535, False),
        ("a.pgm", np.int32, 65535, False),
    ],
)
def test_wide_pixels_are_scaled(tmp_path, caplog, name, dtype, white, guessed):
    grey = noise(9, 7, 1)[..., 0]
    Image.fromarray((grey * (white / 255)).astype(dtype)).save(tmp_path / name)
    np.testing.assert_array_equal(open_image(tmp_path / name, "L"), grey)
    assert ("which value is white" in caplog.text) == guessed


def test_a_dark_16_bit_image_stays_dark(tmp_path):
    Image.fromarray(np.full((2, 2), 255, np.int32)).save(tmp_path / "a.pgm")
    assert open_image(tmp_path / "a.pgm", "L").getextrema() == (1, 1)


@pytest.mark.parametrize("values", [*np.float32([[-1, 1], [0, 3000], [0, np.nan]]), *np.int32([[-9, 99], [0, 2**30]])])
def test_pixels_of_an_unknown_range_are_refused(tmp_path, values):
    Image.fromarray(values[None]).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="which are black and white"):
        open_image(tmp_path / "a.tif")


def test_a_drawing_that_lies_in_alpha_gets_a_warning(tmp_path, caplog):
    Image.fromarray(noise(9, 7, 4) * np.uint8([0, 0, 0, 1])).save(tmp_path / "a.png")
    assert open_image(tmp_path / "a.png").getcolors() == [(63, (0, 0, 0))]
    assert "transparency" in caplog.text


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_turned_as_pillow_turns_it(tmp_path, suffix, orientation):
    image = Image.fromarray(noise(9, 7))
    image.getexif()[0x0112] = orientation
    image.save(tmp_path / f"a.{suffix}", exif=image.getexif())
    np.testing.assert_array_equal(open_image(tmp_path / f"a.{suffix}"), ImageOps.exif_transpose(image))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_damaged_exif_does_not_lose_the_photo(tmp_path, suffix):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x011A: 72.0, 0x0128: 2, 0x0131: "camera"})
    sound = exif.tobytes()
    after_orientation = sound.index(b"\x01\x1a")
    for position in range(6, len(sound)):
        for byte in (2, 255):
            damaged = sound[:position] + bytes([byte]) + sound[position + 1 :]
            Image.new("RGB", (4, 2)).save(tmp_path / f"a.{suffix}", exif=damaged)
            size = open_image(tmp_path / f"a.{suffix}").size
            assert size == (2, 4) or (position < after_orientation and size == (4, 2))


def test_a_transform_that_differs_is_noticed(caplog):
    transform = torchvision.models.ResNet18_Weights.DEFAULT.transforms()
    steps = torchvision_models._preprocessing(transform)
    assert torchvision_models._compared(steps, transform) == steps
    for change in ({"resize": (257, 257)}, {"interpolation": "bicubic"}, {"floor_centre": True}, {"mean": (0.5,) * 3}):
        assert torchvision_models._compared(replace(steps, **change), transform) is None
    assert "does not give the same pixels" in caplog.text
