"""Turns the updates that a parallel loop makes to one element into a reduction and a single update.

    for i, j in parallel(n, m):          for i in parallel(n):
        out[i] += x[i, j]          ->        out_i = -0.0
                                             for j in parallel(m): accumulate out_i += x[i, j]
                                             out[i] += out_i

Safe when the loop only updates that array, always in one way, and the element is sure to exist.
"""

from dataclasses import replace

from dslc.ir import build, ops, visit
from dslc.ir.hardware import Hardware
from dslc.ir.nodes import Accumulate, Block, Let, Load, Parallel, Program, Stmt, Update, Var
from dslc.passes.dependence import sole_update
from dslc.passes.effects import Aliases
from dslc.passes.expressions import hint
from dslc.passes.promote import changing_in, is_fixed
from dslc.passes.ranges import Ranges
from dslc.passes.updates import has_partial_results


def combine(program: Program, hardware: Hardware) -> Program:
    if not any(isinstance(stmt, Update) for stmt in visit.walk(program.body)):
        return program
    aliases, ranges = Aliases(program), Ranges(program)

    def combinable(loop: Parallel) -> dict[Load, str]:
        found = {Load(s.array, s.indices): s for s in visit.walk(loop.body) if isinstance(s, Update)}
        changing = changing_in(loop) if found else set()
        safe = {e: update for e, update in found.items() if is_fixed(e, changing) and ranges.load_is_safe(e)}
        arrays = {
            array
            for array in {element.array for element in safe}
            if sole_update(loop.body, array, aliases) and has_partial_results(loop, array, program)
        }
        return {element: update.op for element, update in safe.items() if element.array in arrays}

    def rule(stmt: Stmt) -> Block:
        if not isinstance(stmt, Parallel):
            return (stmt,)
        for kept in range(len(stmt.vars)):
            inner = replace(stmt, vars=stmt.vars[kept:], starts=stmt.starts[kept:], stops=stmt.stops[kept:])
            if elements := combinable(inner):
                body = _reduced(inner, elements)
                outer = stmt.vars[:kept], stmt.starts[:kept], stmt.stops[:kept]
                return (Parallel(*outer, body, at=stmt.at),) if kept else body
        return (stmt,)

    return replace(program, body=visit.transform(program.body, rule))


def _reduced(loop: Parallel, elements: dict[Load, str]) -> Block:
    totals = {element: Var(hint(element), element.dtype, mutable=True) for element in elements}

    def rule(stmt: Stmt) -> list[Stmt]:
        if isinstance(stmt, Update) and (total := totals.get(Load(stmt.array, stmt.indices))):
            return [Accumulate(total, stmt.op, build.cast(stmt.value, total.dtype), at=stmt.at)]
        return [stmt]

    before: list[Stmt] = []
    after: list[Stmt] = []
    for element, op in elements.items():
        before.append(
            Let(totals[element], build.const(ops.identity(op, element.dtype), element.dtype), at=loop.at)
        )
        after.append(Update(element.array, element.indices, op, totals[element], at=loop.at))
    return (*before, replace(loop, body=visit.transform(loop.body, rule)), *after)
