import numpy as np
import pytest
import timm
import torchvision
from PIL import Image

from edgeling.errors import InputError
from edgeling.models.images import IMAGE_SUFFIXES, find_files, open_image
from edgeling.models.preprocessing import Preprocessing
from edgeling.models.sources import timm_models, torchvision_models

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
