"""NumPy's ufuncs, `math` and the built-in functions, on run-time operands."""

import itertools
import math

import numpy as np
import pytest
from devices import WITH_ONE_WAVE
from language.oracle import assert_same, define, differing, outcome, translated
from language.samples import edges, name_of

from dslc import CompileError, f16, f32, f64, i8, i32, i64, kernel, u8, u64

NOT_ON_NUMBERS = {"isnat", "matmul", "matvec", "vecdot", "vecmat"}
UFUNCS = sorted({f.__name__ for f in vars(np).values() if isinstance(f, np.ufunc)} - NOT_ON_NUMBERS)
# NumPy's loops for different processors disagree on which zero these give.
EITHER_ZERO = {"fmax", "fmin", "maximum", "minimum"}
# For other integers, the first raises, and NumPy leaves the second to the processor.
RESTRICTED = {"power": ["a", "positive"], "reciprocal": ["positive"]}
ROUNDED = {
    *("arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "cbrt", "cos", "cosh"),
    *("deg2rad", "degrees", "exp", "exp2", "expm1", "float_power", "hypot", "log", "log10", "log1p", "log2"),
    *("logaddexp", "logaddexp2", "power", "rad2deg", "radians", "sin", "sinh", "tan", "tanh"),
}


def steps_through_f16(name, results):
    return name in ("nextafter", "spacing") and results[0].dtype == f16


def numpy_results(name, operands):
    try:
        results = outcome(getattr(np, name), *operands)
    except TypeError:
        return None
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (np.bool_, np.bool_),
        (i8, i8),
        (u8, i32),
        (u64, u64),
        (i64, i8),
        (f16, f16),
        (f32, f32),
        pytest.param(f64, f64, marks=pytest.mark.needs_f64),
    ],
    ids=name_of,
)
@pytest.mark.parametrize("device", WITH_ONE_WAVE)
@pytest.mark.one_in(4)
def test_every_ufunc(device, left, right):
    a, b = map(np.array, zip(*itertools.product(edges(left), edges(right)), strict=True))
    columns = {"a": a, "b": b, "positive": b if b.dtype.kind == "f" else np.maximum(b, b.dtype.type(1))}
    expected, lines = {}, []  # the results by dtype, each with its ufunc's name
    for name in UFUNCS:
        reads = RESTRICTED.get(name, ["a", "b"][: getattr(np, name).nin])
        results = numpy_results(name, [columns[read] for read in reads])
        if results is None or steps_through_f16(name, results):
            call = define(f"def f(*operands): return np.{name}(*operands)")
            with pytest.raises(CompileError):
                translated(call, tuple(columns[read][0] for read in reads))
            continue
        if device.startswith("metal") and any(result.dtype == f64 for result in results) and left is not f64:
            continue
        writes = []
        for result in results:
            rows = expected.setdefault(result.dtype, [])
            writes.append(f"{result.dtype}_out[{len(rows)}, i]")
            rows.append((name, result))
        call = f"np.{name}({', '.join(f'{read}[i]' for read in reads)})"
        lines.append(f"    for i in parallel(len(a)): {', '.join(writes)} = {call}")
    outputs = {f"{dtype}_out": np.zeros((len(rows), len(a)), dtype) for dtype, rows in expected.items()}
    source = "\n".join([f"def f({', '.join(columns | outputs)}):", *lines])
    kernel(define(source)).on(device)(**columns, **outputs)

    wrong = []
    for output, rows in zip(outputs.values(), expected.values(), strict=True):
        for got, (name, want) in zip(output, rows, strict=True):
            bad = differing(got, want, 4 * (name in ROUNDED)) & ~((name in EITHER_ZERO) & (got == want))
            wrong += [
                f"{name}: {a[k]}, {b[k]} gives {got[k]}, not {want[k]}" for k in np.flatnonzero(bad)[:3]
            ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("name", UFUNCS)
def test_the_types_that_a_ufunc_gives(name):
    ufunc = getattr(np, name)
    function = define(f"def f(*operands): return np.{name}(*operands)")
    for kinds in itertools.product([bool, int, float, np.bool_, u8, i32, u64, f32, f64], repeat=ufunc.nin):
        operands = tuple(kind(1) for kind in kinds)
        expected = numpy_results(name, operands)
        if expected is None or steps_through_f16(name, expected):
            continue
        if name == "ldexp" and kinds[0] is int:
            continue  # NumPy gives an f16 for some exponents, and dslc an f64 for all
        results = translated(function, operands).results
        found = [result.type for result in (results if isinstance(results, tuple) else [results])]
        assert found == [_spelling(value.dtype) for value in expected], kinds


def _spelling(dtype):
    return "np.bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


REALS = [-1e300, -7.5, -1.0, -0.3, -0.0, 0.0, 5e-324, 1e-9, 0.5, 1.0, 2.5, 3.0, 170.25, 1e300]
REALS += [math.inf, -math.inf, math.nan]
OF_ONE = """acos acosh asin asinh atan atanh cbrt cos cosh degrees erf erfc exp exp2 expm1 fabs frexp gamma
    isfinite isinf isnan lgamma log log10 log1p log2 modf radians sin sinh sqrt tan tanh ulp"""
OF_TWO = "atan2 copysign fmod hypot isclose log nextafter pow remainder"


@pytest.mark.parametrize(("names", "arity"), [(OF_ONE, 1), (OF_TWO, 2)], ids=["of one", "of two"])
def test_math_on_python_floats(device, names, arity):
    calls = ", ".join(f"math.{name}(*x)" for name in names.split())
    compiled = kernel(define(f"def f(*x): return {calls}")).on(device)
    for operands in itertools.product(REALS, repeat=arity):
        for name, got in zip(names.split(), compiled(*operands), strict=True):
            expected = outcome(getattr(math, name), *operands)
            if isinstance(expected, Exception):
                assert not math.isfinite(got) or (name, arity) == ("log", 2), (name, operands)
            else:
                assert_same(got, expected, 8, f"math.{name}{operands}")


def test_math_of_f32_is_f32_unless_asked(device):
    def root(x):
        return math.sqrt(x)

    assert_same(kernel(root).on(device)(f32(2)), np.sqrt(f32(2)))
    assert_same(kernel(root, float=f64).on(device)(f32(2)), math.sqrt(2))


def test_rounding(agree):
    def roundings(x):
        to_integers = math.floor(x), math.ceil(x), math.trunc(x), round(x), int(x)
        return to_integers, round(x, 0), round(x, 1), round(x, 2), round(x, 11), np.round(x, 1)

    values = [-2.5, -0.5, -0.04, 0.0, 0.25, 0.35, 1.5, 2.675, 1.005, 1e15 + 0.5, 123456.789, 4e18]
    agree(roundings, *[(x,) for x in values])
    agree(
        lambda n: (round(n), round(n, 1), round(n, -1), round(n, -2)), *[(n,) for n in (-250, -15, 25, 149)]
    )


def test_bit_length(agree):
    agree(
        lambda n: (n.bit_length(), (n > 0).bit_length()),
        *[(n,) for n in (0, 1, 255, 256, -257, 2**63 - 1, -(2**63))],
    )


def test_functions_of_integers(agree):
    def pairs(a, b):
        return math.gcd(a, b), math.lcm(a, b), divmod(a, b or 1), min(a, b), max(a, b, 3), abs(a).bit_count()

    def counts(n, k):
        return math.comb(n, k), math.perm(min(n, 20), k), math.factorial(min(k, 20)), math.isqrt(n)

    agree(pairs, *itertools.product([-12, -1, 0, 7, 18], repeat=2))
    agree(counts, (0, 0), (5, 2), (5, 7), (66, 33), (2**63 - 1, 1), (-1, 1), (3, -1))
    agree(
        lambda a, b, m: pow(a, b, m), (3, 0, 1), (-3, 5, 7), (3, 5, -7), (2**62, 2**61, 2**63 - 25), (2, 2, 0)
    )
    agree(lambda x, n: math.ldexp(x, n), (1.5, 3), (1.5, -1074), (5e-324, 2000), (-1.0, -5000))


@pytest.mark.needs_f64
def test_functions_of_sequences(agree):
    def summary(x):
        return sum(x), sum(x, 2), min(x), max(x), any(x), all(x), math.prod(x), math.fsum(x), len(x)

    agree(summary, (np.array([1.0, 0.0, -2.5]),), (np.array([2.0]),), (np.zeros(0),))
    agree(lambda x: math.fsum(x), (np.array([1e100, 1.0, -1e100, 1e-3]),))
    agree(
        lambda a, b: (sum((a, b, 1)), max((a, b)), math.dist((a, b), (0, 0)), math.hypot(a, b, 12)),
        (3.0, 4.0),
    )


def test_where_and_clip(agree):
    def limits(x, low):
        return np.where(x > 2, x, 0) + 0, np.clip(x, low, 5), np.clip(x, None, 3), np.clip(x, -300, 300)

    agree(limits, *[(kind(x), 2) for kind in (u8, f32) for x in (1, 4, 9)])


def test_the_bits_of_a_number(agree):
    def bits(x):
        return x.view(np.uint32), (x.view(np.int32) + 1).view(f32), x.astype(f16), x.item(), x.dtype.itemsize

    agree(bits, (f32(-1.5),))


def test_a_half_power_is_a_square_root_only_where_numpy_makes_it_one(agree):
    def roots(x, half):
        of_numbers = x[0] ** 0.5, x[0] ** half, pow(x[0], 0.5)
        return *of_numbers, np.power(x[0], 0.5), (x**0.5)[0], np.power(x, 0.5)[0]

    agree(roots, *[(np.full(2, x, f32), 0.5) for x in (-math.inf, -0.0)])
