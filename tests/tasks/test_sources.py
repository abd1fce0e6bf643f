"""The tasks of `hf:` and `torchvision:`, on small random models, against their own libraries."""

import json
import logging

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
import transformers
from cli.commands import edgeling
from PIL import Image
from safetensors.torch import save_file
from tasks import tiny

from edgeling import tasks
from edgeling.models.sources import Options, load_source

SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
BERT = SMALL | {"vocab_size": len(tiny.WORDS) + 1, "max_position_embeddings": 24, "initializer_range": 0.5}
TEXTS = ["red fish and blue fishes", "Smith and PARIS, red?", "fish"]


def photo(width, height):
    noise = np.random.default_rng(width).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    return Image.fromarray(noise).resize((width, height), Image.Resampling.BICUBIC)


def exported(folder, *parts, options=()):
    for part in parts:
        part.save_pretrained(folder)
    edgeling("export", f"hf:{folder}", "-o", folder / "model.pte", *options)
    return tasks.load(folder / "model.pte")


def bert_tokenizer():
    return transformers.BertTokenizer({word: n for n, word in enumerate([*tiny.WORDS, "[MASK]"])})


def names(labels):
    return {"id2label": dict(enumerate(labels))}


@pytest.mark.parametrize("problem", [None, "multi_label_classification"])
def test_text_classification(tmp_path, problem):
    config = transformers.BertConfig(**BERT, **names(tiny.COLOURS), problem_type=problem)
    task = exported(tmp_path, transformers.BertForSequenceClassification(config), bert_tokenizer())
    pipeline = transformers.pipeline("text-classification", str(tmp_path), top_k=None)
    for text, pair in [*((text, None) for text in TEXTS), TEXTS[:2]]:
        (theirs,) = pipeline([{"text": text, "text_pair": pair}])
        ours = task(text, pair=pair)
        assert [each.label for each in ours] == [each["label"] for each in theirs]
        np.testing.assert_allclose([each.probability for each in ours], [each["score"] for each in theirs], atol=1e-5)


def test_token_classification(tmp_path):
    config = transformers.BertConfig(**BERT, **names(tiny.TAGS))
    task = exported(tmp_path, transformers.BertForTokenClassification(config), bert_tokenizer())
    pipeline = transformers.pipeline("token-classification", str(tmp_path), aggregation_strategy="simple")
    ours, theirs = ([each for text in TEXTS for each in find(text)] for find in (task, pipeline))
    assert ours and [(x.label, x.start, x.end) for x in ours] == [
        (x["entity_group"], x["start"], x["end"]) for x in theirs
    ]
    np.testing.assert_allclose([each.score for each in ours], [each["score"] for each in theirs], atol=1e-5)


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def test_an_embedding_is_as_the_repository_says(tmp_path):
    modules = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense", "Normalize": "3_Normalize"}
    write_json(tmp_path / "modules.json", [{"type": f"models.{kind}", "path": path} for kind, path in modules.items()])
    write_json(tmp_path / "1_Pooling/config.json", {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True})
    write_json(tmp_path / "2_Dense/config.json", {"in_features": 32, "out_features": 6, "bias": False})
    write_json(tmp_path / "sentence_bert_config.json", {"max_seq_length": 6})
    write_json(tmp_path / "config_sentence_transformers.json", {"prompts": {"q": "blue "}, "default_prompt_name": "q"})
    weight = torch.randn(6, 32) / 6
    save_file({"linear.weight": weight}, tmp_path / "2_Dense/model.safetensors")
    model = transformers.BertModel(transformers.BertConfig(**BERT)).eval()
    task = exported(tmp_path, model, bert_tokenizer(), options=["--check"])
    for text in TEXTS:
        (states,) = model(**bert_tokenizer()(f"blue {text}", truncation=True, max_length=6, return_tensors="pt"))[0]
        wanted = F.normalize((weight @ torch.cat([states[0], states.mean(0)])).tanh(), dim=0)
        np.testing.assert_allclose(task(text, truncate=True), wanted.detach(), atol=1e-5)


