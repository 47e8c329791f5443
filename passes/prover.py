"""Proves that polynomials are not negative, by replacing unknowns with their bounds, innermost first.

Unknowns are numbered in the order that the program defines them, with those fixed for the whole call
before all others. Each is bounded only by earlier ones, so the elimination always ends.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from dslc.ir.nodes import Expr
from dslc.passes.polynomial import Polynomial

Interval = tuple[int, int]
_Filter = Callable[[Polynomial], bool]

FIRST_VARYING = 1 << 40
_STEPS_PER_PROOF = 150
_BOUNDS_TRIED = 4
_WIDEST_GUESS = 256  # a guard may count on every value of a byte being a valid index, but on no wider type


@dataclass(frozen=True, slots=True)
class Case:
    """One value that an unknown may have; if it does, none of `given` is negative."""

    value: Polynomial
    given: tuple[Polynomial, ...] = ()


@dataclass(slots=True)
class Unknown:
    interval: Interval
    expr: Expr | None = None  # how to compute it from the arguments, if it is fixed for the whole call
    cases: tuple[Case, ...] = ()
    lower: list[tuple[int, Polynomial]] = field(default_factory=list)  # scale * unknown >= polynomial
    upper: list[tuple[int, Polynomial]] = field(default_factory=list)  # scale * unknown <= polynomial


class Prover:
    def __init__(self) -> None:
        self.unknowns: dict[int, Unknown] = {}
        self.products: dict[tuple[int, ...], int] = {}  # the most that some products of unknowns can be
        self._undo: list[Callable[[], object]] = []
        self._steps = 0
        self._accepts: _Filter = lambda _: True

    def new(self, interval: Interval, expr: Expr | None = None, cases: tuple[Case, ...] = ()) -> Polynomial:
        number = len(self.unknowns) + (FIRST_VARYING if expr is None else 0)
        self.unknowns[number] = Unknown(interval, expr, cases)
        return Polynomial.unknown(number)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is assumed inside is forgotten at the end."""
        mark = len(self._undo)
        yield
        while len(self._undo) > mark:
            self._undo.pop()()

    def at_scope_end(self, undo: Callable[[], object]) -> None:
        self._undo.append(undo)

    def assume(self, facts: Iterable[Polynomial]) -> None:
        """Takes none of `facts` to be negative, until the scope ends."""
        for fact in facts:
            self._record(fact, self._undo)

    def define(self, facts: Iterable[Polynomial]) -> None:
        """Like `assume`, for what is true of a new unknown wherever it has a value."""
        for fact in facts:
            self._record(fact, [])

    def _record(self, fact: Polynomial, undo: list[Callable[[], object]]) -> None:
        factor, rest = fact.split(fact.last)
        if not (scale := factor.constant):
            return
        unknown = self.unknowns[fact.last]
        before = low, high = unknown.interval
        most = self.interval(rest)[1]
        if scale > 0:
            bounds, unknown.interval = unknown.lower, (max(low, -(most // scale)), high)
        else:
            bounds, unknown.interval = unknown.upper, (low, min(high, most // -scale))
        bounds.append((abs(scale), -rest if scale > 0 else rest))
        undo += [bounds.pop, lambda: setattr(unknown, "interval", before)]

    def interval(self, polynomial: Polynomial) -> Interval:
        total_low = total_high = 0
        for monomial, coefficient in polynomial.terms.items():
            low = high = coefficient
            for number in monomial:
                corners = [a * b for a in (low, high) for b in self.unknowns[number].interval]
                low, high = min(corners), max(corners)
            if most := self.products.get(monomial):
                low, high = max(low, -abs(coefficient) * most), min(high, abs(coefficient) * most)
            total_low, total_high = total_low + low, total_high + high
        return total_low, total_high

    def proves(self, claim: Polynomial) -> bool:
        self._steps = _STEPS_PER_PROOF
        return self._reduce(claim, speculate=False) is not None

    def power_of_two_over(self, polynomial: Polynomial, most: int) -> int | None:
        """The least, up to `most`, that it never exceeds. Unlike `interval`, this sees a clipped tile."""
        if not self.proves(-polynomial + most):
            return None
        powers = (1 << bit for bit in range(most.bit_length() - 1))
        return next((power for power in powers if self.proves(-polynomial + power)), most)

    def conditions(self, claim: Polynomial, accepts: _Filter = lambda _: True) -> list[Polynomial] | None:
        """Claims about the arguments alone that together imply `claim`; None if there are none to try."""
        if self.proves(claim):
            return []
        self._steps, self._accepts = _STEPS_PER_PROOF, accepts
        return self._reduce(claim, speculate=True)

    def _reduce(self, claim: Polynomial, speculate: bool) -> list[Polynomial] | None:
        low, high = self.interval(claim)
        if low >= 0:
            return []
        self._steps -= 1
        if high < 0 or self._steps < 0:
            return None
        if speculate and claim.last < FIRST_VARYING:
            if self._reduce(claim, speculate=False) is not None:
                return []
            return [claim] if self._accepts(claim) else None
        for weaker in self._without_last(claim, speculate):
            if (found := self._reduce(weaker, speculate)) is not None:
                return found
        return self._by_cases(claim, speculate)

    def _without_last(self, claim: Polynomial, speculate: bool) -> Iterator[Polynomial]:
        """Claims that each imply `claim`, with its last unknown at the worse of its extremes."""
        unknown = self.unknowns[claim.last]
        factor, rest = claim.split(claim.last)
        low, high = self.interval(factor)
        if factor.last == claim.last or low < 0 < high:
            return
        bounds, extreme = (
            (unknown.lower, unknown.interval[0]) if low >= 0 else (unknown.upper, unknown.interval[1])
        )
        # The latest are the tightest, as a rule, and the first is the unknown's own definition.
        for scale, bound in bounds[max(len(bounds) - _BOUNDS_TRIED, 1) :][::-1] + bounds[:1]:
            yield factor * bound + rest * scale + (scale - 1)
        if not speculate or (abs(extreme) <= _WIDEST_GUESS and not unknown.cases):
            yield factor * extreme + rest

    def _by_cases(self, claim: Polynomial, speculate: bool) -> list[Polynomial] | None:
        cases = self.unknowns[claim.last].cases
        factor, rest = claim.split(claim.last)
        if not cases or factor.last == claim.last:
            return None
        needed = []
        for case in cases:
            with self.scope():
                self.assume(case.given)
                found = self._reduce(factor * case.value + rest, speculate)
            if found is None:
                return None
            needed += found
        return needed

    def least(self, polynomial: Polynomial, below: int) -> Polynomial | None:
        """A lower bound in which every unknown is numbered less than `below`."""
        while polynomial.last >= below:
            unknown = self.unknowns[polynomial.last]
            factor, rest = polynomial.split(polynomial.last)
            low, high = self.interval(factor)
            if factor.last == polynomial.last or low < 0 < high:
                return None
            bounds = [bound for scale, bound in (unknown.lower if low >= 0 else unknown.upper) if scale == 1]
            polynomial = factor * (bounds[0] if bounds else unknown.interval[0 if low >= 0 else 1]) + rest
        return polynomial
