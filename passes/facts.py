"""What is known about integer expressions at one point of a program.

An expression is read as an exact polynomial only where it provably does not wrap. Anything else is an
unknown of its own, bounded by what its operation guarantees.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from dslc.ir import build
from dslc.ir.nodes import Const, Expr, Op, Var
from dslc.ir.ops import OPS
from dslc.ir.types import I64, DType
from dslc.ir.visit import subexpressions
from dslc.passes.polynomial import Polynomial
from dslc.passes.prover import FIRST_VARYING, Case, Interval, Prover

_MOST_TERMS = 16  # products of long sums would grow without limit
_LONGEST_RECIPE = 256  # in nodes: a value that takes more to spell is of no use in a guard
_TILE = 1 << 16  # a divisor is tried against this, since a tile's length has a far wider interval
_NEGATIONS = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def is_tracked(dtype: DType) -> bool:
    return dtype.is_integer and not dtype.is_vector


def contains(outer: Interval, inner: Interval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


class Facts(Prover):
    def __init__(self) -> None:
        super().__init__()
        self.values: dict[Expr, Polynomial] = {}  # of variables, and of the ops that say where code runs
        self.tests: dict[Var, tuple[list[Polynomial], list[Polynomial]]] = {}  # `implied` if false, if true
        self.unwrapped: dict[Polynomial, Polynomial] = {}  # the index that each `wrap_index` was given
        self._numbered: dict[tuple[object, ...], Polynomial] = {}

    def value(self, expr: Expr) -> Polynomial:
        if isinstance(expr, Const):
            return Polynomial.of(int(expr.value))
        if isinstance(expr, Op) and expr.args:
            return self._operation(expr)
        known = self.values.get(expr) if isinstance(expr, Var | Op) else None
        return self.new(expr.dtype.limits) if known is None else known

    def range_of(self, expr: Expr) -> Interval:
        low, high = self.interval(self.value(expr))
        return max(low, expr.dtype.limits[0]), min(high, expr.dtype.limits[1])

    def exact(self, expr: Op) -> Polynomial | None:
        """The value of a sum, product or cast, unless it might wrap."""
        return self._exact(expr, self._operands(expr))

    def _operands(self, expr: Op) -> list[Polynomial]:
        return [self.value(arg) for arg in expr.args if is_tracked(arg.dtype)]

    def _exact(self, expr: Op, args: list[Polynomial]) -> Polynomial | None:
        match expr.name, args:
            case "add", [a, b]:
                result = a + b
            case "sub", [a, b]:
                result = a - b
            case "mul", [a, b]:
                result = a * b
            case "neg", [a]:
                result = -a
            case "shl", [a, b] if b.constant is not None and 0 <= b.offset < expr.dtype.bits:
                result = a * (1 << b.offset)
            case "cast", [a]:
                result = a
            case _:
                return None
        low, high = expr.dtype.limits
        if not (expr.plain or (self.proves(result - low) and self.proves(-result + high))):
            return None
        return result if len(result.terms) <= _MOST_TERMS else None

    def _operation(self, expr: Op) -> Polynomial:
        if OPS[expr.name].convergent:
            return self.new(expr.dtype.limits)
        args = self._operands(expr)
        if (exact := self._exact(expr, args)) is not None:
            return exact
        if expr.name == "wrap_index" and self.proves(args[0]):
            return args[0]
        if expr.name == "select":
            tests = [tuple(self.implied(expr.args[0], truth)) for truth in (True, False)]
            return self.one_of(tuple(map(Case, args, tests)), expr.dtype)
        if len(args) < len(expr.args):
            return self.new((0, 1) if expr.args[0].dtype.is_bool else expr.dtype.limits)
        key = expr.name, expr.dtype, *args
        if key not in self._numbered:
            self._numbered[key] = self._opaque(expr, args)
            self.at_scope_end(lambda: self._numbered.pop(key))
        return self._numbered[key]

    def _opaque(self, expr: Op, args: list[Polynomial]) -> Polynomial:
        recipe = None
        if all(arg.last < FIRST_VARYING for arg in args):
            operands = (build.cast(self.spell(a), e.dtype) for a, e in zip(args, expr.args, strict=True))
            recipe = Op(expr.name, tuple(operands), expr.dtype)
            recipe = None if next(islice(subexpressions(recipe), _LONGEST_RECIPE, None), None) else recipe
        result = self.one_of(self._cases(expr, args), expr.dtype, recipe)
        self.define(list(self._guarantees(expr.name, result, args)))
        if expr.name == "wrap_index":
            self.unwrapped[result] = args[0]
        return result

    def one_of(self, cases: tuple[Case, ...], dtype: DType, recipe: Expr | None = None) -> Polynomial:
        """A new unknown that has one of these values or, given none, any value."""
        intervals = []
        for case in cases:
            with self.scope():
                self.assume(case.given)
                intervals.append(self.interval(case.value))
        low, high = dtype.limits
        if intervals:
            low, high = max(low, min(i[0] for i in intervals)), min(high, max(i[1] for i in intervals))
        return self.new((low, high), recipe, cases)

    def _cases(self, expr: Op, args: list[Polynomial]) -> tuple[Case, ...]:
        match expr.name, args:
            case "min", [a, b]:
                return Case(a, (b - a,)), Case(b, (a - b,))
            case "max", [a, b]:
                return Case(a, (a - b,)), Case(b, (b - a,))
            case "abs", [a] if self.interval(a)[0] > expr.dtype.limits[0]:
                return Case(a, (a,)), Case(-a, (-a,))
            case "wrap_index", [index, extent] if self.proves(extent):
                return Case(index, (index,)), Case(index + extent, (-index - 1,))
        return ()

    def _guarantees(self, name: str, result: Polynomial, args: list[Polynomial]) -> Iterator[Polynomial]:
        """What is never negative, given that `result` is this operation on `args`."""
        match name, args:
            case "min", _:
                yield from (arg - result for arg in args)
            case "max", _:
                yield from (result - arg for arg in args)
            case "shr", [a, b] if b.constant is not None and 0 <= b.offset < 64:
                yield from self._guarantees("floor_div", result, [a, Polynomial.of(1 << b.offset)])
            case "floor_div", [a, b] if b.constant is not None and b.offset > 0:
                yield from (a - result * b, result * b + b - 1 - a)
            case "floor_div" | "shr", [a, b] if self.proves(a) and self.proves(b):
                yield from (result, a - result)
                if name == "floor_div" and a.constant and self.proves(b - 1):
                    yield result - a.offset // (self.power_of_two_over(b, _TILE) or self.interval(b)[1])
            case "mod", [_, b] if self.proves(b):
                yield from (result, b - result - int(self.proves(b - 1)))
            case "and", _:
                for arg in filter(self.proves, args):
                    yield from (result, arg - result)
            case "or" | "xor", _ if all(map(self.proves, args)):
                bits = max(self.interval(arg)[1] for arg in args).bit_length()
                yield from (result, -result + ((1 << bits) - 1))

    def spell(self, polynomial: Polynomial) -> Expr:
        """An `i64` expression for a polynomial in unknowns that are fixed for the whole call."""
        total: Expr = build.const(0)
        for monomial, coefficient in sorted(
            polynomial.terms.items(), key=lambda t: (t[1] < 0, not t[0], t[0])
        ):
            factors = [build.cast(expr, I64) for n in monomial if (expr := self.unknowns[n].expr)]
            term = build.product([build.const(abs(coefficient)), *factors])
            total = build.add(total, term) if coefficient > 0 else build.sub(total, term)
        return total

    # Conditions

    def claims(self, condition: Expr, truth: bool = True) -> list[Polynomial] | None:
        """Polynomials that are all at least zero exactly when a comparison of integers gives `truth`."""
        if not isinstance(condition, Op) or not condition.args or not is_tracked(condition.args[0].dtype):
            return None
        name = condition.name if truth else _NEGATIONS.get(condition.name)
        match name, self._operands(condition):
            case "lt", [a, b]:
                return [b - a - 1]
            case "le", [a, b]:
                return [b - a]
            case "gt", [a, b]:
                return [a - b - 1]
            case "ge", [a, b]:
                return [a - b]
            case "eq", [a, b]:
                return [a - b, b - a]
            case "ne", [a, b]:
                return next(([gap - 1] for gap in (a - b, b - a) if self.proves(gap)), None)
            case "in_range", [index, extent]:
                return [index + extent, extent - index - 1]
        return None

    def implied(self, condition: Expr, truth: bool = True) -> list[Polynomial]:
        """What is at least zero whenever `condition` gives `truth`."""
        match condition:
            case Var() if condition in self.tests:
                return self.tests[condition][truth]
            case Op("not", (inner,)):
                return self.implied(inner, not truth)
            case Op("and" | "or" as name, parts) if truth == (name == "and"):
                return [fact for part in parts for fact in self.implied(part, truth)]
        return self.claims(condition, truth) or []

    def decide(self, condition: Expr) -> bool | None:
        """The value of a comparison, if it is the same on every run."""
        for truth in (True, False):
            claims = self.claims(condition, truth)
            if claims is not None and all(map(self.proves, claims)):
                return truth
        return None
