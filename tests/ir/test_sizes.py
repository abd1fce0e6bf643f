import itertools
import operator
import random

from edgeling.ir import Symbol, Symbolic, bounds
from edgeling.ir.sizes import apply, substitute

A, B = Symbol("a", 1, 9, 4), Symbol("b", 0, 6, 3)
a, b = Symbolic.of(A), Symbolic.of(B)


def test_equal_sizes_have_one_form():
    assert (a + 1) * b - b == b * a
    assert (a - 1) // 2 + 1 == (a + 1) // 2
    assert a // 2 // 3 == a // 6
    assert (a * b * 8) // (a * 2) == b * 4
    assert (a * 4) % 2 == 0
    assert apply("min", a, 100) == a
    assert apply("lt", b, 7) is True


def random_expression(generator, depth):
    number, divisor = generator.randint(-5, 9), generator.choice([2, 3, 4, -2])
    if not depth:
        return generator.choice([lambda a, b: a, lambda a, b: b, lambda a, b: number])
    left, right = (random_expression(generator, generator.randrange(depth)) for _ in range(2))
    name = generator.choice(["add", "sub", "mul", "floordiv", "floordiv", "mod", "min", "max"])
    if name in ("floordiv", "mod"):
        right = generator.choice([lambda a, b: a, lambda a, b: 2 * a, lambda a, b: divisor])
    function = getattr(operator, name, None) or (lambda x, y: apply(name, x, y))
    return lambda a, b: function(left(a, b), right(a, b))


def test_simplification_and_bounds_agree_with_integers():
    generator = random.Random(0)
    wide = Symbol("a", 1, 10**6, 4)  # too many values to try, so its bounds come from intervals
    for _ in range(300):
        expression, first = random_expression(generator, 4), generator.choice([A, wide])
        symbolic = expression(Symbolic.of(first), b)
        low, high = bounds(symbolic)
        for x, y in itertools.product((1, 2, 5, 6, first.max), range(7)):
            assert low <= substitute(symbolic, {first: x, B: y}) == expression(x, y) <= high, symbolic
