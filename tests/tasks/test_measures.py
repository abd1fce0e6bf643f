"""`eval` for each task, on data whose figures can be worked out by hand."""

import json

import numpy as np
import pytest
import soundfile
from cli.commands import edgeling, refusal
from PIL import Image
from tasks import tiny


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def test_a_declared_classifier_gets_its_accuracy(files, tmp_path):
    save_image(tmp_path / "red/a.png", tiny.painted())
    save_image(tmp_path / "blue/a.png", tiny.painted())
    assert edgeling("eval", files("image_classifier"), tmp_path)["top1"] == 50


def coco(folder, **changes):
    """The red box is right. The blue one overlaps ours by 0.625, which counts at three of the ten thresholds."""
    save_image(folder / "images/a.png", tiny.painted())
    boxes = {7: [4, 2, 16, 8], 0: [24, 12, 7.5, 10]}
    dataset = {
        "images": [{"id": 5, "file_name": "a.png", "width": 40, "height": 24}],
        "categories": [{"id": 0, "name": "Blue"}, {"id": 7, "name": "red"}],
        "annotations": [
            {"id": n, "image_id": 5, "category_id": key, "bbox": boxes[key]} for n, key in enumerate(boxes)
        ],
    }
    (folder / "boxes.json").write_text(json.dumps(dataset | changes))
    return folder


def test_mean_average_precision(files, tmp_path):
    found = edgeling("eval", files("detector"), coco(tmp_path))
    assert [found[key] for key in ("map", "map50", "map75", "images")] == pytest.approx([65, 100, 50, 1])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"categories": [{"id": 0, "name": "cat"}, {"id": 7, "name": "dog"}]}, "is among the file's labels"),
        ({"categories": [{"id": 0, "name": "blue"}]}, "category_id 7, which is not listed"),
        ({"images": [{"id": 5, "file_name": "a.png", "width": 24, "height": 40}]}, "boxes would not fit"),
        ({"images": [{"id": 5, "file_name": "gone.png"}]}, "none of the 1 images"),
        ({"images": [{"id": 5}]}, "lacks the key 'file_name'"),
        ({"annotations": []}, "has no box"),
    ],
)
def test_annotations_that_do_not_fit_are_refused(files, tmp_path, changes, cause):
    assert cause in refusal("eval", files("detector"), coco(tmp_path, **changes))


def test_mean_iou_leaves_out_the_ignored_pixels(files, tmp_path):
    pixels, mask = np.zeros((12, 16, 3), np.uint8), np.full((12, 16), 2, np.uint8)
    pixels[:, :8, 0] = pixels[:, 8:, 2] = 255
    mask[:, :4], mask[:3] = 0, 255
    save_image(tmp_path / "images/a.bmp", pixels)
    save_image(tmp_path / "masks/a.png", mask)
    found = edgeling("eval", files("segmenter"), tmp_path)
    assert found["iou"] == pytest.approx({"0": 50, "2": 200 / 3})
    assert (found["mean_iou"], found["pixel_accuracy"]) == pytest.approx((175 / 3, 75))
    save_image(tmp_path / "masks/a.png", pixels)
    assert "has colours" in refusal("eval", files("segmenter"), tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,label\n"red, red",red\nblue,1\nblue fish,red\nred,0\n'),
        (
            "a.csv",
            '\ufeffReviews\r\n\r\n"ID";"Label";"Text"\r\n1;Red;red, red\r\n2;blue;blue\r\n;;\r\n3;0;blue\r\n4;0.0;red',
        ),
        ("a.tsv", 'sentence\tlabel\n" red red\t0\nblue\t1\nblue\t0\nred\t0\n'),
        (
            "a.jsonl",
            "\n".join(
                json.dumps({"text": text, "label": int(n == 1)})
                for n, text in enumerate(["red", "blue", "blue", "red"])
            ),
        ),
    ],
)
def test_accuracy_on_a_table_as_people_save_it(files, tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    found = edgeling("eval", files("text_classifier"), tmp_path / name)
    assert (found["accuracy"], found["texts"]) == (75, 4)


def test_accuracy_on_folders_of_texts(files, tmp_path):
    for name in ("red", "blue"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.txt").write_text("red " * 30)
    assert edgeling("eval", files("text_classifier"), tmp_path)["accuracy"] == 50


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"red,0\n", "no header"),
        (b"text,label\nred, fish,0\n", "line 2 has 3 cells"),
        (b"text,label\nred,green\n", "line 2: 'green' names 0"),
        (b"text,label\nred,2\n", "classes are 0 to 1"),
        (b"text,label\nzo\xeb,0\n", "Save it as UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused(files, tmp_path, content, cause):
    (tmp_path / "a.csv").write_bytes(content)
    assert cause in refusal("eval", files("text_classifier"), tmp_path / "a.csv")


def test_entity_f1(files, tmp_path):
    lines = ["-DOCSTART- O", "", "zoë B-PER", "smithes I-PER", "and O", "paris B-PER", "", "red B-LOC", "paris B-LOC"]
    (tmp_path / "a.conll").write_text("\n".join(lines), encoding="utf-8")
    found = edgeling("eval", files("token_classifier"), tmp_path / "a.conll")
    assert [found[key] for key in ("precision", "recall", "f1")] == pytest.approx([200 / 3, 50, 400 / 7])


def test_similarities_are_ranked(files, tmp_path):
    (tmp_path / "a.csv").write_text("sentence1,sentence2,score\nred,red,5\nred fish,red,1\nred,blue,3\n")
    assert edgeling("eval", files("embedder"), tmp_path / "a.csv")["spearman"] == pytest.approx(50)


@pytest.mark.parametrize(
    "transcripts",
    [
        {"1.txt": "AB, ba!\n", "2.txt": "a bb"},
        {"all.trans.txt": "1 AB BA\n2 A BB\n"},
        {"metadata.csv": "file_name,transcription\n1.wav,ab-ba\n2.wav,a bb\n"},
    ],
)
def test_word_error_rate(files, tmp_path, transcripts):
    for name, said in (("1.wav", "ab ba"), ("2.wav", "a b")):
        soundfile.write(tmp_path / name, tiny.speak(said), tiny.RATE)
    for name, content in transcripts.items():
        (tmp_path / name).write_text(content)
    found = edgeling("eval", files("transcriber"), tmp_path)
    assert (found["wer"], found["words"], found["clips"]) == (25, 4, 2)
