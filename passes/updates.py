"""Turns each `Update` that no other iteration can collide with into a load and a store.

    for i in parallel(n): update add out[i], x[i]    ->    out[i] = out[i] + x[i]

The rest stay, for each target to make safe in its own way.
"""

from dataclasses import replace

from dslc.ir import build, visit
from dslc.ir.hardware import Hardware
from dslc.ir.nodes import (
    Array,
    Block,
    Check,
    Expr,
    For,
    Let,
    Load,
    Op,
    Parallel,
    Program,
    Stmt,
    Store,
    Update,
    Var,
    While,
)
from dslc.passes.dependence import Independence


def updates(program: Program, hardware: Hardware) -> Program:
    if not any(isinstance(stmt, Update) for stmt in visit.walk(program.body)):
        return program
    independence = Independence(program)

    def resolve(block: Block, colliding: set[Array]) -> Block:
        resolved: list[Stmt] = []
        # A thread's updates are atomics that the user wrote.
        may_own = not program.grid and any(isinstance(s, Update) and s.array in colliding for s in block)
        owned = _owned(block) if may_own else ()
        for place, stmt in enumerate(block):
            if isinstance(stmt, Update) and (stmt.array not in colliding or place in owned):
                unrounded = _undo_rounding(resolved, stmt) if stmt.continues else None
                resolved.append(as_store(stmt, unrounded))
            else:
                resolved.append(descend(stmt, colliding))
        return tuple(resolved)

    def descend(stmt: Stmt, colliding: set[Array]) -> Stmt:
        inside = colliding.union(independence.contested(stmt)) if isinstance(stmt, Parallel) else colliding
        return visit.map_blocks(stmt, lambda block: resolve(block, inside))

    return replace(program, body=resolve(program.body, set()))


def _owned(block: Block) -> set[int]:
    """The places of updates to elements whose old values the block stores elsewhere in the same array.

    Another iteration that wrote such an element, as of a butterfly, would break the loop's promise.
    """
    sources: dict[Expr, set[Load]] = {}

    def loads_in(expr: Expr) -> set[Load]:
        """Those that its value surely depends on, and whose indices cannot change."""
        if isinstance(expr, Load):
            symbols = (symbol for index in expr.indices for symbol in visit.symbols(index))
            return {expr} if all(isinstance(s, Var) and not s.mutable for s in symbols) else set()
        if isinstance(expr, Op) and expr.name != "select":
            return set().union(*map(loads_in, expr.args))
        return sources.get(expr, set())

    moved: set[Load] = set()
    owned = set()
    for place, stmt in enumerate(block):
        if isinstance(stmt, Let) and not stmt.var.mutable:
            sources[stmt.var] = loads_in(stmt.value)
        elif isinstance(stmt, Store):
            moved |= {load for load in loads_in(stmt.value) if load.array is stmt.array}
        elif isinstance(stmt, Update) and Load(stmt.array, stmt.indices) in moved:
            owned.add(place)
    return owned


def _undo_rounding(before: list[Stmt], update: Update) -> Var | None:
    """Replaces the store of the step before `update` by a variable that holds its value, unrounded."""
    place = next((n for n in reversed(range(len(before))) if not isinstance(before[n], Let | Check)), None)
    if place is None:
        return None
    match before[place]:
        case Store(update.array, update.indices, Op("cast", (value,)), at=at):
            partial = Var("partial", value.dtype)
            before[place] = Let(partial, value, at=at)
            return partial
    return None


def as_store(update: Update, current: Expr | None = None) -> Store:
    old = build.cast(current or Load(update.array, update.indices), update.value.dtype)
    new = build.cast(build.op(update.op, old, update.value), update.array.dtype)
    return Store(update.array, update.indices, new, at=update.at)


def regroups(update: Update) -> bool:
    """Whether the update may work in the element's own type, and so be split into partial results."""
    element, value = update.array.dtype, update.value.dtype
    if element == value or (element.is_float and value.is_float):
        return not element.is_narrow_float
    return element.is_integer and value.is_integer and update.op in ("add", "mul", "and", "or", "xor")


def has_partial_results(loop: Parallel, array: Array, program: Program) -> bool:
    """Whether the loop's updates of `array` may be gathered apart from it, and merged afterwards.

    With `exact=True`, floats that one iteration adds to one element must reach it one by one.
    """

    def updates_in(block: Block) -> list[Update]:
        return [stmt for stmt in visit.walk(block) if isinstance(stmt, Update) and stmt.array is array]

    found = updates_in(loop.body)
    if program.options.exact and array.dtype.is_float:
        serial = (stmt for stmt in visit.walk(loop.body) if isinstance(stmt, For | While))
        if len(found) > 1 or any(updates_in((stmt,)) for stmt in serial):
            return False
    return all(map(regroups, found))
