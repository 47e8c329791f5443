"""What code costs on a CPU, in additions: to choose between ways to run it, and to size threads' shares."""

from functools import partial, reduce
from math import prod

from dslc.ir import build, visit
from dslc.ir.hardware import LONGEST_SHUFFLED_STEP, Cpu
from dslc.ir.nodes import (
    Array,
    Block,
    Check,
    Const,
    Expr,
    For,
    If,
    Lanes,
    Let,
    Load,
    Op,
    Program,
    Stmt,
    Store,
    Update,
    While,
)
from dslc.ir.ops import OPS
from dslc.ir.types import F64, Layout
from dslc.passes.cpu.variation import Variation
from dslc.passes.expressions import is_index_arithmetic
from dslc.passes.ranges import Ranges, axes

_TYPICAL_TRIPS = 64  # of a loop whose count is not a constant
# Of a loop whose count not even the arguments bound. Waking threads in vain costs less than not waking them.
_MANY_TRIPS = 1024
_MOST_BELIEVABLE_TRIPS = 1 << 24
_RAGGED_TRIPS = 16  # of a loop whose bounds come from the data, as a sparse row's do
# What an access costs in each lane, by how its lanes lie. A scalar's would cost one.
_SHUFFLED, _EVENLY_SPACED, _ANYWHERE, _CONFLICTING = 0.25, 2, 7, 16
_CONFLICTING_BYTES = 2048  # lanes that are a multiple of this apart evict each other from the first cache


def own_cost(stmt: Stmt) -> int:
    """Of one run of a scalar statement, without its blocks."""
    parts = (part for expr in visit.expressions(stmt) for part in visit.subexpressions(expr))
    return sum(map(_node_cost, parts)) + isinstance(stmt, Store | Check | If) + 3 * isinstance(stmt, Update)


def data_cost(stmt: Stmt) -> int:
    """The same without index arithmetic, which the C++ compiler takes out of a loop."""

    def of(expr: Expr) -> int:
        if is_index_arithmetic(expr):
            return 0
        return _node_cost(expr) + sum(map(of, visit.operands(expr)))

    return sum(map(of, visit.expressions(stmt)))


def _node_cost(expr: Expr) -> int:
    return OPS[expr.name].cost if isinstance(expr, Op) else isinstance(expr, Load)


