import numpy as np
import pytest
import timm
import torch
import transformers
from cli.commands import COLOURS, edgeling, paint, refusal, text
from PIL import Image

from edgeling import InputError, load
from edgeling.models.sources import Options, load_source


def test_a_timm_classifier_carries_its_preprocessing_and_labels(tmp_path):
    photo, file = paint(tmp_path / "photo.png", "red"), tmp_path / "m.pte"
    report = edgeling("export", "timm:test_resnet", "--no-pretrained", "--check", "--max-batch", 3, "-o", file)
    assert report["check"]["outputs"][0]["sqnr"] > 80

    module = load_source("timm:test_resnet", Options(pretrained=False)).model
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    expected = module(transform(Image.open(photo))[None])[0].detach().softmax(0).max(0)
    best = edgeling("run", file, photo)["results"][0]["classes"][0][0]
    assert (best["class"], best["probability"]) == (expected.indices, pytest.approx(float(expected.values), rel=1e-4))
    assert timm.data.ImageNetInfo().index_to_description(best["class"]) in text("run", file, photo)


def test_a_torchvision_classifier(tmp_path):
    edgeling("export", "torchvision:squeezenet1_1", "--no-pretrained", "--check", "-o", tmp_path / "m.pte")
    assert load(tmp_path / "m.pte").metadata["labels"][1] == "goldfish"


def test_a_saved_program(tmp_path):
    torch.export.save(
        torch.export.export(layer := torch.nn.Linear(3, 2), (x := torch.randn(4, 3),)), tmp_path / "m.pt2"
    )
    edgeling("export", tmp_path / "m.pt2", "--check", "--target", "portable", "-o", tmp_path / "m.pte")
    torch.testing.assert_close(load(tmp_path / "m.pte")(x), layer(x))


SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
ENCODERS = {
    "text": (
        lambda: transformers.RobertaModel(
            transformers.RobertaConfig(vocab_size=50, max_position_embeddings=34, **SMALL)
        ),
        lambda batch, n: {"input_ids": torch.randint(3, 50, (batch, n)), "attention_mask": torch.ones(batch, n).long()},
        (1, 32),
    ),
    "vision": (
        lambda: transformers.ViTForImageClassification(transformers.ViTConfig(image_size=32, **SMALL)),
        lambda batch, n: {"pixel_values": torch.randn(batch, 3, n, n)},
        (32, 32),
    ),
    "speech": (
        lambda: transformers.Wav2Vec2ForCTC(
            transformers.Wav2Vec2Config(conv_dim=(8, 8), conv_stride=(20, 16), conv_kernel=(30, 17), **SMALL)
        ),
        lambda batch, n: {"input_values": torch.randn(batch, n)},
        (1600, 20_001),
    ),
}


@pytest.mark.parametrize("kind", ENCODERS)
def test_a_hugging_face_encoder_takes_other_batches_and_lengths(tmp_path, kind):
    build, draw, lengths = ENCODERS[kind]
    (module := build().eval()).save_pretrained(tmp_path / "model")
    edgeling("export", f"hf:{tmp_path / 'model'}", "--check", "--max-batch", 3, "-o", tmp_path / "m.pte")
    model = load(tmp_path / "m.pte")
    for batch, length in zip((1, 3), lengths, strict=True):
        inputs = draw(batch, length)
        torch.testing.assert_close(dict(model(**inputs)), dict(module(**inputs)), rtol=1e-4, atol=1e-5)
    with pytest.raises(InputError, match="1 to 3"):
        model(**draw(4, lengths[0]))


def test_a_failed_check_exits_1_and_keeps_the_old_file(models, tmp_path):
    (file := tmp_path / "m.pte").write_bytes(b"old")
    report = edgeling("export", f"{models}:drifting", "--check", "-o", file, code=1)
    assert report["check"]["outputs"][0]["max_error"] == pytest.approx(0.5)
    assert file.read_bytes() == b"old"


def test_quantizing_on_images_passes_over_an_unreadable_one(models, tmp_path):
    for colour in COLOURS:
        paint(tmp_path / "data" / colour / "a.PNG", colour)
    (tmp_path / "data" / "cut.jpg").write_bytes(b"\xff\xd8")
    flags = ("--quantize", "int8", "--calibration", tmp_path / "data", "--check")
    report = edgeling("export", f"{models}:colours", *flags, "-o", tmp_path / "m.pte")
    assert report["quantization"]["static_layers"] == 1
    assert 30 < report["check"]["outputs"][0]["sqnr"] < 80


def test_min_sqnr_and_bad_calibration_data(models, tmp_path):
    command = ("export", f"{models}:colours", "-o", tmp_path / "m.pte", "--quantize", "int8")
    assert "--calibration DIR" in refusal(*command)
    assert "holds no calibration data" in refusal(*command, "--calibration", tmp_path)
    np.save(tmp_path / "a.npy", np.random.default_rng(0).standard_normal((2, 3, 16, 16)))
    report = edgeling(*command, "--calibration", tmp_path, "--min-sqnr", 90)
    assert report["quantization"]["float_layers"] == ["0"]
    np.save(tmp_path / "b.npy", np.full((2, 3, 16, 16), np.nan))
    assert "b.npy holds NaN" in refusal(*command, "--calibration", tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["resnet18"], "timm:NAME"),
        (["timm:resnet_18"], "Did you mean resnet18"),
        (["torchvision:resnet18.v9"], "IMAGENET1K_V1"),
        (["missing.py:model"], "no file missing.py"),
        (["{}:absent"], "it defines colours"),
        (["{}:broken"], "failed at line 30: KeyError"),
        (["{}:bare"], "(module, example_inputs)"),
        (["{}:pair", "--no-pretrained"], "does not apply"),
        (["{}:pair", "--reparameterize"], "found no module"),
        (["{}:pair", "--min-sqnr", "20"], "--quantize"),
        (["{}:pair", "--target", "gpu"], "portable"),
        (["{}:pair", "-o", "missing/m.pte"], "no folder missing"),
        (["{}:pair", "-o", "{}"], "would be lost"),
    ],
)
def test_refusals(models, tmp_path, arguments, message):
    assert message in refusal("export", "-o", tmp_path / "m.pte", *(text.format(models) for text in arguments))
    assert not list(tmp_path.iterdir())


def test_the_output_may_not_replace_the_checkpoint(tmp_path):
    (checkpoint := tmp_path / "weights.pt").write_bytes(b"trained")
    assert "also an input" in refusal("export", "timm:resnet18", "--weights", checkpoint, "-o", checkpoint)
    assert checkpoint.read_bytes() == b"trained"
