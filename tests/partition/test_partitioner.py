import random

import pytest
import torch
from harness import Function, assert_runs_like
from torch import nn
from torch.export import Dim

import edgeling
from edgeling.ir import DELEGATE, Builder, Graph, TensorType, Value, verify
from edgeling.ops import DType
from edgeling.partition import Partitioner, RejectedError, is_dynamic


def edge_of(module, inputs, dynamic=None):
    module = module if isinstance(module, nn.Module) else Function(module)
    return module, edgeling.to_edge(torch.export.export(module, inputs, dynamic_shapes=dynamic and (dynamic,)))


@pytest.fixture
def delegated(backend, plugin):
    def run(module, inputs, *further, dynamic=None, **options):
        module, edge = edge_of(module, inputs, dynamic)
        edge = edge.to_backend(Partitioner(backend, **options))
        assert_runs_like(edge, module, (inputs, *further))
        assert_runs_like(edgeling.load(edge.to_program().buffer, plugins=[plugin]), module, (inputs, *further))
        return edge.partitions[0]

    return run


def test_the_example_runs(example, plugin, capsys):
    example["main"](str(plugin))
    printed = capsys.readouterr().out
    assert "8 of 9 nodes delegated to pointwise in 2 regions" in printed and "match PyTorch" in printed


def test_a_path_around_an_unsupported_node_splits_the_region(delegated):
    report = delegated(lambda x: (y := x.sin()).tanh() + y, (torch.randn(5),))
    assert report.regions == (1, 1)
    assert [(node.name, node.reason) for node in report.left] == [("tanh", "the engine lacks it")]
    assert "aten.tanh.default: the engine lacks it (tanh)" in str(report)


def test_branches_that_do_not_meet_share_a_region(delegated):
    report = delegated(lambda x, y: (x.sin().relu(), y.tanh() * 2.0), (torch.randn(5), torch.randn(2, 3)))
    assert report.regions == (3,)


def test_an_operator_is_decomposed_only_if_all_its_parts_are_supported(delegated):
    function, x = lambda x: torch.addcmul(x, x, x, value=1).sinc(), torch.randn(4)
    assert [node.operator for node in delegated(function, (x,)).left] == ["aten.sinc.default"]
    with pytest.warns(UserWarning, match="nothing of 'forward' runs on pointwise"):
        assert len(delegated(function, (x,), decompose=False).left) == 2


def test_state_and_changed_inputs_stay_correct(delegated):
    def step(self, x):
        before = self.total * 2.0
        self.total.add_(x.sin())
        self.last.copy_(x * 3.0)
        x.mul_(self.total)
        return before + self.total.tanh(), self.last

    calls = [(torch.randn(3),) for _ in range(3)]
    assert len(delegated(Function(step, total=torch.ones(3), last=torch.zeros(3)), *calls).regions) == 2


def test_sizes_from_inputs_and_from_data(delegated):
    def function(x):
        return (x.sin()[x > 0] * 2.0).relu(), x * 2.0

    report = delegated(function, (torch.randn(6),), (torch.randn(9),), dynamic=({0: Dim("n", max=9)},))
    assert report.regions == (2, 2)


def test_the_branches_of_a_cond_are_partitioned(delegated):
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: x.sin() * 2.0, lambda x: x.tanh() + x, (x,))

    assert delegated(function, (torch.ones(3),), (-torch.ones(3),)).regions == (2, 1)


def chain(example):
    return nn.Sequential(example["Wave"](), nn.Sequential(example["Wave"]()), example["Wave"]()).eval()


@pytest.mark.parametrize(
    ("options", "regions"),
    [
        ({"skip_nodes": ["1"]}, (4, 4)),
        ({"skip_nodes": "relu_1"}, (7, 4)),
        ({"skip_operators": ["relu"]}, (3, 3, 3)),
        ({"skip_operators": ["aten::relu"]}, (3, 3, 3)),
        ({"skip_operators": [torch.ops.aten.relu.default]}, (3, 3, 3)),
    ],
)
def test_skipped_nodes_stay_on_the_cpu(delegated, example, options, regions):
    report = delegated(chain(example), (torch.randn(4),), **options)
    assert report.regions == regions and all("skipped" in node.reason for node in report.left)


def test_a_misspelt_skip_is_refused(backend, example):
    _, edge = edge_of(chain(example), (torch.randn(4),))
    with pytest.raises(edgeling.ExportError, match=r"no node or module 'relu1'.*relu_1"):
        edge.to_backend(Partitioner(backend, skip_nodes=["relu1"]))
    with pytest.raises(edgeling.ExportError, match=r"no operator 'aten.rleu'.*aten.relu"):
        edge.to_backend(Partitioner(backend, skip_operators=["aten.rleu"]))
    with pytest.warns(UserWarning, match="does not use softmax"):
        edge.to_backend(Partitioner(backend, skip_operators=["softmax"]))


