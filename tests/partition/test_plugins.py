import ctypes
from pathlib import Path

import pytest
import torch
from harness import Function
from torch.export import Dim

import edgeling
from edgeling.format import read_program
from edgeling.partition import Blob, CompileSpec, Partitioner


class Probe:
    name = "probe"

    def __init__(self, *blobs):
        self.blobs = iter(blobs)

    def obstacle(self, node, usage):
        return None if node.operator.name == "aten.sin.default" else "no"

    def compile(self, graph, compile_specs):
        return Blob(next(self.blobs), [graph.inputs[0].shape[0] * 2 + 1])


def export(backend, specs=(), **options):
    module, shapes = Function(lambda x: x.sin().tanh().sin()), (({0: Dim("n", max=9)},),)
    edge = edgeling.to_edge(torch.export.export(module, (torch.ones(3),), dynamic_shapes=shapes))
    return edge.to_backend(Partitioner(backend, specs, **options)).to_program().buffer


@pytest.fixture(scope="module")
def probe(build_plugin):
    return build_plugin(Path(__file__).with_name("probe.c"))


def live(probe):
    return ctypes.c_int.in_dll(ctypes.CDLL(probe), "live").value


@pytest.mark.parametrize("inline", [False, True])
def test_a_delegate_gets_its_blob_specs_options_and_scalars_and_is_released(probe, inline):
    data = export(Probe(b"one", b"two"), [CompileSpec("mode", b"\0\1\2")], inline=inline)
    file = read_program(data)
    delegates = file.program.plans[0].delegates
    assert [(bytes(file.blob(each)), each.data.in_segment) for each in delegates] == [
        (b"one", not inline),
        (b"two", not inline),
    ]
    with edgeling.load(data, plugins=[probe], delegate_options={"probe.speed": "high"}) as model:
        assert (ctypes.c_char * 512).in_dll(ctypes.CDLL(probe), "seen").value == b"two@0 mode:3 probe.speed=high"
        assert live(probe) == 2
        with pytest.raises(edgeling.InputError, match=r"probe \(instruction.*3 arguments, scalar 11"):
            model(torch.ones(5))
    assert live(probe) == 0


@pytest.mark.parametrize("inline", [False, True])
def test_executorch_reads_the_delegates(inline):
    from executorch.exir._serialize._program import deserialize_pte_binary

    program = deserialize_pte_binary(export(Probe(b"one", b"two"), {"mode": b"1"}, inline=inline)).program
    delegates = program.execution_plan[0].delegates
    assert [program.backend_delegate_data[each.processed.index].data for each in delegates] == [b"one", b"two"]
    assert [(spec.key, spec.value) for spec in delegates[0].compile_specs] == [("mode", b"1")]


def test_a_delegate_that_fails_to_start_leaves_no_other_running(probe):
    with pytest.raises(edgeling.ProgramError, match="the delegate 'probe' cannot start: as it was asked"):
        edgeling.load(export(Probe(b"one", b"fail")), plugins=[probe])
    assert live(probe) == 0


def test_a_missing_plugin_is_an_error_at_load(plugin):
    with pytest.raises(edgeling.ProgramError, match=r"needs the delegate 'probe'.*Install that backend"):
        edgeling.load(export(Probe(b"", b"")), plugins=[plugin])


def test_an_installed_backend_is_found_by_its_entry_point(probe, tmp_path, monkeypatch):
    (tmp_path / "vendor_probe.py").write_text(f"def plugin():\n    return {str(probe)!r}\n")
    (info := tmp_path / "vendor_probe-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: vendor-probe\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[edgeling.delegates]\nprobe = vendor_probe:plugin\n")
    monkeypatch.syspath_prepend(tmp_path)
    with edgeling.load(export(Probe(b"same", b"same"))):
        assert live(probe) == 1


def test_what_is_not_a_backend_a_spec_or_a_blob_is_refused():
    class Wrong(Probe):
        def compile(self, graph, compile_specs):
            return "text"

    for arguments, message in (((Probe,), "not a backend"), ((Probe(), {"a": 1}), "bytes"), ((Wrong(),), "a str")):
        with pytest.raises(edgeling.ExportError, match=message):
            export(*arguments)
