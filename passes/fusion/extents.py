"""Spells loops and shapes alike wherever they are alike, so that the other steps can simply compare them.

check n == m; parallel i in 0..n, j in 0..1: t[i, j] = 0; parallel i in 0..m: ...
check n == m; parallel i in 0..n: t[i, 0] = 0;            parallel i in 0..n: ...
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

from dslc.ir import build, visit
from dslc.ir.nodes import Alloc, Block, Const, Expr, For, Load, Parallel, Program, Stmt
from dslc.ir.types import I64
from dslc.passes.effects import effects_of
from dslc.passes.ranges import Flow, axes

_MOST_TRIED = 8  # of the earliest spellings, and again of the latest


def unify_extents(program: Program) -> Program:
    program = _Unifier(program).run()
    return replace(program, body=visit.transform(program.body, _without_single_axes))


class _Unifier(Flow):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._seen: list[Expr] = []

    def rewrite(self, stmt: Stmt, descend: Callable[[Stmt], Stmt]) -> Iterable[Stmt]:
        if isinstance(stmt, Parallel | For | Alloc):
            stmt = visit.map_expressions(stmt, self._first_spelling)
        return [descend(stmt)]

    def _first_spelling(self, extent: Expr) -> Expr:
        if isinstance(extent, Const) or extent.dtype != I64 or extent in self._seen:
            return extent
        if any(isinstance(part, Load) for part in visit.subexpressions(extent)):
            return extent
        facts = self.facts
        value = facts.value(extent)
        low, high = facts.interval(value)
        if low == high:
            return build.const(low)
        for other in self._seen[:_MOST_TRIED] + self._seen[max(_MOST_TRIED, len(self._seen) - _MOST_TRIED) :]:
            gap = value - facts.value(other)
            if facts.proves(gap) and facts.proves(-gap):
                return other
        self._seen.append(extent)
        facts.at_scope_end(self._seen.pop)
        return extent


def _without_single_axes(loop: Stmt) -> Block:
    if not isinstance(loop, Parallel):
        return (loop,)
    single = {
        var: start
        for var, start, stop, _ in axes(loop)
        if isinstance(start, Const) and stop == build.add(start, 1)
    }
    kept = [axis[:3] for axis in axes(loop) if axis[0] not in single]
    if not single or (not kept and effects_of(loop.body).continues):
        return (loop,)
    body = visit.substitute(loop.body, single)
    if not kept:
        return body
    variables, starts, stops = zip(*kept, strict=True)
    return (Parallel(variables, starts, stops, body, at=loop.at),)