def test_ctc_speech_also_in_windows(tmp_path):
    write_json(
        tmp_path / "vocab.json", {symbol: n for n, symbol in enumerate(["<pad>", "<s>", "</s>", "<unk>", *"|ABC"])}
    )
    convolutions = {"conv_dim": (8, 8), "conv_stride": (8, 10), "conv_kernel": (16, 10)}
    config = transformers.Wav2Vec2Config(**SMALL, **convolutions, vocab_size=8, num_conv_pos_embedding_groups=2)
    parts = transformers.Wav2Vec2CTCTokenizer(tmp_path / "vocab.json"), transformers.Wav2Vec2FeatureExtractor()
    task = exported(tmp_path, transformers.Wav2Vec2ForCTC(config), *parts, options=["--max-length", 4800])
    pipeline = transformers.pipeline("automatic-speech-recognition", str(tmp_path))
    samples = np.random.default_rng(0).standard_normal(15_000, np.float32)
    assert task(samples[:3000], rate=16_000).text == pipeline(samples[:3000])["text"] != ""
    assert task(samples, rate=16_000).text == pipeline(samples, chunk_length_s=0.3)["text"]


@pytest.mark.parametrize(("lacking", "warns"), [("wav2vec2.masked_spec_embed", False), ("lm_head.bias", True)])
def test_a_missing_tensor_is_named_unless_only_training_reads_it(tmp_path, caplog, lacking, warns):
    convolutions = {"conv_dim": (8, 8), "conv_stride": (8, 10), "conv_kernel": (16, 10)}
    config = transformers.Wav2Vec2Config(**SMALL, **convolutions, num_conv_pos_embedding_groups=2)
    model = transformers.Wav2Vec2ForCTC(config)
    tensors = model.state_dict()
    del tensors[lacking]
    model.save_pretrained(tmp_path, state_dict=tensors)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path)
    load_source(f"hf:{tmp_path}", Options())
    assert (f"now random: {lacking}" in caplog.text) == warns


def detr(family):
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    config = getattr(transformers, f"{family}Config")(
        backbone_config=backbone, num_queries=40, init_std=0.3, **sizes, **names(tiny.COLOURS)
    )
    processor = getattr(transformers, f"{family}ImageProcessor")(size={"shortest_edge": 64, "longest_edge": 120})
    return getattr(transformers, f"{family}ForObjectDetection")(config).eval(), processor


@pytest.mark.parametrize("family", ["Detr", pytest.param("ConditionalDetr", marks=pytest.mark.full)])
def test_detection_at_any_proportions(tmp_path, family):
    model, processor = detr(family)
    task = exported(tmp_path, model, processor)
    for image in (photo(150, 100), photo(70, 210)):
        with torch.no_grad():
            outputs = model(**processor(image, return_tensors="pt"))
        (theirs,) = processor.post_process_object_detection(outputs, 0.0, [image.size[::-1]])
        ours = task(image, threshold=0)
        assert len(ours) == len(theirs["scores"]) >= 40
        assert_same_objects(ours, theirs)


def assert_same_objects(ours, theirs):
    """In any order, since random models give scores that nearly tie."""
    wanted = torch.cat([theirs["boxes"] / 100, theirs["scores"][:, None], theirs["labels"][:, None]], dim=1)
    found = torch.tensor([[*(side / 100 for side in each.box), each.score, each.index] for each in ours])
    distances = torch.cdist(found, wanted, p=torch.inf)
    assert max(distances.amin(0).max(), distances.amin(1).max()) < 2e-3


