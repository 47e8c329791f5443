"""Each operator on each pair of types, with run-time operands, against Python and the listed differences."""

import itertools
import math
import operator

import numpy as np
import pytest
from devices import WITH_ONE_WAVE
from hypothesis import given, settings
from hypothesis import strategies as st
from language.oracle import assert_same, attempt, define, outcome, quietly, translated
from language.samples import ML_FLOATS, PYTHONS, TYPES, edges, is_float, name_of, numbers

from dslc import CompileError, f32, f64, i64, kernel, parallel
from dslc.ir.types import BY_NUMPY_NAME

BINARY = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
STORED = [kind for kind in TYPES if kind not in PYTHONS]


def python(symbol, a, b):
    """What the manual says that `a symbol b` gives: a number, or an exception."""
    kinds = type(a), type(b)
    if any(kind in ML_FLOATS for kind in kinds):
        return _with_ml_floats(symbol, a, b)
    if all(kind in PYTHONS for kind in kinds):
        return _with_python_numbers(symbol, a, b)
    if symbol in ("//", "%") and not is_float(type(b)) and b == 0:
        return ZeroDivisionError()
    return attempt(BINARY[symbol], a, b)


def _with_python_numbers(symbol, a, b):
    are_integers = float not in (type(a), type(b))
    if are_integers and symbol == "**":
        return _wrapped(pow(a, b, 2**64)) if b >= 0 else ValueError()
    if are_integers and symbol == "/":
        a, b = float(a), float(b)
    result = attempt(BINARY[symbol], a, min(b, 64) if symbol == "<<" else b)
    if symbol in ("/", "**") and not isinstance(result, float):
        return float(attempt({"/": np.divide, "**": np.power}[symbol], f64(a), f64(b)))
    return _wrapped(result) if type(result) is int else result


def _wrapped(integer):
    return (integer + 2**63) % 2**64 - 2**63


def _with_ml_floats(symbol, a, b):
    """ml_dtypes' own rules for Python's numbers change between its releases, so only its types are used."""
    if symbol in ("<<", ">>", "&", "|", "^"):
        raise TypeError
    sized = [np.zeros(1, type(number)) for number in (a, b) if type(number) not in PYTHONS]
    common = (sized[0] + sized[-1]).dtype.type
    if symbol in ("//", "%") and not is_float(type(b)) and b == 0:
        return ZeroDivisionError()
    held = f64 if common is f64 else f32
    x, y = (attempt(held, attempt(common, n) if type(n) in PYTHONS else n) for n in (a, b))
    result = attempt(BINARY[symbol], x, y)
    return result if symbol in COMPARISONS else attempt(common, result)


@quietly()
def result_kind(symbol, left, right):
    try:
        return type(python(symbol, left(1), right(1)))
    except TypeError:
        return None


def spelling(kind):
    if kind in PYTHONS:
        return kind.__name__
    return "np.bool" if kind is np.bool_ else BY_NUMPY_NAME[np.dtype(kind).name].name


@pytest.mark.parametrize("symbol", BINARY)
def test_result_types_and_refusals(symbol):
    function = define(f"def f(a, b): return a {symbol} b")
    for left, right in itertools.product(TYPES, repeat=2):
        kind = result_kind(symbol, left, right)
        if kind is None:
            with pytest.raises(CompileError):
                translated(function, left(1), right(1))
        else:
            assert translated(function, left(1), right(1)).results.type == spelling(kind), (left, right)


class Table:
    """One kernel for all that can be done with a left operand, since the C++ compiler is the cost."""

    def __init__(self, left):
        self.cases = [(s, right) for right in TYPES for s in BINARY if result_kind(s, left, right)]
        self.outputs = {np.dtype(kind): np.zeros(1, kind) for kind in STORED}
        self.kinds = [result_kind(symbol, left, right) for symbol, right in self.cases]
        rights = ", ".join(f"b_{name_of(kind)}" for kind in TYPES)
        lines = [f"def f(case, a, {rights}, {', '.join(f'out_{dtype}' for dtype in self.outputs)}):"]
        for number, ((symbol, right), kind) in enumerate(zip(self.cases, self.kinds, strict=True)):
            lines.append(f"    if case == {number}: out_{np.dtype(kind)}[0] = a {symbol} b_{name_of(right)}")
        self.kernel = kernel(define("\n".join(lines)), exact=True)
        self.ones = {kind: kind(1) for kind in TYPES}
        self.by_right = {right: [] for right in TYPES}
        for number, ((symbol, right), kind) in enumerate(zip(self.cases, self.kinds, strict=True)):
            self.by_right[right].append((number, symbol, kind))

    @quietly()
    def check(self, a, b):
        rights = (self.ones | {type(b): b}).values()
        for number, symbol, kind in self.by_right[type(b)]:
            error = attempt(self.kernel, number, a, *rights, *self.outputs.values())
            stored = self.outputs[np.dtype(kind)][0]
            got, expected = error or (stored.item() if kind in PYTHONS else stored), python(symbol, a, b)
            if not (type(got) is type(expected) and got == expected != 0):  # the usual case, quickly
                assert_same(got, expected, 4 if symbol == "**" else 0, f"{a!r} {symbol} {b!r}")


