import contextlib
import io
import random
import struct

import pytest
import torch
from harness import TARGETS, Function
from torch import nn

import edgeling
from edgeling.format import read_program


@pytest.fixture(scope="module", params=TARGETS)
def data(request):
    module = nn.Sequential(nn.Conv2d(2, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 3)).eval()
    return edgeling.export(module, torch.ones(1, 2, 6, 6), request.param).buffer


def changed(data, position, generator):
    return data[:position] + bytes([data[position] ^ generator.randrange(1, 256)]) + data[position + 1 :]


def test_every_truncation_is_refused(data):
    for size in range(len(data)):
        with pytest.raises(edgeling.ProgramError):
            edgeling.load(data[:size], threads=1)


def test_a_change_to_any_byte_is_refused(data):
    generator = random.Random(0)
    for position in range(len(data)):
        with pytest.raises(edgeling.ProgramError):
            edgeling.load(changed(data, position, generator), threads=1)


def test_without_the_checksum_a_change_raises_nothing_but_refusals(data):
    generator, ran = random.Random(1), 0
    for position in generator.sample(range(len(data)), 600):
        damaged = changed(data, position, generator)
        with contextlib.suppress(edgeling.ProgramError):
            read_program(damaged)
        with contextlib.suppress(edgeling.EdgelingError):
            edgeling.load(damaged, threads=1, verify_checksum=False, memory_limit=2**26)(torch.ones(1, 2, 6, 6))
            ran += 1
    assert 0 < ran < 600


def checkpoint():
    torch.save({"weight": torch.ones(2)}, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (checkpoint(), r"PyTorch checkpoint"),
        (b"\x08\x09\x12\x07pytorch\x1a\x042.14" + bytes(40), "ONNX"),
        (b"<html>Not found</html>\n" * 4, "text"),
    ],
    ids=["empty", "checkpoint", "onnx", "text"],
)
def test_a_foreign_file_is_named_for_what_it_is(content, message, tmp_path):
    (path := tmp_path / "model.pte").write_bytes(content)
    with pytest.raises(edgeling.ProgramError, match=rf"model\.pte: .*{message}"):
        edgeling.load(path)


def test_a_cut_file_a_missing_file_and_a_folder(data, tmp_path):
    (tmp_path / "cut.pte").write_bytes(data[:-100])
    for name, message in (("cut.pte", "truncated"), ("missing.pte", "missing.pte"), ("", "folder|directory")):
        with pytest.raises(edgeling.ProgramError, match=message):
            edgeling.load(tmp_path / name)


def test_a_result_that_is_also_an_input_cannot_grow_under_its_kernel():
    shapes = (({0: torch.export.Dim("n", min=2, max=8)},),)
    module = Function(lambda x: torch.cat((y := x.sin(), y)))
    data = edgeling.export(module, (torch.ones(4),), "portable", shapes).buffer
    sine, join = (step.action.arguments for step in read_program(data).program.plans[0].chains[0].instructions)
    before, after = (struct.pack("<4i", *join[:2], slot, slot) for slot in (join[-1], sine[-1]))
    assert data.count(before) == 1
    with pytest.raises(edgeling.InputError, match="also an input"):
        edgeling.load(data.replace(before, after), verify_checksum=False)(torch.ones(4))
