"""OpInfo samples are tiny. These cross the kernels' tiles, buffers and thread boundaries."""

import torch
from ops.functions import agree, compiled
from torch.nn import functional


def test_reductions_over_inner_outer_and_separated_dimensions():
    def reduce(x):
        over = [(x.sum(d), x.amax(d), x.var(d), (x > 3).any(d)) for d in (0, 1, 2, (0, 2), (0, 1, 2))]
        return over, [(x.min(d), x.cumsum(d), x.softmax(d), x.log_softmax(d)) for d in range(3)]

    agree(reduce, torch.randn(19, 23, 301, dtype=torch.float64), threads=3)


def test_long_float32_sums_do_not_drift():
    x = torch.rand(1 << 20, 2) + 1000

    def reduce(x):
        return x.sum(), x.mean(0), x.var(0)

    torch.testing.assert_close(compiled(reduce, x)(x), [part.float() for part in reduce(x.double())], rtol=2e-7, atol=0)


def test_movement_and_indexing():
    def move(x, i):
        padded = [functional.pad(x, (3, -2, 1, 4), mode) for mode in ("constant", "reflect", "replicate")]
        taken = x[i], x[:, i], x[i, :, i], x[:, i[:, None], i], x.index_select(2, i)
        return padded, taken, x.permute(2, 0, 1), x.flip(0, 2), x.roll((2, -5), (1, 2)), torch.cat((x, x[:, :3]), 1)

    agree(move, torch.randn(21, 50, 131), torch.randperm(21), exactly=True, threads=3)


def test_sorting_is_stable_and_puts_nan_last(target):
    x = torch.randint(-20, 20, (9, 1500)).float()
    x[x == 7], x[x == 8] = torch.nan, -0.0

    def order(x):
        return [x.sort(dim=dim, descending=down, stable=True) for dim in (0, 1) for down in (False, True)]

    agree(order, x, exactly=True, threads=3, target=target)


def test_topk_of_rising_falling_and_shuffled_rows():
    x = torch.stack((torch.arange(5000), -torch.arange(5000), torch.randperm(5000))).float()
    agree(lambda x: [x.topk(k, largest=top) for k in (1, 40, 3000) for top in (True, False)], x, exactly=True)


def test_resizing_and_sampling():
    def resample(x, grid):
        resized = [
            functional.interpolate(x, scale_factor=factor, mode=mode, antialias=smooth)
            for factor in (0.37, 1.005, 2.005)
            for mode, smooth in (("nearest", False), *((m, s) for m in ("bilinear", "bicubic") for s in (False, True)))
        ]
        modes = [
            (mode, edge) for mode in ("bilinear", "nearest", "bicubic") for edge in ("zeros", "border", "reflection")
        ]
        return resized, [functional.grid_sample(x, grid, mode, edge, False) for mode, edge in modes]

    agree(resample, torch.randn(2, 3, 70, 90).double(), torch.randn(2, 31, 45, 2).double(), threads=3)


def test_bytes_are_resized_with_pytorchs_rounding():
    def resize(x):
        options = [(mode, smooth) for mode in ("bilinear", "bicubic") for smooth in (False, True)]
        return [functional.interpolate(x, (33, 150), mode=mode, antialias=smooth) for mode, smooth in options]

    agree(resize, torch.randint(256, (1, 3, 70, 90), dtype=torch.uint8))


def test_sizes_that_depend_on_data():
    def select(x):
        return x.nonzero(), x[x > 0], x.masked_select(x < 0), x.index_put((x > 0,), torch.tensor(5.0))

    model = compiled(select, torch.randn(30, 40))
    for x in (torch.randn(30, 40).round(), torch.zeros(30, 40), torch.ones(30, 40)):
        torch.testing.assert_close(model(x), select(x), rtol=0, atol=0)


def test_bicubic_bytes_are_exact_at_the_borders():
    def resize(x):
        return [functional.interpolate(x, size, mode="bicubic") for size in ((3, 3), (7, 9))]

    agree(resize, torch.randint(256, (40, 3, 4, 4), dtype=torch.uint8))
