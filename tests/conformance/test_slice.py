"""One seeded sample of every claimed operator in float32, and one in another of its dtypes."""

import random

import pytest

from conformance import catalog
from conformance.trial import run_samples

PARTS = 6


def chosen_samples(name):
    dtypes = catalog.dtypes_of(name)
    chosen = dtypes[:1] + random.Random(name).sample(dtypes[1:], len(dtypes) > 1)
    return [sample for dtype in chosen for sample in catalog.samples(name, dtype, limit=1)]


@pytest.mark.parametrize("part", range(PARTS))
def test_samples_match_eager_pytorch(part):
    names = [name for name in catalog.names()[part::PARTS] if name not in catalog.PARTLY_REFUSED]
    samples = [sample for name in names for sample in chosen_samples(name)]
    outcome = run_samples(samples, "cpu")
    assert (outcome.failures, outcome.refused) == ([], {})
    assert outcome.passed >= len(names)
