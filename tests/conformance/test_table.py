import pytest
import torch
from ops.functions import agree

from conformance import table

aten = torch.ops.aten
# A call of each Core ATen overload that has no kernel, on a tensor of shape [2, 4, 6].
CALLS = {
    "_embedding_bag.default": lambda x: aten._embedding_bag(x[0], torch.tensor([3, 0, 1]), torch.tensor([0, 2]))[0],
    "adaptive_avg_pool1d.default": lambda x: aten.adaptive_avg_pool1d(x, [4]),
    "atan2.out": lambda x: torch.atan2(x, x + 1, out=torch.empty_like(x)),
    "avg_pool1d.default": lambda x: aten.avg_pool1d(x, [2]),
    "col2im.default": lambda x: aten.col2im(x, [3, 4], [2, 2], [1, 1], [0, 0], [1, 1]),
    "empty_strided.default": lambda x: torch.empty_strided((4, 6), (1, 4)).copy_(x[0]),
    "randperm.default": lambda x: torch.randperm(6).sort().values + x,
    "resize_.default": lambda x: (x + 1).resize_(5, 3),
    "sym_is_contiguous.default": lambda x: x + aten.sym_is_contiguous(x),
    "sym_storage_offset.default": lambda x: x + aten.sym_storage_offset(x[1]),
    "sym_stride.int": lambda x: x + aten.sym_stride(x, 0),
}


def test_the_page_is_current():
    assert table.PAGE.read_text() == table.page(), "Run `make operator-table`."


@pytest.mark.parametrize("name", table.rewritten())
def test_a_core_operator_without_a_kernel_runs(name):
    agree(CALLS[name], torch.randn(2, 4, 6))
