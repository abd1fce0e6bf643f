import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from harness import Function, assert_matches
from torch import nn
from torch.export import Dim

import edgeling


@pytest.fixture(scope="module")
def network():
    module = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 8, 3)).eval().requires_grad_(False)
    shapes = ({0: Dim("batch", min=1, max=4)},)
    return module, edgeling.export(module, torch.randn(2, 3, 24, 24), dynamic_shapes=shapes)


def test_descriptions(network):
    model = edgeling.load(network[1].buffer, threads=2)
    (given,), (result,) = model.method().inputs, model.method().outputs
    assert given == edgeling.runtime.Port("input", "tensor", "float32", (4, 3, 24, 24), dynamic=True, mutated=False)
    assert (result.shape, model.threads, model.target) == ((4, 8, 20, 20), 2, "cpu")
    assert 4 * 16 * 22 * 22 * 4 <= model.memory.arena_bytes <= model.memory.allocated_bytes


def test_instructions_are_timed_only_within_the_block(network):
    method, x = edgeling.load(network[1].buffer).method(), torch.randn(1, 3, 24, 24)
    with method.time_instructions() as nanoseconds:
        method(x)
    total = nanoseconds.sum()
    method(x)
    assert len(nanoseconds) == method.instruction_count and 0 < total == nanoseconds.sum()


@pytest.mark.parametrize("models", [1, 2])
def test_calls_from_several_threads(network, models):
    module, program = network
    loaded = [edgeling.load(program.buffer, threads=2) for _ in range(models)]
    inputs = [torch.randn(1 + index % 4, 3, 24, 24) for index in range(60)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda index: loaded[index % models](inputs[index]), range(len(inputs))))
    assert_matches(results, list(map(module, inputs)))


def test_no_update_of_state_is_lost_between_threads():
    counter = Function(lambda m, x: m.count.add_(x) * 1, count=torch.zeros(1))
    model = edgeling.load(edgeling.export(counter, torch.ones(1)).buffer)
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda _: model(np.ones(1, np.float32)).item(), range(400))
    assert sorted(counts) == list(range(1, 401))


def test_closing_while_another_thread_calls(network):
    model, running = edgeling.load(network[1].buffer), threading.Event()

    def call_forever():
        while True:
            model(torch.ones(4, 3, 24, 24))
            running.set()

    with ThreadPoolExecutor(1) as pool:
        calls = pool.submit(call_forever)
        assert running.wait(30)
        model.close()
    for use in (calls.result, model.reset, lambda: model.memory):
        with pytest.raises(edgeling.ProgramError, match="closed"):
            use()
    model.close()


def test_a_method_outlives_its_model_and_the_bytes(network):
    module, program = network
    data, x = bytearray(program.buffer), torch.randn(1, 3, 24, 24)
    method = edgeling.load(data, low_memory=True).method()
    data[:] = bytes(len(data))
    assert_matches(method(x), module(x))


def test_options_are_checked(network):
    with pytest.raises(edgeling.ProgramError, match="limit"):
        edgeling.load(network[1].buffer, memory_limit=1000)
    for options in ({"threads": 0}, {"threads": 2**32 + 1}, {"threads": 1.5}, {"memory_limit": -1}):
        with pytest.raises(edgeling.InputError, match=next(iter(options))):
            edgeling.load(network[1].buffer, **options)
    with pytest.raises(edgeling.ProgramError, match=r"program\.buffer"):
        edgeling.load(network[1])


def test_running_needs_numpy_alone(network, tmp_path):
    network[1].save(path := tmp_path / "модель 1.pte")
    script = (
        "import sys; sys.modules.update(dict.fromkeys(('torch', 'flatbuffers', 'xxhash', 'sympy')))\n"
        "import numpy, edgeling\n"
        "print(edgeling.load(sys.argv[1])(numpy.ones((3, 3, 24, 24), 'float32')).shape)"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True)
    assert done.stdout == "(3, 8, 20, 20)\n"
