import os

import pytest
import torch
from torch import nn

import edgeling
from edgeling.format import read_program


@pytest.fixture(scope="module")
def program():
    return edgeling.export(nn.Linear(5, 3).eval(), torch.ones(5), "portable", metadata={"note": 1})


def test_the_reader_finds_what_was_written(program):
    file = read_program(program.buffer)
    assert file.manifest["metadata"] == {"note": 1}
    assert file.signature.methods[0].inputs[0].name == "input"
    start = file.segment_base + file.program.segments[file.program.constants.segment].offset
    assert [(start + offset) % 64 for offset in file.program.constants.offsets] == [0, 0, 0]


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(28, "No space left on device"), edgeling.ExportError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_save_leaves_the_old_file_and_no_other(program, tmp_path, monkeypatch, failure, raised):
    def fail(_):
        raise failure

    (path := tmp_path / "model.pte").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        program.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_saving_over_a_file_that_is_running(program, tmp_path):
    program.save(path := tmp_path / "model.pte")
    (link := tmp_path / "link.pte").symlink_to(path)
    path.chmod(0o640)
    model = edgeling.load(path)
    before = model(torch.ones(5))
    edgeling.export(nn.ReLU().eval(), torch.ones(1)).save(link)
    assert torch.equal(model(torch.ones(5)), before)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert edgeling.load(path)(-torch.ones(1)) == 0


def test_a_path_that_cannot_be_written(program, tmp_path):
    for path, message in ((tmp_path / "absent" / "model.pte", "folder does not exist"), (tmp_path, "directory")):
        with pytest.raises(edgeling.ExportError, match=message):
            program.save(path)
