"""Tunes a fast version for the sizes of the call that is being compiled.

    for u in 0..rows, with rows = 7 in the call     ->     guard rows == 7; for u in 0..7

Whatever a pass concludes from the example becomes a guard. When one fails, the runner compiles another
version for that call's class of size (`strides.size_class`), so a guard should hold for a whole class.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from dslc.ir import build, visit
from dslc.ir.artifact import Remark
from dslc.ir.hardware import Gpu, Hardware
from dslc.ir.nodes import (
    Aligned,
    Array,
    Block,
    Const,
    Expr,
    Guard,
    Holds,
    Op,
    Program,
    Small,
    Symbol,
    Var,
)
from dslc.ir.strides import MOST_CONSTANT_EXTENT
from dslc.passes.expressions import can_speculate
from dslc.passes.products.nests import outermost_nests
from dslc.passes.ranges import axes

LARGE_CALL = 1 << 12  # with fewer elements than this in all, no second compilation could pay
_MUCH_WORK = 1 << 16  # but it can for this many iterations of one nest, as broadcasting small arrays makes


class Sizes:
    """What the example says about a program's integers. Only a fast version has one to go by."""

    def __init__(self, program: Program) -> None:
        self.is_fast = any(isinstance(guard, Small) for guard in program.guards)
        self._params = {p.symbol: p for p in program.params if isinstance(p.symbol, Array)}
        self._extents = {extent for param in program.params for extent in param.shape}
        self._examples = {
            extent: build.const(value)
            for param in program.params
            if param.example and self.is_fast
            for extent, value in zip(param.shape, param.example.shape, strict=True)
        }
        self._definitions = visit.definitions(program.body)
        self._spellings: dict[Var, Expr | None] = {}
        self.guards: dict[Guard, None] = {}

    def in_extents(self, expr: Expr) -> Expr | None:
        """`expr` written in the arguments' extents alone, if it can be."""
        if isinstance(expr, Var) and expr in self._definitions:
            if expr not in self._spellings:
                self._spellings[expr] = self.in_extents(self._definitions[expr])
            return self._spellings[expr]
        if isinstance(expr, Op) and expr.args and can_speculate(expr):
            args = [arg for arg in map(self.in_extents, expr.args) if arg is not None]
            return build.op(expr.name, *args, dtype=expr.dtype) if len(args) == len(expr.args) else None
        return expr if isinstance(expr, Const) or expr in self._extents else None

    def value(self, expr: Expr) -> int | None:
        """In the example. This adds no guard, so only speed may depend on it."""
        spelt = self.in_extents(expr)
        folded = spelt and visit.rewrite(spelt, self._folded)
        return int(folded.value) if isinstance(folded, Const) else None

    def holds(self, condition: Expr, *, unseen: bool | None = None) -> bool | None:
        """Whether `condition` holds, guarded either way. With no example, `unseen` is assumed, if given."""
        spelt, seen = self.in_extents(condition), self.value(condition)
        if isinstance(spelt, Const):
            return bool(spelt.value)
        answer = unseen if seen is None else bool(seen)
        if spelt is None or answer is None or not self.is_fast:
            return None
        self.guards[Holds(spelt if answer else build.op("not", spelt))] = None
        return answer

    def has_assumed(self, condition: Expr) -> bool:
        spelt = self.in_extents(condition)
        return spelt is not None and Holds(spelt) in self.guards

    def power_of_two_over(self, expr: Expr) -> int | None:
        """The least one that `expr` does not exceed, guarded from both sides."""
        if (value := self.value(expr)) is None:
            return None
        bound = 1 << max(value - 1, 0).bit_length()
        self.holds(build.op("le", expr, bound))
        if bound > 1:
            self.holds(build.op("gt", expr, bound // 2))
        return bound

    def is_large(self) -> bool | None:
        """Whether the call has enough elements to be worth tuning for, guarded either way."""
        return self.holds(self.largeness()) if self._examples else None

    def largeness(self) -> Expr:
        counts = (build.product(param.shape) for param in self._params.values())
        return build.op("ge", reduce(build.add, counts), LARGE_CALL)

    def is_aligned(self, array: Array) -> bool:
        """Whether an argument starts at a multiple of 16 bytes, as one with no example is taken to."""
        example = self._params[array].example
        if not self.is_fast or (example and not example.is_aligned):
            return False
        self.guards[Aligned(array)] = None
        return True

    def guarded(self, program: Program) -> Program:
        """`program` with the guards for all that has been concluded."""
        return replace(program, guards=tuple(dict.fromkeys((*program.guards, *self.guards))))

    def _folded(self, node: Expr) -> Expr:
        if isinstance(node, Op):
            return build.op(node.name, *node.args, dtype=node.dtype)
        return self._examples.get(node, node) if isinstance(node, Var) else node


def short_extents(program: Program, hardware: Hardware) -> Program:
    """Makes a constant of each short extent that bounds an inner loop or is the length of a row."""
    sizes = Sizes(program)
    bounds = filter(None, map(sizes.in_extents, _inner_bounds(program.body)))
    used = {symbol for bound in bounds for symbol in visit.symbols(bound)}
    candidates = {
        extent: value
        for param in program.params
        for axis, extent in enumerate(param.shape)
        if (axis or extent in used) and (value := sizes.value(extent)) is not None
    }
    if isinstance(hardware, Gpu):  # its products take any extents in one text
        general = _of_products(program, sizes)
        candidates = {n: value for n, value in candidates.items() if n not in general}
    if not candidates:
        return program
    is_large = sizes.largeness()
    if nests := [count for count in _iterations(program.body, sizes, build.const(1)) if sizes.value(count)]:
        heaviest = max(nests, key=lambda count: sizes.value(count) or 0)
        is_large = build.op("or", is_large, build.op("ge", heaviest, _MUCH_WORK))
    short = {n: build.const(value) for n, value in candidates.items() if value <= MOST_CONSTANT_EXTENT}
    short = short if sizes.value(is_large) else {}
    for extent, constant in short.items():
        sizes.holds(build.op("eq", extent, constant))
    if long := [build.op("gt", n, MOST_CONSTANT_EXTENT) for n in candidates if n not in short]:
        sizes.holds(
            build.op("or", reduce(lambda a, b: build.op("and", a, b), long), build.op("not", is_large))
        )
    remarks = [
        Remark("sizes", f"this version is for `{n.name}` = {k.value}", program.at) for n, k in short.items()
    ]
    body = visit.substitute(program.body, short) if short else program.body
    return sizes.guarded(replace(program, body=body, remarks=(*program.remarks, *remarks)))


def _of_products(program: Program, sizes: Sizes) -> set[Symbol]:
    """The extents that measure a product with a launch of its own, and those that are equal to them."""
    stops = (stop for nest in outermost_nests(program.body) if not nest.batch for stop in nest.product.stops)
    found = {symbol for stop in filter(None, map(sizes.in_extents, stops)) for symbol in visit.symbols(stop)}
    for guard in program.guards:
        match guard:
            case Holds(Op("eq", (Var() as extent, Var() as other))) if extent in found or other in found:
                found |= {extent, other}
    return found


def _iterations(block: Block, sizes: Sizes, outer: Expr) -> Iterator[Expr]:
    """How often each loop's body runs, counting only the axes whose lengths follow from the extents."""
    for stmt in block:
        lengths = (
            sizes.in_extents(build.sub(stop, start)) for _, start, stop, step in axes(stmt) if step == 1
        )
        count = build.product([outer, *filter(None, lengths)])
        if axes(stmt):
            yield count
        for inner in visit.blocks(stmt):
            yield from _iterations(inner, sizes, count)


def _inner_bounds(block: Block, *, is_inner: bool = False) -> Iterator[Expr]:
    for stmt in block:
        for _, start, stop, _ in axes(stmt)[0 if is_inner else 1 :]:
            yield from (start, stop)
        for inner in visit.blocks(stmt):
            yield from _inner_bounds(inner, is_inner=is_inner or bool(axes(stmt)))


def constant_extents(program: Program) -> dict[Var, Const]:
    """Those that the guards fix."""
    found = {}
    for guard in program.guards:
        match guard:
            case Holds(Op("eq", (Var() as extent, Const() as value))):
                found[extent] = value
    return found
