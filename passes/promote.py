"""Keeps in a variable an element that every trip of a `range` loop reads and writes.

    for k in range(n):                if n > 0:
        c[i] = c[i] + a[k]      ->        c_i = c[i]
                                          for k in range(n): c_i = c_i + a[k]
                                          c[i] = c_i

Safe when nothing else in the loop may touch that memory, and the first trip is sure to store to it.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from dslc.ir import build, visit
from dslc.ir.hardware import Hardware
from dslc.ir.nodes import Assign, Block, Expr, For, If, Let, Load, Parallel, Program, Stmt, Store, Symbol, Var
from dslc.passes.dependence import accesses
from dslc.passes.effects import Aliases, effects_of
from dslc.passes.expressions import hint
from dslc.passes.ranges import Ranges


def promote(program: Program, hardware: Hardware) -> Program:
    aliases, ranges = Aliases(program), cache(lambda: Ranges(program))

    def rule(stmt: Stmt) -> Block:
        if not isinstance(stmt, For) or not (elements := _promotable(stmt, aliases, ranges)):
            return (stmt,)
        held = {element: Var(hint(element), element.dtype, mutable=True) for element in elements}
        before = (Let(var, _first_value(element, stmt), at=stmt.at) for element, var in held.items())
        after = (Store(element.array, element.indices, var, at=stmt.at) for element, var in held.items())
        runs = build.op("lt" if stmt.step > 0 else "gt", stmt.start, stmt.stop)
        return (If(runs, (*before, replace(stmt, body=_redirect(stmt.body, held)), *after), at=stmt.at),)

    return replace(program, body=visit.transform(program.body, rule))


def changing_in(loop: For | Parallel) -> set[Symbol]:
    effects = effects_of(loop.body)
    return (
        {symbol for stmt in visit.walk((loop,)) for symbol in visit.defined(stmt)}
        | effects.assigns
        | effects.binds
    )


def is_fixed(element: Load, changing: set[Symbol]) -> bool:
    """Whether the same element is meant throughout the loop in which these symbols are `changing`."""
    loads = (
        part for index in element.indices for part in visit.subexpressions(index) if isinstance(part, Load)
    )
    return changing.isdisjoint(visit.symbols(element)) and not any(loads)


def _promotable(loop: For, aliases: Aliases, ranges: Callable[[], Ranges]) -> list[Load]:
    stores = {n: stmt for n, stmt in enumerate(loop.body) if isinstance(stmt, Store)}
    stores = {
        n: store
        for n, store in stores.items()
        if not any(loop.var in visit.symbols(i) for i in store.indices)
    }
    if not stores or any(isinstance(stmt, Parallel) for stmt in visit.walk(loop.body)):
        return []
    effects, touched = effects_of(loop.body), accesses(loop.body)
    if effects.returns or effects.synchronizes:
        return []
    uses = {(a.array, a.indices, isinstance(a.stmt, Store) or not a.writes) for a in touched}
    by_array = Counter(array for array, *_ in uses)
    found: dict[Load, None] = {}
    changing, may_fault = changing_in(loop), False
    for position, stmt in enumerate(loop.body):
        store = stores.get(position)
        if (
            store
            and by_array[store.array] == 1
            and (element := Load(store.array, store.indices)) not in found
        ):
            is_alone = sum(aliases.may_alias(array, store.array) for array in by_array) == 1
            # A check that comes first may be what makes the index valid.
            if is_alone and is_fixed(element, changing) and (not may_fault or ranges().load_is_safe(element)):
                found[element] = None
        effects = effects_of([stmt])
        if effects.breaks or effects.continues:
            break
        may_fault |= effects.faults
    return list(found)


def _first_value(element: Load, loop: For) -> Expr:
    """An element that is stored before it is read is not loaded: another iteration may be storing to it."""
    place = element.array, element.indices
    first = next(n for n, s in enumerate(loop.body) if isinstance(s, Store) and (s.array, s.indices) == place)
    is_read = any((a.array, a.indices) == place and not a.writes for a in accesses(loop.body[: first + 1]))
    return element if is_read else build.const(0, element.dtype)


def _redirect(body: Block, held: dict[Load, Var]) -> Block:
    def rule(stmt: Stmt) -> list[Stmt]:
        if isinstance(stmt, Store) and (var := held.get(Load(stmt.array, stmt.indices))):
            return [Assign(var, stmt.value, at=stmt.at)]
        return [stmt]

    read = visit.rewrite_block(body, lambda expr: held.get(expr, expr) if isinstance(expr, Load) else expr)
    return visit.transform(read, rule)
