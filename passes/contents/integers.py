"""Reads a program's integers as polynomials and its conditions as regions.

`facts.py` says what follows if a statement runs. This is for the converse, what is enough for it to run, so
nothing is assumed here: whatever a reading depends on travels with it as bounds.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from dslc.ir.nodes import Const, Expr, Op, Var
from dslc.ir.visit import subexpressions
from dslc.passes.contents.regions import EVERYWHERE, Regions, intersection, region, replaced, shadow, union
from dslc.passes.facts import is_tracked
from dslc.passes.polynomial import Polynomial
from dslc.passes.prover import Interval, Prover

_MOST_HEIGHT = 1024
_MOST_TERMS = 16
_MOST_STEPS = 64  # in ridding one region of its operations
_NEGATIONS = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


@dataclass(frozen=True, slots=True)
class Value:
    """Where none of `needs` is negative, an expression is `polynomial`, wrapped to the expression's type."""

    polynomial: Polynomial
    needs: frozenset[Polynomial] = frozenset()


@dataclass(frozen=True, slots=True)
class Range:
    """An unknown that takes each value from zero to `last`, given what that needs."""

    unknown: int
    last: Value


class Integers:
    def __init__(self) -> None:
        self._unknowns = Prover()
        self._values: dict[Var | str, Value | None] = {}  # an operation with no operands goes by its name
        self._tests: dict[Var, dict[bool, Regions]] = {}
        self._definitions: dict[Var, Expr] = {}
        self._heights: dict[Var, int] = {}  # how deep the reading of each can go
        self._operations: dict[int, tuple[str, Polynomial, Polynomial]] = {}  # min, max and floor_div
        self._results: dict[tuple[str, Polynomial, Polynomial], Polynomial] = {}

    def new(self, interval: Interval) -> Polynomial:
        return self._unknowns.new(interval)

    def bind(self, name: Var | str, value: Value | None) -> None:
        self._values[name] = value

    def define(self, var: Var, value: Expr) -> None:
        parts = list(subexpressions(value))
        height = len(parts) + max((self._heights.get(p, 0) for p in parts if isinstance(p, Var)), default=0)
        if not var.mutable and height <= _MOST_HEIGHT:
            self._definitions[var], self._heights[var] = value, height

    def range_to(self, last: Value) -> Range:
        most = max(self._unknowns.interval(last.polynomial)[1], 0)
        return Range(self.new((0, most)).last, last)

    def count(self, var: Var, start: Expr, stop: Expr, step: int) -> Range | None:
        """The trips of a loop, in terms of which `var` is read from now on."""
        first, end = self.exact(start), self.exact(stop)
        if first is None or end is None:
            return None
        distance = (end.polynomial - first.polynomial) * (1 if step > 0 else -1)
        last = self._result("floor_div", distance - 1, Polynomial.of(abs(step)))
        trips = self.range_to(Value(last, first.needs | end.needs))
        self.bind(var, Value(first.polynomial + Polynomial.unknown(trips.unknown) * step))
        return trips

    # Expressions

    def exact(self, expr: Expr) -> Value | None:
        """With the need that nothing is lost by wrapping. None if `expr` cannot be read."""
        if (value := self._wrapped(expr)) is None:
            return None
        low, high = expr.dtype.limits
        fits = self._doubtful([value.polynomial - low, -value.polynomial + high])
        return Value(value.polynomial, value.needs.union(fits))

    def _wrapped(self, expr: Expr) -> Value | None:
        if not is_tracked(expr.dtype):
            return None
        match expr:
            case Const(number):
                return Value(Polynomial.of(int(number)))
            case Var():
                if expr not in self._values and expr in self._definitions:
                    self.bind(expr, self._wrapped(self._definitions[expr]))
                return self._values.get(expr)
            case Op(name, ()):
                return self._values.get(name)
            case Op(name, args):
                read = self._wrapped if name in ("add", "sub", "mul", "neg") else self.exact
                operands = [operand for operand in map(read, args) if operand]
                value = self._apply(name, [o.polynomial for o in operands], len(operands) == len(args))
                if value and len(value.polynomial.terms) <= _MOST_TERMS:
                    return Value(value.polynomial, value.needs.union(*(o.needs for o in operands)))
        return None

    def _apply(self, name: str, operands: list[Polynomial], is_complete: bool) -> Value | None:
        match name, operands if is_complete else None:
            case "add", [a, b]:
                return Value(a + b)
            case "sub", [a, b]:
                return Value(a - b)
            case "mul", [a, b]:
                return Value(a * b)
            case "neg", [a]:
                return Value(-a)
            case "cast", [a]:
                return Value(a)
            case "min" | "max", [a, b]:
                return Value(self._result(name, a, b))
            case "floor_div" | "mod", [a, b]:
                quotient = self._result("floor_div", a, b)
                return Value(a - quotient * b if name == "mod" else quotient, self._doubtful([b - 1]))
            case "wrap_index", [index, _] if not index.terms or max(index.terms.values()) > 0:
                return Value(index, self._doubtful([index]))
            case "wrap_index", [index, extent]:
                return Value(index + extent, self._doubtful([-index - 1]))
        return None

    def _result(self, name: str, a: Polynomial, b: Polynomial) -> Polynomial:
        """An unknown that stands for an operation. A divisor is positive."""
        if name == "floor_div" and b.constant == 1:
            return a
        if (name, a, b) not in self._results:
            (low, high), (other_low, other_high) = self._unknowns.interval(a), self._unknowns.interval(b)
            if name == "floor_div":
                interval = min(low // max(other_low, 1), 0), max(high // max(other_low, 1), 0)
            else:
                choose = min if name == "min" else max
                interval = choose(low, other_low), choose(high, other_high)
            result = self._results[name, a, b] = self.new(interval)
            self._operations[result.last] = name, a, b
        return self._results[name, a, b]

    def _doubtful(self, bounds: Iterable[Polynomial]) -> frozenset[Polynomial]:
        return frozenset(bound for bound in bounds if self._unknowns.interval(bound)[0] < 0)

    # Regions

    def where(self, condition: Expr, truth: bool) -> Regions:
        """Points at which `condition` surely gives `truth`."""
        match condition:
            case Const(value):
                return EVERYWHERE if bool(value) == truth else ()
            case Var() if condition in self._definitions:
                tests = self._tests.setdefault(condition, {})
                if truth not in tests:
                    tests[truth] = self.where(self._definitions[condition], truth)
                return tests[truth]
            case Op("not", (inner,)):
                return self.where(inner, not truth)
            case Op("and" | "or" as name, parts):
                found = (self.where(part, truth) for part in parts)
                return reduce(intersection if truth == (name == "and") else union, found)
            case Op(name, (left, right)) if name in _NEGATIONS:
                if (a := self.exact(left)) and (b := self.exact(right)):
                    ways = _ways(name if truth else _NEGATIONS[name], b.polynomial - a.polynomial)
                    return union((), (each for way in ways for each in self.within(*way, *a.needs, *b.needs)))
        return ()

    def within(self, *bounds: Polynomial) -> Regions:
        """Points that meet the bounds, with no operation left in them and no bound that always holds."""
        found, pending = [], list(region(bounds))
        for _ in range(_MOST_STEPS):
            if not pending:
                break
            each = pending.pop()
            if (
                operations := {unknown for bound in each for unknown in bound.unknowns}
                & self._operations.keys()
            ):
                pending += self._without(each, max(operations))
            elif all(self._unknowns.interval(bound)[1] >= 0 for bound in each):
                found.append(self._doubtful(each))
        return union((), found)

    def _without(self, bounds: frozenset[Polynomial], unknown: int) -> Regions:
        name, a, b = self._operations[unknown]
        if name == "floor_div":
            remainder = a - Polynomial.unknown(unknown) * b
            return shadow([*bounds, remainder, b - 1 - remainder], unknown)
        bound = next(bound for bound in bounds if unknown in bound.unknowns)
        rest, cases = bounds - {bound}, [replaced(bound, unknown, operand) for operand in (a, b)]
        factor = bound.split(unknown)[0]
        low, high = self._unknowns.interval(factor)
        if unknown not in factor.unknowns and (low >= 0 if name == "max" else high <= 0):
            return tuple(each for case in cases for each in region([*rest, case]))
        return region([*rest, *cases])

    def for_some(self, over: Range, regions: Regions) -> Regions:
        """Points that are in `regions` for some value in the range."""
        trip = Polynomial.unknown(over.unknown)
        bounds = [trip, over.last.polynomial - trip, *over.last.needs]
        shadows = (cast for each in regions for cast in shadow([*each, *bounds], over.unknown))
        return union((), (found for cast in shadows for found in self.within(*cast)))

    def for_all(self, over: Range, regions: Regions) -> Regions:
        """Points that are in `regions` for every value in the range."""
        found: Regions = ()
        for each in regions:
            parts = [bound.split(over.unknown) for bound in each]
            if any(over.unknown in factor.unknowns for factor, _ in parts):
                continue
            bounds = list(over.last.needs)
            for factor, rest in parts:  # each is linear, and so is least at an end
                low, high = self._unknowns.interval(factor)
                if low < 0:
                    bounds.append(factor * over.last.polynomial + rest)
                if low >= 0 or high > 0:
                    bounds.append(rest)
            found = union(found, self.within(*bounds))
        return found


def _ways(comparison: str, gap: Polynomial) -> list[list[Polynomial]]:
    """In which `a` and `b` compare so, with `gap` for `b - a`."""
    return {
        "lt": [[gap - 1]],
        "le": [[gap]],
        "gt": [[-gap - 1]],
        "ge": [[-gap]],
        "eq": [[gap, -gap]],
        "ne": [[gap - 1], [-gap - 1]],
    }[comparison]
