"""Works in tiles where a loop reads along one axis and writes along another.

    for i, j in parallel(n, m):          for each tile:
        out[j, i] = x[i, j]        ->        copy the tile of x, turned, into x_tile
                                             for j, i in the tile: out[j, i] = x_tile[j, i]

Memory then sees whole cache lines on both sides, and the tile stays in the first cache. The vectorizer
turns it in registers.
"""

from dataclasses import replace

from dslc.ir import build, visit
from dslc.ir.artifact import Remark
from dslc.ir.hardware import Cpu, Hardware
from dslc.ir.nodes import Alloc, Array, Block, Expr, Let, Load, Parallel, Program, Stmt, Store, Var
from dslc.ir.types import ArrayType, Space
from dslc.passes.cpu.variation import Variation
from dslc.passes.effects import Aliases, effects_of

_WRITTEN_LINES, READ_ELEMENTS = 4, 64  # a tile's extents


def transposes(program: Program, hardware: Hardware) -> Program:
    assert isinstance(hardware, Cpu)
    if "coalesce" in program.options.disable:
        return program
    aliases, remarks = Aliases(program), list(program.remarks)

    def rule(stmt: Stmt) -> Block:
        if not isinstance(stmt, Parallel) or not (found := _crossed_loads(stmt, aliases)):
            return (stmt,)
        remarks.append(Remark("coalesce", "reads and writes run along different axes: tiled", stmt.at))
        return (_tiled(stmt, *found, hardware),)

    body = visit.transform(program.body, rule)
    return replace(program, body=body, remarks=tuple(remarks))


def _crossed_loads(loop: Parallel, aliases: Aliases) -> tuple[Var, Var, list[Load]] | None:
    """The axis that a store runs along, another that loads run along instead, and those loads."""
    effects = effects_of(loop.body)
    if len(loop.vars) < 2 or effects.leaves or effects.prints or any(map(visit.blocks, loop.body)):
        return None
    along = {var: Variation(var, loop.body) for var in loop.vars}
    local = {symbol for stmt in loop.body for symbol in visit.defined(stmt)}
    loads = [
        expr
        for expr in dict.fromkeys(visit.walk_expressions(loop.body))
        if isinstance(expr, Load) and local.isdisjoint(visit.symbols(expr))
        if not any(aliases.changes(effects, s) for s in visit.symbols(expr) if isinstance(s, Array))
    ]
    stores = [stmt for stmt in loop.body if isinstance(stmt, Store)]
    for written in loop.vars:
        if any(along[written].is_adjacent(store.array, store.indices) for store in stores):
            across = [load for load in loads if not along[written].is_uniform(load)]
            for read in (var for var in loop.vars if var is not written):
                if crossed := [load for load in across if along[read].is_adjacent(load.array, load.indices)]:
                    return written, read, crossed
    return None


def _tiled(loop: Parallel, written: Var, read: Var, loads: list[Load], cpu: Cpu) -> Parallel:
    per_line = cpu.line_bytes // max(load.dtype.size for load in loads)
    extents = {written: _WRITTEN_LINES * per_line, read: READ_ELEMENTS}
    grid = {var: (start, stop) for var, start, stop in zip(loop.vars, loop.starts, loop.stops, strict=True)}
    code: list[Stmt] = []
    inside: dict[Var, Var] = {}
    counts: dict[Var, Expr] = {}
    places: dict[Var, Expr] = {}
    for var, extent in extents.items():
        start, stop = grid.pop(var)
        tile, corner = replace(var, name=f"{var.name}_tile"), replace(var, name=f"{var.name}0")
        count, inside[var] = replace(var, name=f"{var.name}_count"), replace(var)
        grid[tile] = build.const(0), build.ceil_div(build.sub(build.op("max", stop, start), start), extent)
        code.append(Let(corner, build.add(start, build.mul(tile, extent)), at=loop.at))
        code.append(Let(count, build.op("min", extent, build.sub(stop, corner)), at=loop.at))
        counts[var], places[var] = count, build.add(corner, inside[var])

    def over(order: tuple[Var, Var], body: Block) -> Block:
        ranges = (build.const(0),) * 2, tuple(counts[var] for var in order)
        axes = tuple(inside[var] for var in order)
        return visit.clone((Parallel(axes, *ranges, visit.substitute(body, places), at=loop.at),))

    staged: dict[Expr, Expr] = {}
    for load in loads:
        copy = Array(f"{load.array.name}_tile", ArrayType(load.dtype, 2, space=Space.PRIVATE))
        index = inside[read], inside[written]
        code.append(Alloc(copy, (build.const(extents[read]), build.const(extents[written])), at=loop.at))
        code += over((written, read), (Store(copy, index, load, at=loop.at),))
        staged[load] = Load(copy, index)
    code += over((read, written), visit.rewrite_block(loop.body, lambda expr: staged.get(expr, expr)))
    starts, stops = zip(*grid.values(), strict=True)
    return Parallel(tuple(grid), starts, stops, tuple(code), at=loop.at)
