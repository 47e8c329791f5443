"""Adds the guards that make a version fast, and tests guards against real arguments."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from dslc.ir import build, strides, visit
from dslc.ir.hardware import Cpu, Gpu, Hardware, Tensix
from dslc.ir.nodes import (
    Aligned,
    Alloc,
    Array,
    Bind,
    Block,
    Contract,
    Disjoint,
    Expr,
    Guard,
    Holds,
    Let,
    Load,
    Op,
    Overlap,
    Parallel,
    Program,
    Small,
    Var,
    View,
)
from dslc.ir.strides import SMALL_EXTENT
from dslc.ir.types import I64, Layout
from dslc.passes.dependence import Independence, accesses
from dslc.passes.effects import written_arrays
from dslc.passes.ranges import axes

_Pair = tuple[Array, Array]


def assume_disjoint(program: Program, hardware: Hardware) -> Program:
    """No written argument overlaps itself or another.

    Where it makes no difference to the result, two may be the same array. A GPU's first version does
    without that freedom, since `__restrict__` is worth more there. So does Tensix's of a matrix product,
    which can then be fused for the matrix unit. There, a call in place gets a version of its own.
    """
    arrays, written = _arrays(program), written_arrays(program)
    guards: list[Guard] = [
        Disjoint(array, array)
        for array in arrays
        if array in written and array.type.layout is not Layout.CONTIGUOUS
    ]
    has_product = any(isinstance(stmt, Contract) for stmt in visit.walk(program.body))
    is_strict = isinstance(hardware, Gpu) or (isinstance(hardware, Tensix) and has_product)
    allows_same = not (is_strict and any(isinstance(guard, Small) for guard in program.guards))
    in_place = _InPlace(program)
    pairs = [pair for pair in itertools.combinations(arrays, 2) if not written.isdisjoint(pair)]
    same = [] if allows_same else _twins_among(pairs, program)
    if not all(itertools.starmap(in_place.works, same)):
        same = []  # no fast version can serve this call, so this one may as well serve others
    lenient = pairs if allows_same else []
    if isinstance(hardware, Cpu) and has_product and any(isinstance(g, Small) for g in program.guards):
        lenient = _twins_among(pairs, program)  # a product is not written where its factor may lie
    are_same, may_be_same = set(same), set(lenient)
    for pair in pairs:
        guards.append(
            Disjoint(*pair, or_same=pair in are_same or (pair in may_be_same and in_place.works(*pair)))
        )
    # Without `Overlap`, calls with separate arrays would run this version too.
    guards = [*itertools.starmap(Overlap, same), *program.guards, *guards]
    return replace(program, guards=tuple(guards), body=_read_in_place(program.body, same, written))


def _twins_among(pairs: list[_Pair], program: Program) -> list[_Pair]:
    """Those that are the very same view in the example."""
    firsts = {
        param.symbol: (param.example and param.example.twin) or param.symbol for param in program.params
    }
    return [(first, second) for first, second in pairs if firsts[first] is firsts[second]]


def _read_in_place(body: Block, same: list[_Pair], written: set[Array]) -> Block:
    """Reads each input through the output that it is, so that the passes see one array and not two rivals.

    Writes keep their names, since those decide which arguments must be writeable.
    """
    outputs = {
        read: output
        for pair in same
        for read, output in (pair, pair[::-1])
        if read not in written and read.type == output.type
    }

    def redirected(expr: Expr) -> Expr:
        return replace(expr, array=outputs.get(expr.array, expr.array)) if isinstance(expr, Load) else expr

    return visit.rewrite_block(body, redirected) if outputs else body


class _InPlace:
    def __init__(self, program: Program) -> None:
        self.independence = Independence(program)
        statements = list(visit.walk(program.body))
        self.loops = [(stmt, accesses(stmt.body)) for stmt in statements if isinstance(stmt, Parallel)]
        self.rebinds = any(isinstance(s, Bind) or (isinstance(s, View) and s.joins_axes) for s in statements)

    def works(self, first: Array, second: Array) -> bool:
        """Whether parallel iterations stay independent if the two are one array."""
        if self.rebinds or (first.dtype, first.type.rank) != (second.dtype, second.type.rank):
            return False
        for loop, found in self.loops:
            group = [access for access in found if access.array in (first, second)]
            mixes = len({access.array for access in group}) == 2 and any(access.writes for access in group)
            if mixes and not self.independence.keep_apart(loop.vars, group):
                return False
            # `widen` gives colliding updates an `f32` shadow only if their array has no other name.
            if mixes and first.dtype.is_narrow_float and self._collide_within(loop, {first, second}):
                return False
        return True

    def _collide_within(self, loop: Parallel, arrays: set[Array]) -> bool:
        nest = (stmt for stmt in visit.walk((loop,)) if isinstance(stmt, Parallel))
        return any(arrays.intersection(self.independence.contested(inner)) for inner in nest)


def assume_small(program: Program, hardware: Hardware) -> Program:
    """Arrays, and the integer arguments that measure them, are small enough for 32-bit indices."""
    guards: list[Guard] = [Small(array) for array in _arrays(program)]
    for blocks, threads in zip(program.grid, program.options.threads or (), strict=False):
        is_small = build.op("and", build.op("ge", blocks, 0), build.op("lt", blocks, SMALL_EXTENT // threads))
        guards.append(Holds(is_small))
    measures = _measures(program) - set(program.grid)
    for param in program.params:
        if param.symbol in measures and isinstance(param.symbol, Var) and param.symbol.dtype == I64:
            above, below = (
                build.op("gt", param.symbol, -SMALL_EXTENT),
                build.op("lt", param.symbol, SMALL_EXTENT),
            )
            guards.append(Holds(build.op("and", above, below)))
    return replace(program, guards=(*guards, *program.guards))


def _arrays(program: Program) -> list[Array]:
    return [param.symbol for param in program.params if isinstance(param.symbol, Array)]


def _measures(program: Program) -> set[Expr]:
    """The variables that are added or multiplied into an index, a loop's bounds or a shape.

    A seed that reaches an index by way of a hash is not among them, and may use all its bits.
    """
    statements = list(visit.walk(program.body))
    definitions: dict[Expr, Expr] = {stmt.var: stmt.value for stmt in statements if isinstance(stmt, Let)}
    pending = [index for access in accesses(program.body) for index in access.indices]
    pending += [bound for stmt in statements for _, start, stop, _ in axes(stmt) for bound in (start, stop)]
    pending += [extent for stmt in statements if isinstance(stmt, Alloc) for extent in stmt.shape]
    found: set[Expr] = set()
    while pending:
        expr = pending.pop()
        if isinstance(expr, Var) and expr not in found:
            found.add(expr)
            pending += [definitions[expr]] if expr in definitions else []
        elif isinstance(expr, Op) and expr.name in ("add", "sub", "mul", "neg", "min", "max", "wrap_index"):
            pending += expr.args
        elif isinstance(expr, Op) and expr.name in ("floor_div", "mod"):
            pending.append(expr.args[expr.name == "mod"])
    return found


def guards_hold(program: Program, values: list[Any]) -> bool:
    """Whether a call would run this version. `values` has what each captured read found."""
    arrays: dict[Array, np.ndarray[Any, Any]] = {}
    constants: dict[Var, Expr] = {}
    for param in program.params:
        value = values[param.source]
        if isinstance(param.symbol, Array):
            arrays[param.symbol] = value
            constants |= dict(zip(param.shape, map(build.const, value.shape), strict=True))
        else:
            constants[param.symbol] = build.const(value, param.symbol.dtype)

    def fold(expr: Expr) -> Expr:
        if isinstance(expr, Op):
            return build.op(expr.name, *expr.args, dtype=expr.dtype)
        return constants.get(expr, expr) if isinstance(expr, Var) else expr

    def holds(guard: Guard) -> bool:
        if isinstance(guard, Holds):
            return visit.rewrite(guard.condition, fold) == build.TRUE
        if isinstance(guard, Small):
            return strides.is_small(arrays[guard.array], in_bytes=guard.array.type.layout is Layout.BYTES)
        if isinstance(guard, Aligned):
            return strides.is_aligned(arrays[guard.array])
        if isinstance(guard, Overlap):
            return not strides.are_disjoint(arrays[guard.first], arrays[guard.second], or_same=False)
        if guard.first is guard.second:
            return strides.has_distinct_elements(arrays[guard.first])
        return strides.are_disjoint(arrays[guard.first], arrays[guard.second], or_same=guard.or_same)

    return all(map(holds, program.guards))