@pytest.mark.parametrize("left", TYPES, ids=name_of)
@pytest.mark.one_in(5)
def test_values(left):
    table = Table(left)
    for right in TYPES:
        for a, b in itertools.product(edges(left), edges(right)):
            table.check(a, b)

    @settings(max_examples=15)
    @given(numbers(left), st.tuples(*map(numbers, TYPES)))
    def on_any_operands(a, rights):
        for b in rights:
            table.check(a, b)

    on_any_operands()


@pytest.mark.parametrize("kind", TYPES, ids=name_of)
@pytest.mark.parametrize("device", ["cpu", "cuda-sim"])  # the host computes these, for every GPU alike
def test_unary_operators(device, kind):
    allowed = []
    for text in ("-a", "+a", "~a", "abs(a)", "not a", "bool(a)", "float(a)"):
        function = define(f"def f(a): return {text}")
        try:
            function((f32 if kind in ML_FLOATS else kind)(1))
            allowed.append(text)
        except TypeError:
            with pytest.raises(CompileError):
                translated(function, kind(1))
    function = define(f"def f(a): return {', '.join(allowed)}")
    compiled = kernel(function).on(device)

    @given(numbers(kind))
    def on_any_operand(a):
        expected = tuple(_wrapped(item) if type(item) is int else item for item in outcome(function, a))
        assert_same(compiled(a), expected, where=f"{allowed} of {a!r}")

    on_any_operand()


def converted(value, kind):
    """A cast as the manual defines it: floats saturate, NaN gives zero, and integers wrap."""
    if is_float(kind) or kind is np.bool_:
        exact = f32(value) if type(value) in ML_FLOATS else np.asarray(value)[()]
        return outcome(exact.astype, kind)
    low, high = int(np.iinfo(kind).min), int(np.iinfo(kind).max)
    if is_float(type(value)):
        return kind(0 if math.isnan(value) else int(min(max(float(value), low), high)))
    if type(value) is int and not low <= value <= high:
        return OverflowError()
    return kind((int(value) - low) % (high - low + 1) + low)


@pytest.mark.parametrize("kind", PYTHONS, ids=name_of)
def test_casts_of_pythons_numbers(kind):
    outputs = [np.zeros(1, target) for target in STORED]
    lines = [f"    if case == {n}: out[{n}][0] = STORED[{n}](a)" for n in range(len(STORED))]
    compiled = kernel(define("\n".join(["def f(case, a, out):", *lines]), STORED=STORED))

    @given(numbers(kind))
    def on_any_operand(a):
        for case, target in enumerate(STORED):
            got = outcome(compiled, case, a, tuple(outputs)) or outputs[case][0]
            assert_same(got, converted(a, target), where=f"{target.__name__}({a!r})")

    on_any_operand()


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=[pytest.mark.needs_f64] * (k is f64)) for k in STORED], ids=name_of
)
@pytest.mark.parametrize("device", WITH_ONE_WAVE)
@pytest.mark.one_in(2)
def test_casts(device, kind):
    @kernel
    def cast(x, outputs):
        for i in parallel(len(x)):
            for out in outputs:
                out[i] = out.dtype.type(x[i])

    targets = [target for target in STORED if not (device.startswith("metal") and target == f64)]
    anything = np.frombuffer(np.random.default_rng(0).bytes(200 * np.dtype(kind).itemsize), kind)
    x = np.array([*edges(kind), *(() if kind is np.bool_ else anything)], kind)
    outputs = tuple(np.zeros(len(x), target) for target in targets)
    cast.options(exact=device.startswith("tt")).on(device)(x, outputs)  # tiles take a subnormal for False
    for out, target in zip(outputs, targets, strict=True):
        assert_same(out, np.array([converted(value, target) for value in x], target))


def test_a_python_int_argument_must_fit_in_64_bits(device):
    identity = kernel(lambda n: n).on(device)
    assert identity(int(np.iinfo(i64).min)) == -(2**63)
    with pytest.raises(OverflowError):
        identity(2**63)
