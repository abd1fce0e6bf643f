"""Each task's answer, from models whose answers are known."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from PIL import Image
from tasks import tiny
from tasks.tiny import COLOURS, Lambda, loaded, painted, speak
from torch import nn

import edgeling
from edgeling import InputError, ProgramError, tasks
from edgeling.tasks import Photo

GOLDEN = Path(__file__).with_name("golden")


@pytest.fixture(params=["today", *sorted(path.name for path in GOLDEN.iterdir())])
def task_of(request):
    """A model of `tiny`, as it is exported today, or as an earlier version of the record has it."""
    if request.param == "today":
        return lambda name: tasks.load(tiny.file_of(name))
    return lambda name: tasks.load(GOLDEN / request.param / f"{name}.pte")


def test_an_image_gets_every_class_in_order(task_of, tmp_path):
    task = task_of("image_classifier")
    image = Image.new("RGB", (30, 20), (32, 96, 64))
    image.save(tmp_path / "a.png")
    for given in (image, np.asarray(image), tmp_path / "a.png", str(tmp_path / "a.png"), image.resize((1, 1))):
        found = task(given)
        assert [(each.label, each.index, each.score) for each in found] == [
            ("green", 1, 3),
            ("blue", 2, 2),
            ("red", 0, 1),
        ]
        np.testing.assert_allclose([each.probability for each in found], torch.tensor([3.0, 2, 1]).softmax(0), 1e-6)
    assert (task.kind, task.labels) == ("image-classification", tuple(COLOURS))


def test_boxes_are_in_the_photos_pixels(task_of):
    task = task_of("detector")
    assert [(each.label, each.box) for each in task(painted())] == [("red", (4, 2, 20, 10)), ("blue", (24, 12, 36, 22))]
    assert [each.score for each in task(painted(), threshold=0.9)] == [1]
    assert task(np.zeros((9, 9, 3), np.uint8)) == []
    large = np.kron(painted(48), np.ones((5, 5, 1), np.uint8))  # It is shrunk to the input's bounds.
    np.testing.assert_allclose(task(large)[0].box, (20, 10, 100, 50))
    turned = tasks.Frame(np.rot90(painted()), rotation=90)
    assert task(turned) == task(painted())


def test_segments_have_their_shares_and_a_mask(task_of):
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[:, :16, 0] = pixels[:, 16:, 2] = 255
    found = task_of("segmenter")(pixels)
    assert [(each.label, each.index, each.share) for each in found.segments] == [("blue", 2, 0.75), ("red", 0, 0.25)]
    np.testing.assert_array_equal(found.mask, pixels.argmax(2))


def test_a_text_is_classified_alone_or_in_a_pair(task_of):
    task = task_of("text_classifier")
    assert [(each.label, each.score) for each in task("red fish blue fish blue")] == [("blue", 2), ("red", 1)]
    assert [(each.label, each.score) for each in task("blue", pair="red red red")] == [("red", 3), ("blue", 1)]
    assert [each.probability for each in task("")] == [0.5, 0.5]


def test_entities_are_runs_of_tokens_with_their_characters(task_of):
    found = task_of("token_classifier")("🐟 zoë smithes and zoë zoë paris smith")
    assert [(each.label, each.start, each.end, each.text) for each in found] == [
        ("PER", 2, 13, "zoë smithes"),
        ("PER", 18, 21, "zoë"),
        ("PER", 22, 25, "zoë"),
        ("LOC", 26, 31, "paris"),
        ("PER", 32, 37, "smith"),
    ]
    assert found[0].score == pytest.approx(torch.tensor([4.0, 0, 0, 0]).softmax(0)[0].item())


def test_an_embedding_is_pooled_and_normalized(task_of):
    counts = np.float32([0, 0, 1, 1, 2, 0, 1, 0, 0, 0, 0, 0])
    np.testing.assert_allclose(task_of("embedder")("red red fish"), counts / np.linalg.norm(counts), 1e-6)


def test_a_sound_gives_words_with_their_times(task_of):
    task = task_of("transcriber")
    said = task(speak(" aab ba "), rate=8000)
    assert (said.text, said.language, [word.text for word in said.segments]) == ("aab ba", None, ["aab", "ba"])
    np.testing.assert_allclose(
        [(word.start, word.end) for word in said.segments], np.array([(50, 180), (250, 330)]) / 8000
    )
    assert task(np.zeros(4000, np.int16), rate=8000) == tasks.Transcript("", None, [])
    assert task(speak("b")[:20], rate=8000).text == "b"  # It is shorter than the model's input.


@pytest.mark.parametrize("rate", [8000, 16_000, 48_000])
def test_a_long_sound_loses_and_repeats_nothing_between_windows(rate):
    task, generator = tasks.load(tiny.file_of("transcriber")), np.random.default_rng(0)
    for count in (3, 5, 9, 40):
        text = " ".join("".join(generator.choice(["a", "b"], generator.integers(1, 5))) for _ in range(count))
        said = task(speak(text, rate), rate=rate)
        assert said.text == text
        assert said.segments[-1].end == pytest.approx((5 * len(text) - 2) * tiny.HOP / tiny.RATE)


def test_a_text_over_the_length_is_refused_or_cut():
    task = tasks.load(tiny.file_of("text_classifier"))
    text = "red " * 10 + "blue " * 20
    with pytest.raises(InputError, match="has 32 tokens, but the model takes at most 12"):
        task(text)
    assert [(each.label, each.score) for each in task(text, truncate=True)] == [("red", 10), ("blue", 0)]


@pytest.mark.parametrize(
    ("name", "given", "options", "cause"),
    [
        ("embedder", b"red \xff", {}, "UTF-8"),
        ("embedder", "red \udcff", {}, "UTF-8"),
        ("embedder", painted(), {}, "embeds a text, but was given an array of uint8"),
        ("embedder", Path("cat.jpg"), {}, "was given an image, cat.jpg"),
        ("embedder", "red", {"pair": "blue"}, "pair does not apply"),
        ("detector", "a sentence", {}, "no file 'a sentence'. The model finds objects in an image"),
        ("detector", "talk.wav", {}, "finds objects in an image, but was given a sound"),
        ("detector", painted(), {"threshold": float("nan")}, "threshold is NaN"),
        ("image_classifier", painted(), {"threshold": 0.2}, "threshold does not apply"),
        ("transcriber", Image.new("RGB", (4, 4)), {}, "transcribes a sound, but was given an image"),
        ("transcriber", speak("a"), {}, "rate=16000"),
        ("transcriber", speak("a"), {"rate": 16}, "rate is 16"),
        ("transcriber", np.zeros(0), {"rate": 8000}, "has 0 samples"),
        ("transcriber", np.zeros((2, 900)), {"rate": 8000}, "transpose"),
        ("transcriber", np.float32([0, np.nan, 0]), {"rate": 8000}, "sample 1 is NaN"),
    ],
)
def test_bad_input_is_refused_with_its_cause(name, given, options, cause):
    with pytest.raises(InputError, match=cause):
        tasks.load(tiny.file_of(name))(given, **options)


def constant(*results):
    """A model that gives these whatever its input is."""
    return Lambda(lambda x: tuple(each + 0 * x.sum() if each.is_floating_point() else each.clone() for each in results))


def test_suppression_is_torchvisions_and_boxes_leave_a_letterbox():
    corners = 40 * torch.rand(200, 2)
    boxes = torch.cat([corners, corners + 8 + 16 * torch.rand(200, 2)], dim=1)
    scores, classes = torch.rand(200), torch.randint(3, (200,))
    task = tasks.Detector(Photo(fit="contain"), suppress=0.3)
    found = loaded(constant(boxes[None], scores[None], classes[None]), (torch.rand(1, 3, 64, 64),), task)
    found = found(np.zeros((64, 128, 3), np.uint8), threshold=0.2)
    kept = [at for at in torchvision.ops.batched_nms(boxes, scores, classes, 0.3).tolist() if scores[at] > 0.2]
    assert [each.index for each in found] == classes[kept].tolist() and 10 < len(kept) < 150
    np.testing.assert_allclose(
        [each.box for each in found], 2 * (boxes[kept] - torch.tensor([0, 16, 0, 16])), atol=1e-4
    )


def test_a_finish_may_give_any_number_of_boxes():
    def finish(outputs):
        kept = outputs["scores"] > 0.9
        return outputs["boxes"][kept] + 1, outputs["scores"][kept], outputs["labels"][kept]

    *model, _ = tiny.detector()
    task = loaded(*model, tasks.Detector(Photo(), COLOURS, finish=finish))
    assert [(each.label, each.box) for each in task(painted())] == [("red", (5, 3, 21, 11))]
    assert task(painted() // 2, threshold=0) == []


@pytest.mark.parametrize("size", [(7, 9), (50, 31), (3, 4), (1, 1)])
def test_a_mask_is_the_best_of_the_resized_scores(size):
    scores = torch.randn(1, 5, 7, 9)
    found = loaded(constant(scores), (torch.rand(1, 3, 28, 36),), tasks.Segmenter())(np.zeros((*size, 3), np.uint8))
    np.testing.assert_array_equal(found.mask, F.interpolate(scores, size, mode="bilinear")[0].argmax(0))


def test_what_a_crop_hides_is_unseen_and_a_finish_may_give_classes():
    task = tasks.Segmenter(Photo(fit="cover"), ["dark", "lit"], finish=lambda scores: scores[:, 0] > 0.5)
    pixels = np.zeros((8, 16, 3), np.uint8)
    pixels[:2] = 255
    found = loaded(nn.ReLU().eval(), (torch.rand(1, 3, 8, 8),), task)(pixels)
    assert (found.mask[:, :4] == 65535).all() and (found.mask[:2, 4:12] == 1).all()
    assert [(each.label, each.share) for each in found.segments] == [("dark", 0.375), ("lit", 0.125)]


@pytest.mark.parametrize("is_padded", [False, True])
def test_poolings_leave_the_padding_out(is_padded):
    rows, project = torch.randn(len(tiny.WORDS), 5), nn.Linear(30, 4).eval()
    names = ["cls", "max", "mean", "mean-sqrt", "weighted-mean", "last"]
    task = tasks.Embedder(tiny.tokenizer(), pooling=names, project=project, prefix="blue ")
    module, inputs, shapes, _ = tiny.text_model(rows, task)
    model = (
        (module, (torch.full((2, 9), 4), torch.ones(2, 9, dtype=torch.bool))) if is_padded else (module, inputs, shapes)
    )
    seen, weights = rows[[2, 5, 4, 6, 3]], torch.arange(1.0, 6)[:, None]
    pooled = [seen[0], seen.amax(0), seen.mean(0), seen.sum(0) / 5**0.5, (seen * weights).sum(0) / 15, seen[-1]]
    np.testing.assert_allclose(loaded(*model, task)("red fish"), project(torch.cat(pooled)).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("activation", "scores", "wanted"),
    [("sigmoid", [0.0, 2], torch.sigmoid), ("none", [-1.0, 3], torch.clone), ("softmax", [0.25, 0.75], torch.clone)],
)
def test_probabilities_follow_the_activation(activation, scores, wanted):
    task = loaded(
        constant(torch.tensor([scores])), (torch.rand(1, 3, 4, 4),), tasks.ImageClassifier(activation=activation)
    )
    np.testing.assert_allclose(
        [each.probability for each in task(painted())], wanted(torch.tensor(scores)).flip(0), 1e-6
    )


def test_scores_that_are_nan_do_not_pass_for_no_objects():
    model = constant(torch.zeros(1, 4), torch.tensor([torch.nan]), torch.tensor([0]))
    with pytest.raises(InputError, match="scores for this input are NaN"):
        loaded(model, (torch.rand(1, 3, 4, 4),), tasks.Detector())(painted())


def test_threads_take_turns_and_a_closed_task_says_so():
    with tasks.load(tiny.file_of("text_classifier")) as task, ThreadPoolExecutor(4) as pool:
        scores = pool.map(lambda count: task("red " * count)[0].score, list(range(1, 10)) * 30)
        assert list(scores) == list(range(1, 10)) * 30
    gc.collect()
    with pytest.raises(ProgramError, match="closed"):
        task("red")


def test_a_file_without_a_task_names_the_other_way():
    with pytest.raises(ProgramError, match=r"no task.*edgeling\.load"):
        tasks.load(edgeling.export(nn.ReLU().eval(), (torch.ones(2),)).buffer)


def test_a_task_needs_numpy_alone(files):
    script = f"""
import sys
sys.modules.update(dict.fromkeys("torch PIL tokenizers soundfile flatbuffers xxhash typer".split()))
import numpy, edgeling
print(edgeling.tasks.load({str(files("text_classifier"))!r})("blue")[0].label)
print(edgeling.tasks.load({str(files("detector"))!r})(numpy.full((4, 4, 3), 255, "uint8"))[0].box)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "blue\n(0.0, 0.0, 4.0, 4.0)\n"
