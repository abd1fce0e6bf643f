"""ExecuTorch's files, converted, against ExecuTorch's runtime. `make_files.py` wrote them."""

import functools
import importlib
import shutil
from pathlib import Path

import pytest
import torch
from cli.commands import edgeling as command
from cli.commands import refusal
from harness import assert_matches
from torch.utils import _pytree as pytree

import edgeling

FILES = Path(__file__).parent / "files"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@functools.cache
def imported(name):
    return edgeling.from_executorch(FILES / f"{name}.pte")


@functools.cache
def converted_program(name, target):
    return edgeling.export(imported(name), target=target)


def ours(name, target="cpu"):
    return edgeling.load(converted_program(name, target).buffer)


def theirs(name):
    runtime = pytest.importorskip("executorch.extension.pybindings.portable_lib")
    importlib.import_module("executorch.kernels.quantized")
    importlib.import_module("executorch.extension.llm.custom_ops.custom_ops")
    weights = FILES / f"{name}.ptd"
    return runtime._load_for_executorch(str(FILES / f"{name}.pte"), str(weights) if weights.exists() else None)


def assert_agree(name, calls, decibels=100, target="cpu"):
    converted, original = ours(name, target), theirs(name)
    for call in calls:
        expected = original.forward(pytree.tree_leaves(call))
        assert_matches(pytree.tree_leaves(converted(*call)), expected, decibels=decibels)


@pytest.mark.parametrize("target", ["cpu", "portable"])
def test_blobs_between_plain_instructions(target):
    assert_agree("convolutional", [(torch.randn(2, 3, 8, 8),)], target=target)


def test_channels_last_tensors_at_a_blob():
    assert_agree("channels_last", [(torch.randn(1, 3, 5, 6).to(memory_format=torch.channels_last),)])


def test_weights_in_a_ptd_file():
    assert_agree("external", [(torch.randn(2, 3, 8, 8),)])


def test_float16():
    assert_agree("half", [(torch.randn(3, 8).half(),)], decibels=50)  # Its 11 bits are 66 dB, before any sum.


def test_dynamic_images():
    assert_agree("dynamic_images", [(torch.randn(n, 3, h, w),) for n, h, w in ((4, 12, 12), (1, 4, 7), (3, 9, 4))])
    with pytest.raises(edgeling.InputError, match="dimension 0 is 5"):
        ours("dynamic_images")(torch.randn(5, 3, 8, 8))


