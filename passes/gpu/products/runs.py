"""How an element moves as a variable goes through a run of adjacent values, and when the run is aligned."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import reduce

from dslc.ir import build, visit
from dslc.ir.nodes import Alloc, Array, Const, Expr, For, Holds, Load, Op, Program, Var
from dslc.ir.strides import WIDE_BYTES
from dslc.ir.types import Layout
from dslc.passes.extents import equal_extents
from dslc.passes.places import free_axes
from dslc.passes.sizes import Sizes


class Motion(Enum):
    STILL = auto()
    IN_STEP = auto()  # by one, from a multiple of the run's length
    BY_ONE = auto()
    OTHER = auto()


def motion(expr: Expr, var: Var, run: int) -> Motion:
    """As `var` takes `run` values from a multiple of `run`."""
    if var not in visit.symbols(expr):
        return Motion.STILL
    if expr is var:
        return Motion.IN_STEP
    motions = [motion(operand, var, run) for operand in visit.operands(expr)]
    if set(motions) == {Motion.STILL}:
        return Motion.STILL
    match expr, motions:
        case Op(name, (_, Const(amount))), [Motion.IN_STEP, _] if amount % run == 0:
            if name in ("floor_div", "lt", "ge") and amount > 0:
                return Motion.STILL
            if name in ("add", "sub") or (name == "mod" and amount > 0):
                return Motion.IN_STEP
    moving = (Motion.IN_STEP, Motion.BY_ONE)
    match expr, motions:
        case Op("add" | "sub"), [first, Motion.STILL] if first in moving:
            return Motion.BY_ONE
        case Op("add"), [Motion.STILL, second] if second in moving:
            return Motion.BY_ONE
        case Op("select"), [Motion.STILL, first, second] if first in moving and second in moving:
            return first if first is second else Motion.BY_ONE
    return Motion.OTHER


def is_adjacent(element: Load, var: Var, run: int) -> bool:
    """Whether the run's elements are neighbours in memory."""
    unit = element.array.type.unit_axis
    motions = [motion(index, var, run) for index in element.indices]
    if unit is None or motions.pop(unit) not in (Motion.IN_STEP, Motion.BY_ONE):
        return False
    return set(motions) <= {Motion.STILL}


def nearest_axis(value: Expr, variables: tuple[Var, Var]) -> int:
    """Which of two variables moves least through the memory that `value` reads. The second wins a tie."""

    def weight(var: Var) -> int:
        return sum(
            load.dtype.size
            for load in visit.subexpressions(value)
            if isinstance(load, Load) and {*variables} <= {*visit.symbols(load)}
            if var in visit.symbols(load.indices[0 if load.array.type.layout is Layout.COLUMNS else -1])
        )

    return int(weight(variables[1]) >= weight(variables[0]))


@dataclass(frozen=True, slots=True)
class Needs:
    """What makes some runs aligned: conditions on extents, and arguments that start and stride well."""

    conditions: tuple[Expr, ...] = ()
    arrays: tuple[Array, ...] = ()

    def __or__(self, other: "Needs") -> "Needs":
        return Needs(tuple(dict.fromkeys(self.conditions + other.conditions)), self.arrays + other.arrays)

    def beyond(self, known: "Needs") -> "Needs":
        """Without the conditions that follow from those `known`."""

        def follows(condition: Expr) -> bool:
            return any(_implies(each, condition) for each in known.conditions)

        return Needs(tuple(each for each in self.conditions if not follows(each)), self.arrays)

    @property
    def condition(self) -> Expr:
        return reduce(lambda a, b: build.op("and", a, b), self.conditions) if self.conditions else build.TRUE


def _implies(first: Expr, second: Expr) -> bool:
    match first, second:
        case Op(_, (Op("mod", (a, Const(factor))), _)), Op(_, (Op("mod", (b, Const(divisor))), _)):
            return a == b and factor % divisor == 0
    return False


class Alignments:
    def __init__(self, program: Program, sizes: Sizes) -> None:
        self._sizes, statements = sizes, list(visit.walk(program.body))
        self._params = {param.symbol: param for param in program.params if isinstance(param.symbol, Array)}
        self._shapes = {stmt.array: stmt.shape for stmt in statements if isinstance(stmt, Alloc)}
        self._shapes |= {array: param.shape for array, param in self._params.items()}
        self._definitions = visit.definitions(program.body)
        self._definitions.update(equal_extents(program).items())
        self._loops = {stmt.var: stmt for stmt in statements if isinstance(stmt, For)}

    def of_run(self, element: Load, var: Var, run: int) -> Needs | None:
        """For `element` to lie at a multiple of `run` elements wherever `var` is one, if that can be had."""
        array, unit = element.array, element.array.type.unit_axis
        if unit is None or array not in self._shapes or not is_adjacent(element, var, run):
            return None
        has_rows = array.type.rank > 1 and array.type.layout is Layout.CONTIGUOUS
        start = self.of_multiple(element.indices[unit], run, var)
        row = self.of_multiple(self._shapes[array][-1], run) if has_rows else Needs()
        return start and row and start | row | Needs(arrays=(array,) * (array in self._params))

    def of_multiple(self, value: Expr, factor: int, given: Var | None = None) -> Needs | None:
        """For `value` to be a multiple of `factor`, as `given` is."""
        if value is given or factor == 1:
            return Needs()
        match value:
            case Const(number):
                return None if number % factor else Needs()
            case Var() if value in self._definitions:
                return self.of_multiple(self._definitions[value], factor, given)
            case Var() if value in self._loops and self._loops[value].step % factor == 0:
                return self.of_multiple(self._loops[value].start, factor, given)
            case Op("mul", operands):
                found = [self.of_multiple(each, factor, given) for each in operands]
                if Needs() in found or self._sizes.in_extents(value) is None:
                    return min(filter(None, found), key=lambda needs: len(needs.conditions), default=None)
        if (spelt := self._sizes.in_extents(value)) is not None:
            return Needs((build.op("eq", build.op("mod", spelt, factor), 0),))
        if isinstance(value, Op) and value.name in ("add", "sub", "min", "max", "mod", "select"):
            first, second = (self.of_multiple(each, factor, given) for each in value.args[-2:])
            return first and second and first | second
        return None

    def are_met(self, needs: Needs) -> bool:
        """In the example, and then under guards. With no example, they are taken to be."""
        examples = [self._params[array].example for array in needs.arrays]
        if not self._sizes.is_fast or any(e and not (e.is_aligned and e.has_aligned_rows) for e in examples):
            return False
        if not self._sizes.holds(needs.condition, unseen=True):
            return False
        for array in needs.arrays:
            self._sizes.is_aligned(array)
            for axis in free_axes(array.type):
                rest = build.op("mod", self._params[array].strides[axis], WIDE_BYTES // array.dtype.size)
                self._sizes.guards[Holds(build.op("eq", rest, 0))] = None
        return True