class Costs:
    def __init__(self, program: Program, ranges: Ranges, cpu: Cpu) -> None:
        self.ranges, self._cpu = ranges, cpu
        self._shapes = {param.symbol: param.example.shape for param in program.params if param.example}
        self._loaded: set[Expr] = set()
        self._values = visit.definitions(program.body)
        for let in (s for s in visit.walk(program.body) if isinstance(s, Let) and s.var.dtype.is_integer):
            if self._is_data(let.value):
                self._loaded.add(let.var)

    def _is_data(self, expr: Expr) -> bool:
        return any(isinstance(part, Load) or part in self._loaded for part in visit.subexpressions(expr))

    def constant_trips(self, start: Expr, stop: Expr, step: int = 1) -> int | None:
        low, high = self.ranges.interval(build.sub(stop, start))
        return len(range(0, low, step)[: _MOST_BELIEVABLE_TRIPS + 1]) if low == high else None

    def trips(self, start: Expr, stop: Expr, step: int = 1) -> int:
        known = self.constant_trips(start, stop, step)
        if known is not None:
            return known
        low, high = self.ranges.interval(build.sub(stop, start))
        is_ragged = self._is_data(start) and self._is_data(stop)
        return max(
            1, min(_RAGGED_TRIPS if is_ragged else _TYPICAL_TRIPS, (high if step > 0 else -low) // abs(step))
        )

    def repeats(self, stmt: Stmt) -> int:
        """How often the blocks of `stmt` typically run."""
        count = _TYPICAL_TRIPS if isinstance(stmt, While) else 1
        for _, start, stop, step in axes(stmt):
            count *= self.trips(start, stop, step)
        return count

    def of_vector(self, block: Block, variation: Variation, width: int) -> float:
        """Of running `block` once, on `width` lanes."""
        total = 0.0
        for stmt in block:
            total += own_cost(stmt) + self.lane_by_lane(stmt, variation) * width
            if inner := visit.blocks(stmt):
                cost = sum(self.of_vector(arm, variation, width) for arm in inner)
                if variation.diverges(stmt):
                    # Lanes wait for the slowest, and masks must be kept.
                    cost = cost * (1 if isinstance(stmt, If) else 1.5) + 3
                elif isinstance(stmt, If):
                    cost /= 2
                total += self.repeats(stmt) * (cost + (not isinstance(stmt, If)))
        return total

    def work(self, block: Block) -> Expr:
        """Of running `block` once, as an `f64` that the plan can compute from the arguments."""
        total: Expr = build.const(sum(map(own_cost, block)), F64)
        for stmt in block:
            for inner in filter(None, visit.blocks(stmt)):
                total = build.add(total, build.mul(self._most_repeats(stmt), self.work(inner)))
        return total

    def _most_repeats(self, stmt: Stmt) -> Expr:
        if not isinstance(stmt, For | Lanes):
            return build.const(_MANY_TRIPS if isinstance(stmt, While) else 1, F64)
        step = stmt.step if isinstance(stmt, For) else stmt.width
        low, high = (stmt.start, stmt.stop) if step > 0 else (stmt.stop, stmt.start)
        span = self._at_most(high, low)
        if span is None or (isinstance(span, Const) and span.value > _MOST_BELIEVABLE_TRIPS):
            return build.const(_MANY_TRIPS, F64)
        return build.mul(build.cast(build.op("max", span, 0), F64), build.const(1 / abs(step), F64))

    def _at_most(self, high: Expr, low: Expr) -> Expr | None:
        """A bound on `high - low`. One part of a long loop is no longer than a part may be, nor than all."""
        length = self.ranges.upper_bound(build.sub(high, low))
        if length is not None and not isinstance(length, Const):
            return length
        ends = (self._outside(high),) if self.ranges.interval(low)[0] >= 0 else ()
        bounds = [bound for bound in (length, *ends) if bound is not None]
        return reduce(partial(build.op, "min"), bounds) if bounds else None

    def _outside(self, expr: Expr) -> Expr | None:
        """A bound on `expr` in the arguments alone, which takes the operand of a `min` that they decide."""
        match self._values.get(expr, expr):
            case Op("min", args):
                bounds = [bound for bound in map(self._outside, args) if bound is not None]
                return reduce(partial(build.op, "min"), bounds) if bounds else None
            case Op("floor_div", (value, Const(divisor))) if divisor > 0:
                return (bound := self._outside(value)) and build.op("floor_div", bound, int(divisor))
        return self.ranges.upper_bound(expr)

    def lane_by_lane(self, stmt: Stmt, variation: Variation) -> float:
        """What each lane adds to a statement's cost, where no single instruction does the work."""
        cost = 0.0
        for part in (part for expr in visit.expressions(stmt) for part in visit.subexpressions(expr)):
            match part:
                case Load() if not variation.is_uniform(part):
                    cost += self._access(part, variation)
                case Op("floor_div" | "mod", (_, divisor)) if not variation.is_uniform(part):
                    cost += 0 if isinstance(divisor, Const) and part.dtype.is_integer else OPS[part.name].cost
        if isinstance(stmt, Store | Update) and (each := self._access(stmt, variation)):
            cost += each + 0.25 if isinstance(stmt, Store) else max(each, _EVENLY_SPACED) + 4
        return cost

    def _access(self, access: Load | Store | Update, variation: Variation) -> float:
        array, indices = access.array, access.indices
        if variation.is_adjacent(array, indices):
            return 0
        if array in variation.private or any(map(variation.depends_on_data, indices)):
            return _ANYWHERE
        if self._conflicts(access, variation):
            return _CONFLICTING
        can_shuffle = isinstance(access, Load) or self._cpu.name == "avx512"
        step = self._step(access, variation)
        if step is not None:
            return _SHUFFLED if can_shuffle and 0 < abs(step) <= LONGEST_SHUFFLED_STEP else _EVENLY_SPACED
        if isinstance(access, Load) and self._cpu.name == "avx512" and self._is_nearby(access, variation):
            return _SHUFFLED * 2
        return _EVENLY_SPACED + 1

    def _conflicts(self, access: Load | Store | Update, variation: Variation) -> bool:
        """Going by the call that is being compiled."""
        array, shape = access.array, self._shapes.get(access.array)
        moving = [axis for axis, index in enumerate(access.indices) if not variation.is_uniform(index)]
        if not shape or not moving or array.type.layout is not Layout.CONTIGUOUS:
            return False
        return prod(shape[moving[-1] + 1 :]) * array.dtype.size % _CONFLICTING_BYTES == 0

    def _is_nearby(self, load: Load, variation: Variation) -> bool:
        moving = [axis for axis, index in enumerate(load.indices) if not variation.is_uniform(index)]
        strides = (self._stride(load.array, axis) for axis in moving)
        is_short = all(stride is not None and stride <= LONGEST_SHUFFLED_STEP for stride in strides)
        return is_short and all(map(variation.follows_counter, load.indices))

    def _step(self, access: Load | Store | Update, variation: Variation) -> int | None:
        """The elements between one lane and the next, if that is a constant."""
        total = 0
        for axis, index in enumerate(access.indices):
            if (steps := variation.stride(index)) != 0:
                if steps is None or (stride := self._stride(access.array, axis)) is None:
                    return None
                total += steps * stride
        return total

    def _stride(self, array: Array, axis: int) -> int | None:
        if array.type.layout is not Layout.BYTES and axis == array.type.unit_axis:
            return 1
        if array.type.layout is not Layout.CONTIGUOUS or array not in self.ranges.shapes:
            return None
        extents = [self.ranges.facts.interval(extent) for extent in self.ranges.shapes[array][axis + 1 :]]
        return prod(low for low, _ in extents) if all(low == high for low, high in extents) else None
