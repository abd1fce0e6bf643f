"""Export time and memory by the size of the graph. Each size runs in a process of its own."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import torch

import edgeling
from benchmarks.method import command_line, publish, sqnr, table

WIDTH = 16


class Block(torch.nn.Module):
    NODES = 5

    def __init__(self) -> None:
        super().__init__()
        self.norm, self.layer = torch.nn.LayerNorm(WIDTH), torch.nn.Linear(WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + torch.nn.functional.silu(self.layer(self.norm(x))) * 0.1


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(nodes: int, target: str) -> dict[str, float]:
    torch.manual_seed(0)
    x = torch.randn(4, WIDTH)
    edgeling.export(Block().eval(), (x,), target)  # keeps imports out of the figures
    module = torch.nn.Sequential(*(Block() for _ in range(nodes // Block.NODES))).eval()
    memory, start = peak_megabytes(), time.process_time()
    exported = torch.export.export(module, (x,))
    captured = time.process_time()
    edge = edgeling.to_edge(exported)
    imported = time.process_time()
    program = edge.to_program(target)
    end, memory = time.process_time(), peak_megabytes() - memory
    with torch.no_grad():
        if sqnr(module(x).numpy(), edgeling.load(program.buffer)(x.numpy())) < 70:
            raise RuntimeError("the program does not match PyTorch")
    seconds = {"torch.export": captured - start, "to_edge": imported - captured, "to_program": end - imported}
    return {**seconds, "total": end - start, "MB": memory}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 10000], help="sizes of the graph")
    parser.add_argument("--target", default="cpu", choices=edgeling.targets.NAMES)
    options = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        results = {nodes: pool.submit(measure, nodes, options.target).result() for nodes in options.nodes}
    first, last = results[options.nodes[0]], results[options.nodes[-1]]
    rows = [[f"{nodes:,}", *(f"{value:.2f}" for value in result.values())] for nodes, result in results.items()]
    rows.append(["Ratio", *(f"{last[key] / first[key]:.1f}" if first[key] else "" for key in first)])
    header = ["Nodes", *(key if key == "MB" else f"{key}, CPU s" for key in first)]
    publish(options.output, "export_scaling", results, table(header, rows))


if __name__ == "__main__":
    main()