class Anything:
    name = "anything"

    def obstacle(self, node, usage):
        return "its shape is dynamic" if is_dynamic(node) else None

    def compile(self, graph, compile_specs):
        verify(graph)
        return b""


def test_a_static_backend_leaves_dynamic_nodes():
    _, edge = edge_of(lambda x: x.sum(0).sin(), (torch.randn(3, 2),), ({0: Dim("n", max=4)},))
    (report,) = edge.to_backend(Partitioner(Anything())).partitions
    assert report.regions == (1,) and [node.reason for node in report.left] == ["its shape is dynamic"]


def test_quantized_tensors_cross_a_boundary_as_integers():
    from edgeling.quantize.pipeline import quantize_programs

    def function(self, x):
        return self.last(self.middle(y := self.first(x))) + y

    module = Function(function, **{name: nn.Conv2d(4, 4, 1) for name in ("first", "middle", "last")})
    inputs = (torch.randn(1, 4, 3, 3),)
    quantized, _ = quantize_programs({"forward": torch.export.export(module, inputs)}, "int8", [inputs])["forward"]
    whole = edgeling.to_edge(quantized)
    split = whole.to_backend(Partitioner(Anything(), skip_nodes=["middle"]))
    first, second = (node for node in split.graph.nodes if node.operator is DELEGATE)
    assert {value.dtype for value in (*first.outputs, *second.inputs)} <= {DType.int8, DType.uint8}
    assert torch.equal(split(*inputs), whole(*inputs))


def random_graph(seed, length):
    choose, builder, type_ = random.Random(seed), Builder(), TensorType(DType.float32, (4,))
    values = [Value(type_, "x"), Value(type_, "y")]
    for _ in range(length):
        first, second = (choose.choice(values[-choose.choice((2, 8, 64)) :]) for _ in range(2))
        name = choose.choice(["add.Tensor", "sin.default", "sin.default", "maximum.default", "tanh.default"])
        operands = (first, second) if name in ("add.Tensor", "maximum.default") else (first,)
        values.append(builder.call(f"aten.{name}", type_, *operands))
    return Graph(values[:2], builder.nodes, tuple(choose.sample(values[2:], 3)) + tuple(values[-2:]))


@pytest.mark.parametrize("seed", range(5))
def test_random_graphs_have_no_cycle_and_no_regions_that_could_merge(backend, plugin, seed):
    inputs = torch.randn(4), torch.randn(4)
    _, template = edge_of(lambda x, y: (x + y,) * 5, inputs)
    for trial in range(40):
        edge = template.transform([lambda _, trial=trial: random_graph(seed * 40 + trial, 60)])
        split = edge.to_backend(Partitioner(backend, decompose=False))
        verify(split.graph)  # every value is defined before its use, so there is no cycle
        behind, calls = {}, []
        for node in split.graph.nodes:
            producers = [value.producer for value in node.inputs if value.producer]
            if node.operator is DELEGATE:
                through_cpu = set().union(*(behind[each] for each in producers if each.operator is not DELEGATE))
                assert not calls or calls[-1] in through_cpu
                calls.append(node)
            behind[node] = {node}.union(*(behind[each] for each in producers))
        assert not any(backend.obstacle(node, None) is None for node in split.graph.nodes)
        loaded = edgeling.load(split.to_program().buffer, plugins=[plugin], threads=1)
        torch.testing.assert_close(loaded(*inputs), edge(*inputs), atol=1e-4, rtol=1e-4)


def test_each_node_is_asked_about_a_fixed_number_of_times():
    class Counting(Anything):
        asked = 0

        def obstacle(self, node, usage):
            self.asked += 1
            return "no" if node.operator.name == "aten.tanh.default" else None

    backend = Counting()
    _, (report,) = Partitioner(backend, decompose=False).partition({"forward": random_graph(0, 5000)})
    assert len(report.regions) > 50 and backend.asked <= 5000


def test_a_node_that_is_rejected_when_compiled_moves_to_the_cpu(delegated, backend, monkeypatch):
    def compile_without_relu(graph, specs, compile=backend.compile):
        if rejected := {node: "no kernel" for node in graph.nodes if "relu" in node.operator.name}:
            raise RejectedError(rejected)
        return compile(graph, specs)

    monkeypatch.setattr(backend, "compile", compile_without_relu)
    report = delegated(lambda x: x.sin().relu().sin(), (torch.randn(5),))
    assert report.regions == (1, 1) and [(node.name, node.reason) for node in report.left] == [("relu", "no kernel")]
    with pytest.raises(edgeling.ExportError, match="no kernel"):
        delegated(torch.relu, (torch.randn(5),), whole=True)