def test_semantic_segmentation(tmp_path):
    sizes = {"depths": [1, 1], "sr_ratios": [2, 1], "hidden_sizes": [8, 16], "num_attention_heads": [1, 2]}
    config = transformers.SegformerConfig(
        num_encoder_blocks=2, decoder_hidden_size=8, initializer_range=0.5, **sizes, **names(tiny.COLOURS)
    )
    processor = transformers.SegformerImageProcessor(size={"height": 32, "width": 48})
    found = exported(tmp_path, transformers.SegformerForSemanticSegmentation(config), processor)(photo(90, 70))
    theirs = transformers.pipeline("image-segmentation", str(tmp_path))(photo(90, 70))
    assert {each.label for each in found.segments} == {each["label"] for each in theirs} and len(theirs) > 1
    for each in theirs:
        assert np.mean((found.mask == tiny.COLOURS.index(each["label"])) != (np.asarray(each["mask"]) > 0)) < 1e-3


@pytest.mark.parametrize(
    ("architecture", "has_tokenizer", "reason"),
    [
        ("BertForQuestionAnswering", True, "has none for a BertForQuestionAnswering"),
        ("BertForMaskedLM", True, "Its method forward is BertModel, which takes input_ids"),
        ("BertForSequenceClassification", False, "has no tokenizer"),
    ],
)
def test_a_repository_without_a_task_says_what_was_exported(tmp_path, caplog, architecture, has_tokenizer, reason):
    caplog.set_level(logging.INFO, "edgeling")
    transformers.BertConfig(**BERT, architectures=[architecture]).save_pretrained(tmp_path)
    if has_tokenizer:
        bert_tokenizer().save_pretrained(tmp_path)
    assert load_source(f"hf:{tmp_path}", Options(pretrained=False)).task is None
    assert "The file gets no task" in caplog.text and reason in caplog.text


def from_torchvision(name, folder):
    edgeling("export", f"torchvision:{name}", "--no-pretrained", "-o", folder / "model.pte")
    return tasks.load(folder / "model.pte"), load_source(f"torchvision:{name}", Options(pretrained=False)).module()


@pytest.mark.full
@pytest.mark.parametrize("name", ["ssdlite320_mobilenet_v3_large", "fasterrcnn_mobilenet_v3_large_320_fpn"])
def test_torchvisions_detectors(tmp_path, name):
    task, detector = from_torchvision(name, tmp_path)
    for image in (photo(400, 300), photo(200, 520)):
        with torch.no_grad():
            (theirs,) = detector.model([torchvision.transforms.functional.to_tensor(image)])
        best = {key: each[:20] for key, each in theirs.items()}
        assert_same_objects(task(image, threshold=0)[:20], best)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("ssdlite320_mobilenet_v3_large", 4),
        ("fasterrcnn_mobilenet_v3_large_320_fpn", 91),
        pytest.param("fasterrcnn_mobilenet_v3_large_320_fpn", 3, marks=pytest.mark.full),
    ],
)
def test_a_detector_takes_a_checkpoint_with_classes_of_its_own(tmp_path, name, count):
    state = torchvision.models.get_model(name, weights_backbone=None, num_classes=count).state_dict()
    torch.save({"model": state}, tmp_path / "a.pth")
    source = load_source(f"torchvision:{name}", Options(weights=tmp_path / "a.pth"))
    torch.testing.assert_close(source.module().model.state_dict(), state)
    assert len(source.task.labels) == (91 if count == 91 else 0)
    assert not source.classifier.labels  # Those would be taken for names of its first output's columns.


@pytest.mark.full
def test_torchvisions_segmenters_keep_a_photos_proportions(tmp_path):
    task, model = from_torchvision("lraspp_mobilenet_v3_large", tmp_path)
    image, transform = (
        photo(300, 200),
        torchvision.models.get_model_weights("lraspp_mobilenet_v3_large").DEFAULT.transforms(),
    )
    with torch.no_grad():
        wanted = F.interpolate(model(transform(image)[None])["out"], (200, 300), mode="bilinear")[0].argmax(0)
    assert np.mean(task(image).mask != wanted.numpy()) < 1e-3 and len(wanted.unique()) > 1
