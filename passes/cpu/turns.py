"""Turns squares of a transposing copy in registers, so that both sides move whole vectors.

    for i: for j: tile[j * 64 + i] = x[i * n + j]    ->    load 8 rows, zip them 3 times, store 8 columns

The edges that no square covers are copied one element at a time.
"""

from dataclasses import replace

from dslc.ir import build, visit
from dslc.ir.hardware import Cpu
from dslc.ir.nodes import Array, Block, Call, Expr, For, Lanes, Let, Load, Op, Stmt, Store, Var
from dslc.ir.types import Layout, Space
from dslc.passes.cpu.shares import define
from dslc.passes.cpu.transposes import READ_ELEMENTS
from dslc.passes.cpu.variation import Variation
from dslc.passes.effects import Aliases, effects_of, read_arrays

_MOST_ROWS = 16  # more would not fit in the registers


def turned(stmt: Stmt, cpu: Cpu, aliases: Aliases) -> Block | None:
    """The code for `stmt`, if it is two loops that copy across the axes into a private array."""
    match stmt:
        case For(step=1, body=[For(step=1, body=[Store() as copy]) | Lanes(body=[Store() as copy]) as loop]):
            outer, inner = stmt, For(loop.var, loop.start, loop.stop, 1, (copy,), at=loop.at)
        case _:
            return None
    source, target = copy.value, copy.array
    if not isinstance(source, Load) or target.type.space is not Space.PRIVATE or target.dtype.is_bool:
        return None
    bounds = {symbol for bound in visit.expressions(inner) for symbol in visit.symbols(bound)}
    if source.array.type.layout is Layout.BYTES or aliases.may_alias(source.array, target):
        return None
    for read, written in ((outer.var, inner.var), (inner.var, outer.var)):
        if outer.var not in bounds and _runs_along(source, read) and _runs_along(copy, written):
            width = min(_MOST_ROWS, cpu.vector_bytes // target.dtype.size)
            return _in_squares(outer, inner, _square(copy, source, read, written, width), width)
    return None


def with_next_tile_requested(block: Block, given: set[Array], cpu: Cpu) -> Block:
    """Lets the loop that empties a turned tile prefetch the next tile's rows, which no processor foresees."""
    for fill in block:
        match fill, block[-1]:
            case For(body=[For() as along]) as rows, For(step=1) as drain if rows.step == along.step > 1:
                loads = (part for part in visit.walk_expressions(along.body) if isinstance(part, Load))
                load = next(loads, None)
                is_emptied = effects_of(along.body).writes & read_arrays(drain.body)
                if load and load.array in given and is_emptied and _runs_along(load, along.var):
                    request = _request(load, rows, along, drain.var, cpu)
                    block = (*block[:-1], replace(drain, body=(*request, *drain.body)))
    return block


def _request(load: Load, rows: For, along: For, trip: Var, cpu: Cpu) -> Block:
    """Each trip asks for its share of the rows."""
    row, size = replace(rows.var, name="next_row"), READ_ELEMENTS * load.array.dtype.size
    index = visit.rewrite(
        visit.substitute_in(load.indices[0], {rows.var: row, along.var: along.start}), _tidy
    )
    local = {symbol for stmt in along.body for symbol in visit.defined(stmt)}
    if row.dtype != trip.dtype or not local.isdisjoint(visit.symbols(index)):
        return ()
    ahead, lines = build.const(size), build.const(max(1, size // cpu.line_bytes))
    call = Call("prefetch_far", (load.array, index, ahead, lines), at=rows.at)
    return (For(row, build.add(rows.start, trip), rows.stop, READ_ELEMENTS, (call,), at=rows.at),)


def _tidy(expr: Expr) -> Expr:
    return build.add(*expr.args, plain=expr.plain) if isinstance(expr, Op) and expr.name == "add" else expr


def _runs_along(access: Load | Store, var: Var) -> bool:
    return Variation(var, ()).stride(access.indices[0]) == 1


def _square(copy: Store, source: Load, read: Var, written: Var, width: int) -> Block:
    def shifted(index: Expr, var: Var, distance: int) -> tuple[Expr]:
        return (visit.substitute_in(index, {var: build.add(var, distance, plain=True)}),)

    code: list[Stmt] = []
    loads = (Load(source.array, shifted(source.indices[0], written, k), width) for k in range(width))
    rows = [define(f"row_{k}", load, code) for k, load in enumerate(loads)]
    for turn in range(1, width.bit_length()):
        pairs = zip(rows[: width // 2], rows[width // 2 :], strict=True)
        zipped = [build.op(name, *pair) for pair in pairs for name in ("zip_low", "zip_high")]
        rows = [define(f"turn{turn}_{k}", value, code) for k, value in enumerate(zipped)]
    code += (Store(copy.array, shifted(copy.indices[0], read, k), row) for k, row in enumerate(rows))
    return tuple(replace(stmt, at=copy.at) for stmt in code)


def _in_squares(outer: For, inner: For, square: Block, width: int) -> Block:
    code: list[Let] = []
    for loop in (outer, inner):
        count = build.sub(build.op("max", loop.stop, loop.start), loop.start)
        covered = build.mul(build.op("floor_div", count, width, plain=True), width, plain=True)
        whole = Var(f"{loop.var.name}_whole", loop.var.dtype)
        code.append(Let(whole, build.add(loop.start, covered, plain=True), at=outer.at))
    outer_whole, inner_whole = (let.var for let in code)
    squares = replace(inner, stop=inner_whole, step=width, body=square)
    nests = (
        replace(outer, stop=outer_whole, step=width, body=(squares,)),
        replace(outer, stop=outer_whole, body=(replace(inner, start=inner_whole),)),
        replace(outer, start=outer_whole, body=(inner,)),
    )
    return (*code, *(new for nest in nests for new in visit.clone((nest,))))