def test_a_keyword_input_that_shares_a_dynamic_length():
    masks = [torch.tensor([[1] * length, [1] * (length // 2) + [0] * (length - length // 2)]) for length in (12, 5, 1)]
    assert_agree("dynamic_attention", [(torch.randint(10, mask.shape), mask) for mask in masks])


def test_a_limit_on_sizes_is_told_in_the_terms_of_the_file():
    with pytest.warns(UserWarning, match=r"^method 'forward' will refuse some sizes: .*args_0.* must hold\.$"):
        imported("even_lengths")
    assert_agree("even_lengths", [(torch.randn(length),) for length in (4, 10, 12)])
    with pytest.raises(edgeling.InputError):
        ours("even_lengths")(torch.randn(7))


def test_quantized_operators_and_embeddings():
    assert_agree("quantized", [(torch.randn(3, 8), torch.tensor(ids)) for ids in ([0, 1, 2], [5, 4, 3])])


def test_inputs_and_outputs_nest_as_they_did():
    first, second, shift = torch.randn(2, 4), torch.randn(2, 4), torch.randn(4)
    best = tuple((first * 3 + shift).max(1))
    expected = {"best": best, "parts": list(second.split([1, 3], 1)), "count": torch.arange(3).int()}
    assert_matches(ours("nested")([first, second], 3, extra={"shift": shift}), expected)


def test_state_starts_at_its_initial_value_and_inputs_are_written_to():
    converted, original = ours("state"), theirs("state")
    calls = [(torch.randn(2, 3), torch.randn(4)) for _ in range(3)]
    expected = [original.forward((x, total.clone())) for x, total in calls]
    for _ in range(2):
        for (x, total), (new_total, result) in zip(calls, expected, strict=True):
            written = total.clone()
            assert_matches([converted(x, written), written], [result, new_total])
        converted.reset()


def test_methods_share_state_and_return_constants():
    converted, original = ours("methods"), theirs("methods")
    for _ in range(2):
        x = torch.randn(4)
        (total,) = original.run_method("add", (x,))
        assert_matches(converted.method("add")(x), total)
    # Their Python binding gives each method its own arenas, so there `read` sees zeros. The layer is that of `add`.
    converted_read, (layer_of_total,) = converted.method("read")(x), theirs("methods").run_method("add", (total,))
    assert_matches(converted_read, layer_of_total + x)
    constants = {"get_max_seq_len": 128, "get_ids": (1, 2), "get_scale": 0.5, "uses": True, "name": "tiny"}
    assert {name: converted.method(name)() for name in constants} == constants
    assert converted.method("table")().tolist() == [0, 1, 2]


def test_cache_operators():
    shapes = (1, 2, 4, 4), (1, 2, 2, 4), (1, 2, 2, 4)
    assert_agree("caches", [(*map(torch.randn, shapes), torch.tensor([start])) for start in (0, 2, 4, 6, 1)])


@pytest.mark.parametrize("name", ["llama", "llama_int8_cache"])
def test_llama_over_a_prompt_and_further_steps(name):
    steps = [(0, 7), (7, 3), *((start, 1) for start in range(10, 24)), (0, 2)]
    calls = [(torch.randint(48, (1, count)), {"input_pos": torch.tensor([start])}) for start, count in steps]
    assert_agree(name, calls, decibels=40)  # An 8-bit activation may round the other way.


def test_llama_attends_to_its_cache_in_place_and_refuses_to_overrun_it():
    lowered = edgeling.to_edge(imported("llama")["forward"]).lower("cpu")
    (attention,) = (node for node in lowered.graph.nodes if node.operator.name == "edgeling.attention.default")
    assert attention["mask"].dtype.name == "bool"  # So it reads no key beyond the position.
    assert all(attention[name].producer["self"].initial is not None for name in ("key", "value"))
    assert sum(node.operator.name == "edgeling.normalize.default" for node in lowered.graph.nodes) == 3
    assert sum(node.operator.name == "edgeling.rotate_pairs.default" for node in lowered.graph.nodes) == 2
    model = ours("llama")
    assert model.method("get_max_context_len")() == 24
    with pytest.raises(edgeling.InputError, match="index 24"):
        model(torch.tensor([[1, 2]]), {"input_pos": torch.tensor([23])})


def test_a_recipe_applies():
    samples = [(torch.randn(2, 3, 8, 8),) for _ in range(8)]
    program = edgeling.export(imported("convolutional"), quantize="int8", calibration=samples)
    model = edgeling.load(program.buffer)
    assert "quantization" in model.metadata
    assert_matches([model(*samples[0])], theirs("convolutional").forward(samples[0]), decibels=25)


@pytest.mark.parametrize("name", ["nested", "methods"])
def test_the_check_tries_every_method_without_cases(name):
    check = edgeling.devtools.check(converted_program(name, "cpu"), imported(name))
    assert check.passed and not check.notes
    assert {output.method for output in check.outputs} == set(imported(name))


def test_the_command_that_a_refusal_names_converts_the_file(tmp_path):
    old, new = shutil.copy(FILES / "convolutional.pte", tmp_path / "old.pte"), tmp_path / "new.pte"
    cure = "`edgeling export old.pte -o new.pte`"
    for name in ("convolutional", "external", "caches"):
        with pytest.raises(edgeling.ProgramError, match=cure):
            edgeling.load(FILES / f"{name}.pte")
    assert cure in command("inspect", old)["cannot_run"] and cure in refusal("run", old)

    check = command("export", old, "-o", new, "--check")["check"]
    assert check["passed"] and "its imported graph on PyTorch's kernels" in check["notes"][-1]
    assert edgeling.load(new).target == "cpu"
    assert "exported already" in refusal("export", new, "-o", tmp_path / "again.pte")
    assert "old.pte" in refusal("export", old, "-o", old)
