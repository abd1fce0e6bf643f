"""Programs whose files are too large to keep in memory. The limits are lowered, so that a small one counts as that."""

import copy
import dataclasses
import mmap
import pickle
import tempfile

import pytest
import torch
from torch import nn

import edgeling
from edgeling.compiler.program import file_of


@pytest.fixture
def spooling(monkeypatch):
    monkeypatch.setattr("edgeling.format.spool._MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr("edgeling.format.spool._BYTES_AT_ONCE", 4 * mmap.ALLOCATIONGRANULARITY)


def network():
    """Its first weights are large enough for their packing to be deferred."""
    return nn.Sequential(nn.Linear(600, 500), nn.LayerNorm(500), nn.Linear(500, 7)).eval()


@pytest.mark.parametrize("recipe", [None, "fp16", "int4"])
def test_the_file_is_the_same_however_it_was_kept(recipe, request, monkeypatch, tmp_path):
    model, inputs = network(), (torch.randn(3, 600),)
    with monkeypatch.context() as patch:
        patch.setattr("edgeling.ir.deferred._LEAST_BYTES", 2**60)
        expected = edgeling.export(model, inputs, quantize=recipe).buffer
    request.getfixturevalue("spooling")
    program = edgeling.export(model, inputs, quantize=recipe)
    assert isinstance(file_of(program).data.obj, mmap.mmap)
    program.save(tmp_path / "model.pte")
    assert (tmp_path / "model.pte").read_bytes() == expected
    assert f"{len(expected):,} bytes" in repr(program)
    for same in (program, pickle.loads(pickle.dumps(program)), copy.deepcopy(program), dataclasses.replace(program)):
        assert type(same.buffer) is bytes and same.buffer == expected and same == program


def test_the_module_and_the_program_leave_each_other_alone(spooling, tmp_path):
    model, x = network().requires_grad_(False), torch.randn(3, 600)
    before, expected = copy.deepcopy(model.state_dict()), model(x)
    program = edgeling.export(model, (x,))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    for parameter in model.parameters():
        parameter.zero_()
    program.save(tmp_path / "model.pte")
    for source in (tmp_path / "model.pte", program.buffer):
        torch.testing.assert_close(edgeling.load(source)(x), expected)


def test_no_room_for_the_temporary_file(spooling, monkeypatch):
    def fail(**_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", fail)
    with pytest.raises(edgeling.ExportError, match=r"No space left on device\. Set TMPDIR"):
        edgeling.export(nn.Linear(4, 4).eval(), (torch.ones(4),))
