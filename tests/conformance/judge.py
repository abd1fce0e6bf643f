"""Whether a result is right.

Integers and bools must equal eager PyTorch's. A float must be within torch.testing's default tolerance of it. Sums in
another order cannot always be, so failing that, a float is held to the same call in float64: it may be off by twice
what eager PyTorch is, plus the default tolerance at the scale of the largest element.
"""

import torch
from torch.testing._comparison import default_tolerances

# These may name any of several equal elements, unless asked to be stable. With the position of their `dim`.
_ANY_OF_EQUALS = {"topk": 2, "kthvalue": 2, "median": 1, "nanmedian": 1, "mode": 1, "sort": 1, "argsort": 1}


def _widen(tensor):
    if not isinstance(tensor, torch.Tensor) or not (tensor.is_floating_point() or tensor.is_complex()):
        return tensor
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def _float_errors(got, want, compute_precise):
    rtol, atol = default_tolerances(want.dtype)
    got, want = _widen(got), _widen(want)
    wrong = ~torch.isclose(got, want, rtol, atol, equal_nan=True)
    if not wrong.any():
        return wrong
    precise = _widen(compute_precise())
    if precise is None or precise.shape != want.shape:
        return wrong
    finite = want.isfinite() & precise.isfinite()
    if finite.any():
        atol += 2 * float((want - precise)[finite].abs().max()) + rtol * float(precise[finite].abs().max())
    return wrong & ~torch.isclose(got, precise, 0, atol, equal_nan=True)


def _names_equal_elements(sample, got, want):
    position = _ANY_OF_EQUALS.get(sample.info.name)
    args, kwargs = sample.arguments(sample.tensors)
    if position is None or kwargs.get("stable"):
        return False
    source, dim = args[0], args[position] if len(args) > position else kwargs.get("dim", -1)
    if got.dim() < source.dim():
        got, want = got.unsqueeze(dim), want.unsqueeze(dim)
    distinct = bool(got.sort(dim).values.diff(dim=dim).all())
    return distinct and torch.allclose(source.gather(dim, got), source.gather(dim, want), 0, 0, equal_nan=True)


def fault(sample, results, expected):
    """What is wrong with a sample's results, or None."""

    def precise(position):
        try:
            return sample.call([_widen(tensor) for tensor in sample.copies()])[position]
        except RuntimeError:
            return None

    if len(results) != len(expected):
        return f"{len(results)} results, not {len(expected)}"
    for position, (got, want) in enumerate(zip(results, expected, strict=True)):
        if want is None and got is None:
            continue
        got, want = torch.as_tensor(got), torch.as_tensor(want)
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"result {position} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
        if want.is_floating_point() or want.is_complex():
            wrong = _float_errors(got, want, lambda position=position: precise(position))
        else:
            wrong = got != want
        if not wrong.any():
            continue
        if position == len(results) - 1 and got.dtype == torch.int64 and _names_equal_elements(sample, got, want):
            continue
        first = f"first {got[wrong][0].item()}, not {want[wrong][0].item()}"
        return f"result {position} is wrong in {int(wrong.sum())} of {wrong.numel()} places: {first}"
    return None
