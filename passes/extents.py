"""Makes guards of the equalities that checks of shapes test, so that broadcasting costs nothing.

    check n == m | m == 1                         guard n == m
    for i in parallel(n):                   ->    for i in parallel(n):
        out[i] = x[min(i, m - 1)]                     out[i] = x[min(i, n - 1)]

`bounds` then removes the `min`. Of a check's alternatives this takes the first that holds in the example
call, or with no example the very first. Extents that vary, such as the lengths of `x[i : i + 8]` and
`y[i : i + 8]`, are equal if the parts in which their formulas differ are. The extent of a carried array
is taken to keep its first value, and then shown to.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from dslc.ir import build, visit
from dslc.ir.hardware import Hardware
from dslc.ir.nodes import (
    Accumulate,
    Assign,
    Block,
    Carry,
    Check,
    Const,
    Expr,
    Holds,
    If,
    Let,
    Op,
    Program,
    Stmt,
    Var,
)
from dslc.ir.types import BOOL, I64
from dslc.passes.algebra import simplify_node
from dslc.passes.cse import cse
from dslc.passes.dce import dce
from dslc.passes.expressions import can_speculate
from dslc.passes.simplify import simplify
from dslc.passes.sizes import Sizes

_LARGEST_FORMULA = 100  # in nodes; a longer one is known only by its variable

_Pair = tuple[Expr, Expr]


def extents(program: Program, hardware: Hardware) -> Program:
    checks = [pairs for stmt in visit.walk(program.body) if (pairs := _alternatives(stmt))]
    if not checks:
        return program
    program = replace(program, body=_with_likely_starts(program.body))
    statements = list(visit.walk(program.body))
    assignments = [stmt for stmt in statements if isinstance(stmt, Assign) and stmt.var.dtype == I64]
    steady = {stmt.var for stmt in assignments} - {s.var for s in statements if isinstance(s, Accumulate)}
    while True:
        equalities = _Equalities(program, steady)
        for pairs in checks:
            equalities.secure_one_of(pairs)
        changing = {s.var for s in assignments if s.var in steady and not equalities.agree(s.var, s.value)}
        if not changing:
            break
        steady -= changing

    def rule(stmt: Stmt) -> Block:
        if isinstance(stmt, Assign) and stmt.var in steady:
            return ()
        if isinstance(stmt, Let) and stmt.var.dtype == I64 and not stmt.var.mutable:
            parts = (part for part in visit.symbols(stmt.value) if isinstance(part, Var))
            stmt = replace(stmt, value=next((p for p in parts if equalities.agree(p, stmt.var)), stmt.value))
        return (visit.map_expressions(stmt, lambda expr: visit.rewrite(expr, equalities.preferred)),)

    program = equalities.sizes.guarded(replace(program, body=visit.transform(program.body, rule)))
    for tidy in (simplify, cse, simplify, dce):
        program = tidy(program, hardware)
    return program


def _with_likely_starts(block: Block) -> Block:
    """An integer that every arm of an `if` sets, before anything reads it, starts as one arm would set it."""
    statements = [visit.map_blocks(stmt, _with_likely_starts) for stmt in block]
    for place, let in enumerate(statements):
        if isinstance(let, Let) and (var := let.var).mutable and var.dtype == I64:
            later = takewhile(lambda stmt: isinstance(stmt, Let | Carry), statements[place + 1 :])
            between = statements[place : place + 2 + sum(1 for _ in later)]
            if var not in visit.walk_expressions(between):
                own = {symbol for stmt in visit.walk(between) for symbol in visit.defined(stmt)}
                starts = (v for v in _last_values(var, between[-1:]) if isinstance(v, Var) and v not in own)
                statements[place] = replace(let, value=next(starts, let.value))
    return tuple(statements)


def _last_values(var: Var, block: Sequence[Stmt]) -> list[Expr]:
    """One for each way through `block`, or none if there is a way that does not set `var`."""
    for stmt in reversed(block):
        if isinstance(stmt, Assign) and stmt.var is var:
            return [stmt.value]
        if isinstance(stmt, If) and all(arms := [_last_values(var, arm) for arm in visit.blocks(stmt)]):
            return [value for arm in arms for value in arm]
    return []


def equal_extents(program: Program) -> dict[Var, Expr]:
    """For each extent that the guards make equal to another, that other."""
    own = {extent for param in program.params for extent in param.shape}
    found: dict[Var, Expr] = {}
    for guard in program.guards:
        match guard:
            case Holds(Op("eq", (Var() as extent, Var() as other))) if {extent, other} <= own:
                found[extent] = other
    return found


def window_lengths(program: Program, sizes: Sizes) -> set[Var]:
    """The varying extents that a check wants equal to a fixed one, as in `out += x[i : i + 8]`."""
    found: set[Var] = set()
    for stmt in visit.walk(program.body):
        for pair in _alternatives(stmt)[:1]:
            varying = [extent for extent in pair if sizes.in_extents(extent) is None]
            if len(varying) == 1 and isinstance(varying[0], Var):
                found.add(varying[0])
    return found


def _alternatives(stmt: Stmt) -> list[_Pair]:
    """The pairs of which a check of shapes wants one to be equal."""

    def pairs(condition: Expr) -> Iterator[_Pair]:
        match condition:
            case Op("or", parts):
                for part in parts:
                    yield from pairs(part)
            case Op("eq", (first, second)) if first.dtype == I64:
                yield first, second

    if isinstance(stmt, Check) and stmt.message.exception == "ValueError":
        return list(pairs(stmt.condition))
    return []


class _Equalities:
    def __init__(self, program: Program, steady: set[Var]) -> None:
        self.sizes = Sizes(program)
        lets = (stmt for stmt in visit.walk(program.body) if isinstance(stmt, Let))
        self._definitions = {s.var: s.value for s in lets if not s.var.mutable or s.var in steady}
        self._order = [extent for param in program.params for extent in param.shape]
        self._replaced: dict[Expr, Expr] = {}
        self._formulas: dict[Expr, Expr | None] = {}
        self._variables = [var for var in self._definitions if var.dtype in (I64, BOOL)]
        self._places: dict[Expr, int] = {var: place for place, var in enumerate(self._variables)}
        self._solved = 0  # how many of those have been worked out

    def formula(self, expr: Expr) -> Expr | None:
        """`expr` with its variables written out and the equalities applied, or None if it may change."""
        if expr not in self._formulas:
            # In the program's order, so that a long chain of definitions needs no deep recursion.
            while self._solved < self._places.get(expr, 0):
                self._solved += 1
                self.formula(self._variables[self._solved - 1])
            found = self._written_out(expr)
            self._formulas[expr] = self.formula(self._replaced[found]) if found in self._replaced else found
        return self._formulas[expr]

    def _written_out(self, expr: Expr) -> Expr | None:
        if isinstance(expr, Op) and expr.dtype in (I64, BOOL) and can_speculate(expr):
            args = tuple(filter(None, map(self.formula, expr.args)))
            return simplify_node(Op(expr.name, args, expr.dtype)) if len(args) == len(expr.args) else None
        if isinstance(expr, Var):
            value = self.formula(self._definitions[expr]) if expr in self._definitions else None
            return value if value and _size(value) <= _LARGEST_FORMULA else None if expr.mutable else expr
        return expr if isinstance(expr, Const) else None

    def agree(self, first: Expr, second: Expr) -> bool:
        return self.formula(first) is not None and self.formula(first) == self.formula(second)

    def preferred(self, node: Expr) -> Expr:
        found = self._written_out(node) if node.dtype == I64 else None
        while found in self._replaced:
            node = found = self._replaced[found]
        return node

    def secure_one_of(self, alternatives: list[_Pair]) -> None:
        spelt = [(self.formula(first), self.formula(second)) for first, second in alternatives]
        pairs = [(first, second) for first, second in spelt if first and second]
        if any(first == second for first, second in pairs):
            return
        for pair in pairs:
            for needed in (list(_differences(*pair)), [pair]):
                if all(self._may_guard(*each, is_usual=pair == spelt[0]) for each in needed):
                    for each in needed:
                        self._unite(*each)
                    return

    def _may_guard(self, first: Expr, second: Expr, *, is_usual: bool) -> bool:
        equal = build.op("eq", first, second)
        seen = self.sizes.value(equal)
        can_test = self.sizes.is_fast and first.dtype == I64 and self.sizes.in_extents(equal) is not None
        return can_test and (is_usual if seen is None else bool(seen))

    def _unite(self, first: Expr, second: Expr) -> None:
        kept, *dropped = sorted(dict.fromkeys(self.formula(x) or x for x in (first, second)), key=self._rank)
        for other in dropped:
            self.sizes.holds(build.op("eq", other, kept), unseen=True)
            self._replaced[other] = kept
            self._formulas, self._solved = {}, 0

    def _rank(self, expr: Expr) -> tuple[int, list[int]]:
        """A constant comes first, and then the earliest argument's extent."""
        return _size(expr), [self._order.index(part) for part in visit.symbols(expr) if isinstance(part, Var)]


def _size(expr: Expr) -> int:
    return sum(1 for _ in visit.subexpressions(expr))


def _differences(first: Expr, second: Expr) -> Iterator[_Pair]:
    if isinstance(first, Op) and isinstance(second, Op) and first.name == second.name != "cast":
        for pair in zip(first.args, second.args, strict=True):
            yield from _differences(*pair)
    elif first != second:
        yield first, second
