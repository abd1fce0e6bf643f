"""Weights beyond 4 GiB, in a sparse file. `benchmarks.language_footprint` exports a real model of over 2 GB."""

import mmap
import struct
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import Function
from language.tiny import random_tokens

import edgeling
from edgeling.format import read_program
from edgeling.format.language import read_language
from edgeling.format.tables import encode

HOLE, BASE = 5 * 2**30, 2**16


def test_weights_and_named_data_may_lie_beyond_four_gibibytes(bare, tmp_path):
    file = read_program(bare)
    first, *others = file.program.segments
    assert file.program.constants.segment == 0
    moved = replace(
        file.program,
        constants=replace(file.program.constants, offsets=tuple(HOLE + at for at in file.program.constants.offsets)),
        segments=(replace(first, size=HOLE + first.size), *(replace(it, offset=HOLE + it.offset) for it in others)),
    )
    tables, body = encode(moved, b"ET12"), file.data[file.segment_base :]
    header = struct.pack("<4sIQQQ", b"eh00", 32, len(tables) + 32, BASE, HOLE + len(body) - 24)
    with open(path := tmp_path / "large.pte", "wb") as large:
        large.write(struct.pack("<I", struct.unpack_from("<I", tables)[0] + 32) + tables[4:8] + header + tables[8:])
        large.seek(BASE + HOLE)
        large.write(body)

    inputs = np.array([random_tokens(9)]), np.array([0])
    assert (edgeling.load(path, verify_checksum=False)(*inputs) == edgeling.load(bare)(*inputs)).all()
    assert read_language(path) == read_language(bare)
    path.unlink()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_zero_state_takes_no_room_in_the_file_and_no_memory_until_it_is_written():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    cache = Function(
        lambda self, at: self.rows.index_copy_(0, at, self.rows[at] + 1)[at], rows=torch.zeros(2**14, 1024)
    )
    program = edgeling.export(cache, (torch.tensor([3]),))
    assert len(program.buffer) < 10_000
    before, model = resident(), edgeling.load(program.buffer, threads=1)
    for _ in range(2):
        assert [model(np.array([2**14 - 1])).mean() for _ in range(2)] == [1, 2]
        model.reset()
    assert resident() - before < 2**26 / 4


def test_large_bytes_are_used_in_place(bare, monkeypatch):
    monkeypatch.setattr("edgeling.runtime.model._LARGE_BYTES", 1)
    data, inputs = bare.read_bytes(), (np.array([random_tokens(9)]), np.array([0]))
    holders = sys.getrefcount(data)
    model = edgeling.load(data)
    assert sys.getrefcount(data) > holders
    assert (model(*inputs) == edgeling.load(bare)(*inputs)).all()
