"""Gives the matrix unit a loop that sums products along `k`, where the option `fidelity` lets it round.

parallel i, j:                                   each block of 2x4 tiles of (i, j):
    total = 0                                        each 32 of k: read 2 tiles of a and 4 of b; multiply all
    for k: total += a[i, k] * b[k, j]     ->         each tile of the block: the epilogue, with `total` given
    the epilogue
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from dslc.ir import build, visit
from dslc.ir.nodes import (
    Accumulate,
    Array,
    Assign,
    Block,
    Call,
    Const,
    Expr,
    For,
    If,
    Let,
    Load,
    Op,
    Parallel,
    Stmt,
    Symbol,
    Var,
)
from dslc.ir.types import F32, I64
from dslc.ir.visit import mentions
from dslc.passes.effects import Aliases, effects_of
from dslc.passes.sizes import Sizes
from dslc.passes.tt.layouts import SIDE, Faces, Span
from dslc.passes.tt.scalars import Scalars
from dslc.passes.tt.streams import Streams, clearing
from dslc.passes.tt.vector_unit import LANES

_BLOCKS = (2, 4), (2, 2), (1, 2), (1, 1)  # in tiles: the larger, the more often each operand tile is used
_ZERO = build.const(0)


@dataclass(frozen=True, slots=True, eq=False)
class Product:
    """The factors are elements, perhaps cast. The last two axes of the loop are the rows and the columns."""

    total: Var
    summed: For
    left: Expr
    right: Expr


def products_in(loop: Parallel, aliases: Aliases) -> list[Product]:
    """Those of each inner loop that does nothing else."""
    if len(loop.vars) < 2 or any(start != _ZERO for start in loop.starts):
        return []
    values: dict[Var, Expr] = {}
    for let in visit.walk(loop.body):
        if isinstance(let, Let) and not let.var.mutable:
            values[let.var] = visit.substitute_in(let.value, values)
    own = {symbol for stmt in visit.walk(loop.body) for symbol in visit.defined(stmt)}
    written, (row, column) = effects_of(loop.body).writes, loop.vars[-2:]

    def is_steady(symbol: Symbol) -> bool:
        is_written = isinstance(symbol, Array) and any(aliases.may_alias(symbol, each) for each in written)
        return symbol not in own and not is_written

    def product(stmt: Stmt, summed: For) -> Product | None:
        if not (
            isinstance(stmt, Accumulate) and (stmt.op, stmt.var.dtype) == ("add", F32) and stmt.var in own
        ):
            return None
        term = visit.substitute_in(stmt.value, values)
        if not (isinstance(term, Op) and term.name == "mul" and all(map(_is_element, term.args))):
            return None
        if not all(map(is_steady, set(visit.symbols(term)) - {summed.var})):
            return None
        for left, right in term.args, term.args[::-1]:
            if column not in visit.symbols(left) and row not in visit.symbols(right):
                return Product(stmt.var, summed, left, right)
        return None

    found: list[Product] = []
    for summed in _unconditional_loops(loop.body):
        varies = any(isinstance(s, Array) or s in own or s in loop.vars for s in visit.symbols(summed.stop))
        steps = [product(stmt, summed) for stmt in summed.body if not isinstance(stmt, Let)]
        if not varies and (summed.start, summed.step) == (_ZERO, 1) and all(steps):
            found += filter(None, steps)
    return found


def _unconditional_loops(block: Block) -> Iterator[For]:
    """A test that a loop has any trips is no condition."""
    for stmt in block:
        if isinstance(stmt, For):
            yield stmt
        elif isinstance(stmt, If):
            inner = _unconditional_loops(stmt.then)
            yield from (loop for loop in inner if stmt.condition == build.op("lt", loop.start, loop.stop))


def any_sum_of_products(loop: Parallel) -> Stmt | None:
    sums = (stmt for stmt in visit.walk(loop.body) if isinstance(stmt, Accumulate) and stmt.op == "add")
    return next((stmt for stmt in sums if isinstance(stmt.value, Op) and stmt.value.name == "mul"), None)


def epilogue(loop: Parallel, sums: dict[Product, Array]) -> Block:
    """The iteration, with each sum taken from its buffer."""

    def changed(block: Block) -> Block:
        done: list[Stmt] = []
        for stmt in block:
            ours = {product: buffer for product, buffer in sums.items() if product.summed is stmt}
            if not ours:
                done.append(visit.map_blocks(stmt, changed))
            for product, buffer in ours.items():
                total, whole = product.total, Load(buffer, (_ZERO,))
                last = next((each for each in reversed(done) if total in mentions(each)), None)
                is_fresh = isinstance(last, Let) and last.var is total and last.value == Const(0.0, F32)
                done.append(Assign(total, whole if is_fresh else build.add(total, whole), at=stmt.at))
        return tuple(done)

    return changed(loop.body)


def block_for(loop: Parallel, sizes: Sizes, cores: int) -> tuple[int, int]:
    """The largest that leaves work for every core."""
    counts = [sizes.value(stop) for stop in loop.stops]
    if None in counts:
        return _BLOCKS[0]
    for block in _BLOCKS:
        steps = (*[1] * (len(counts) - 2), *(tiles * SIDE for tiles in block))
        if prod(-(-(count or 0) // step) for count, step in zip(counts, steps, strict=True)) >= cores:
            break
    return block


def _is_element(factor: Expr) -> bool:
    return (
        _is_element(factor.args[0])
        if isinstance(factor, Op) and factor.name == "cast"
        else isinstance(factor, Load)
    )


def multiply(
    product: Product,
    down: Span,
    across: Span,
    block: tuple[int, int],
    sums: Array,
    scalars: Scalars,
    streams: Streams,
) -> None:
    """Leaves in `sums` the block of tiles that starts at these spans, row by row."""
    summed, at, (height, width) = product.summed, product.summed.at, block
    first = Var(f"{summed.var.name}_first", I64)
    depth = Span(summed.var, first, summed.stop)
    scalars.add_counter(summed.var)
    streams.compute.append(Call("acquire", at=at))
    stop = build.op("max", summed.stop, 1)  # a sum of nothing takes one tile of zeros
    with streams.inside(For(first, _ZERO, stop, SIDE, (), at=at)):
        left = _operand(product.left, height, down, depth, scalars, streams, is_left=True)
        right = _operand(product.right, width, across, depth, scalars, streams, is_left=False)
        counts = (left, build.const(height)), (right, build.const(width))
        streams.compute += (Call("wait", each, at=at) for each in counts)
        for slot in range(height * width):
            places = map(build.const, (*divmod(slot, width), slot))
            streams.compute.append(Call("matmul", (left, right, *places), at=at))
        streams.compute += (Call("pop", each, at=at) for each in counts)
    packs = (Call("pack", (build.const(slot), sums), at=at) for slot in range(height * width))
    streams.compute += Call("commit", at=at), *packs, Call("release", at=at)


def _operand(
    factor: Expr, tiles: int, span: Span, depth: Span, scalars: Scalars, streams: Streams, *, is_left: bool
) -> Array:
    """The reader's part: `tiles` of them along `span`, with zeros past the end of the sum."""
    name = next(symbol.name for symbol in visit.symbols(factor) if isinstance(symbol, Array))
    buffer, number, count = streams.buffer(name, tiles=2 * tiles), Var("tile", I64), build.const(tiles)
    own, base = (
        Span(span.var, build.add(span.first, build.mul(number, SIDE)), span.stop),
        build.mul(number, LANES),
    )
    layout = Faces(own, depth, base) if is_left else Faces(depth, own, base)
    value = scalars.define(build.temporary(f"{name}_item", F32), factor, streams.at)
    body = If(depth.is_ragged, (clearing(buffer, base),)), *streams.filling(layout, (buffer, value))
    streams.reader += Call("reserve", (buffer, count)), For(number, _ZERO, count, 1, body)
    streams.reader += Call("read_barrier"), Call("push", (buffer, count))
    return buffer
