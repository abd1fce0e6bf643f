"""One file gives the right answer on every instruction set, and for integers the same bits."""

import platform

import pytest
import torch
from kernel_zoo import zoo

import edgeling

KINDS = ("floats", "integers", "extremes")
X86 = ("generic", "avx2", "avx2_vnni", "avx512", "avx512_vnni")
SETS = X86 if platform.machine() == "x86_64" else ("generic", "neon", "neon_dot")


def check(kind, outputs):
    programs = zoo(kind)
    programs.check(outputs)
    if programs.step is not None:
        usual = edgeling.load(programs.buffer, threads=1)(*programs.inputs)
        assert all(torch.equal(torch.as_tensor(a), b) for a, b in zip(outputs, usual, strict=True))


@pytest.mark.parametrize("kind", KINDS)
def test_each_set_that_this_cpu_has(kind, monkeypatch):
    used = set()
    for cap, threads in ((cap, threads) for cap in SETS for threads in (1, 3)):
        with monkeypatch.context() as patch:
            patch.setenv("EDGELING_MAX_ISA", cap)
            model = edgeling.load(zoo(kind).buffer, threads=threads)
        assert SETS.index(model.instruction_set) <= SETS.index(cap)
        used.add(model.instruction_set)
        check(kind, model(*zoo(kind).inputs))
    assert {"generic", edgeling.load(zoo(kind).buffer).instruction_set} <= used


def test_an_unknown_cap_is_refused_with_the_known_ones(monkeypatch):
    monkeypatch.setenv("EDGELING_MAX_ISA", "avx3")
    with pytest.raises(edgeling.EdgelingError, match=r"EDGELING_MAX_ISA is 'avx3'.*generic"):
        edgeling.load(zoo("extremes").buffer)
