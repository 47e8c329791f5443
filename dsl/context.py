"""The state of one translation: where statements go, and what each name holds."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from dslc.dsl.captures import Captures
from dslc.dsl.liveness import Liveness
from dslc.dsl.promotion import PYTHON_FLOAT, PYTHON_INT, Type
from dslc.dsl.source import Definition, locate
from dslc.dsl.values import (
    NONE,
    ArrayValue,
    Function,
    Literal,
    Memory,
    Number,
    Scalar,
    Static,
    Text,
    Tuple,
    Value,
)
from dslc.ir import limits
from dslc.ir.artifact import Message
from dslc.ir.build import TRUE, temporary
from dslc.ir.errors import CompileError, Location
from dslc.ir.nodes import MAX_EXTENT, Check, Const, Expr, Let, Op, Param, Stmt, Var
from dslc.ir.ops import OPS
from dslc.ir.options import Options
from dslc.ir.types import F32, F64, I64, DType

OpenBlock = list[Stmt]

_LARGEST_MULTIPLE = 1 << 24
_LARGEST_EXPRESSION = 128  # in nodes: a larger one gets a variable, so that no pass meets a deep one


@dataclass(frozen=True, slots=True)
class Pending(Stmt):
    """Room for statements that are not known yet, such as the assignments that a later join needs."""

    body: OpenBlock


class DeadEnd(Exception):
    """Unwinds the translation of a path that has jumped, returned or raised."""


@dataclass(slots=True)
class Edge:
    """The end of a path that will meet others: its last block, and what it knows there."""

    block: OpenBlock
    names: dict[str, Value]
    facts: dict[Expr, Const]
    loop_depth: int
    at: Location
    value: Value = NONE


@dataclass(slots=True, eq=False)
class Label:
    """The end of an inlined function or unrolled loop. Paths that jump there set `flag`, if any."""

    name: str
    loop_depth: int
    flag: Var | None = None


@dataclass(slots=True, eq=False)
class Loop:
    """A loop that exists at run time, and the paths that leave its body early."""

    is_parallel: bool
    counters: tuple[Var, ...] = ()  # of a parallel loop
    breaks: list[Edge] = field(default_factory=list)
    continues: list[Edge] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A copy that stands for a view, made after `write_count` writes, and the error if more reach it."""

    memories: frozenset[Memory]
    write_count: int
    error: CompileError


@dataclass(slots=True, eq=False)
class Frame:
    """One inlined call, or the kernel itself, which has no label to return to.

    `homes` are the mutable variables that assignments to a name go straight into.
    `exits` holds, for each enclosing loop, where its `break` and its `continue` go.
    """

    function: Function
    liveness: Liveness
    caller: Location | None
    returns: Label | None = None
    names: dict[str, Value] = field(default_factory=dict)
    homes: dict[str, Var] = field(default_factory=dict)
    exits: list[Loop | tuple[Label, Label]] = field(default_factory=list)


class Context(ABC):
    frame: Frame
    at: Location

    def __init__(self, captures: Captures, options: Options, stored_narrow: frozenset[Memory]) -> None:
        self.captures = captures
        self.options = options
        self.stored_narrow = stored_narrow  # local arrays that cannot hold their narrow floats as f32
        self.params: dict[int, Param] = {}
        self.grid: tuple[Var, ...] = ()  # of a thread-level kernel
        self.block: OpenBlock = []
        self.loops: list[Loop] = []
        self.jumps: list[tuple[Label | None, Edge]] = []  # None: a return from the kernel
        self.calls: list[object] = []
        self.definitions: dict[object, Definition] = {}  # of the functions that have been called
        self.writes: list[ArrayValue] = []
        self.snapshots: list[Snapshot] = []
        self.result_name: str | None = None  # for an array that the intrinsic being called makes
        self.facts: dict[Expr, Const] = {}  # what the assertions on this path have fixed
        self._aliases: dict[Expr, Expr] = {}
        self._twins: dict[Expr, Expr] = {}  # for a variable or a formula, the first variable with its value
        self._modest: set[Var] = set()
        self._grid_strides: dict[Expr, int] = {}  # the multiple of an extent of the grid that each one is
        self._size = self._depth = 0
        self._node_counts: dict[int, tuple[Op, int]] = {}  # by `id`, which holding the node keeps its own

    @abstractmethod
    def evaluate(self, node: ast.expr, name: str | None = None) -> Value:
        """`name` is what the value will be called, for an array that the expression makes."""

    @abstractmethod
    def execute(self, body: list[ast.stmt]) -> None: ...

    @abstractmethod
    def call(
        self, function: Value, arguments: list[Value], keywords: dict[str, Value] | None = None
    ) -> Value: ...

    # Positions

    def locate(self, node: ast.AST) -> Location:
        owner, caller = self.frame.function.owner, self.frame.caller
        if owner.read is None and caller:
            return caller  # dslc's own Python is of no interest to the user
        return locate(owner.value.__code__.co_filename, node, caller)

    @contextmanager
    def located(self, node: ast.AST) -> Iterator[None]:
        outer, self.at = self.at, self.locate(node)
        try:
            yield
        finally:
            self.at = outer

    def error(self, cause: str, fix: str) -> CompileError:
        return CompileError(cause, self.at, fix)

    # Limits

    def grow(self, count: int) -> None:
        """Counts statements, expressions and the items of tuples, each time that they are translated."""
        self._size += count
        limits.SIZE.check(self._size, self.at)

    @contextmanager
    def deeper(self) -> Iterator[None]:
        limits.SYNTAX_DEPTH.check(self._depth + 1, self.at)
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def within_limits(self, value: Value) -> Value:
        match value:
            case Scalar(Op() as expr) if (short := self.shortened(expr)) is not expr:
                return replace(value, expr=short)
            case Literal(int(number)):
                limits.INTEGER_BITS.check(number.bit_length(), self.at)
            case Tuple():
                limits.TUPLE_DEPTH.check(value.depth, self.at)
                limits.TUPLE_ITEMS.check(value.count, self.at)
            case Static(str(text) | bytes(text)) | Text(text):
                limits.TEXT_LENGTH.check(len(text), self.at)
        return value

    def shortened(self, expr: Expr) -> Expr:
        return self.share(expr, "part") if self._node_count(expr) > _LARGEST_EXPRESSION else expr

    def _node_count(self, expr: Expr) -> int:
        if not isinstance(expr, Op):
            return 1
        if id(expr) not in self._node_counts:
            self._node_counts[id(expr)] = expr, 1 + sum(map(self._node_count, expr.args))
        return self._node_counts[id(expr)][1]

    def add_param(self, param: Param) -> None:
        self.params[param.source] = param
        numbers = sum(isinstance(each.symbol, Var) for each in self.params.values()) - len(self.grid)
        limits.NUMBERS.check(numbers, self.at)
        limits.ARRAYS.check(len(self.params) - len(self.grid) - numbers, self.at)

    # Statements

    def emit(self, stmt: Stmt) -> None:
        self.block.append(replace(stmt, at=stmt.at or self.at))

    def reserve(self) -> OpenBlock:
        room: OpenBlock = []
        self.emit(Pending(room))
        return room

    @contextmanager
    def inside(self, block: OpenBlock) -> Iterator[None]:
        outer, self.block = self.block, block
        try:
            yield
        finally:
            self.block = outer

    def define(self, var: Var, value: Expr) -> Var:
        self.emit(Let(var, value))
        if not var.mutable:
            if isinstance(value, Var) and not value.mutable:
                self._aliases[var] = self.original(value)
            if var.dtype == I64 and (formula := self._formula(value)):
                self._twins[var] = (
                    self._twins.setdefault(formula, var) if isinstance(formula, Op) else formula
                )
            if self.is_modest(value):
                self.mark_modest(var)
            if self.is_grid_stride(value):
                self._grid_strides[var] = self._multiple_of_grid(value)
        return var

    def share(self, expr: Expr, hint: str = "t") -> Expr:
        """The present value of `expr`, in a form that can be used often and later."""
        if isinstance(expr, Const) or (isinstance(expr, Var) and not expr.mutable):
            return expr
        return self.define(temporary(hint, expr.dtype), expr)

    def require(self, condition: Expr, exception: str, template: str, *values: Expr) -> None:
        """Emits a safety check, whose message shows `values` as Python integers."""
        if condition != TRUE and not self.options.unchecked:
            self.emit(Check(condition, Message(template, ("int",) * len(values), exception), values))

    def require_shapes(self, condition: Expr, template: str, *values: Expr) -> None:
        """Even unchecked code has these, since from them the passes learn which extents are equal."""
        if condition != TRUE:
            self.emit(Check(condition, Message(template, ("int",) * len(values), "ValueError"), values))

    def require_threads(self, what: str) -> tuple[int, ...]:
        """The shape of a block."""
        if self.options.threads is None:
            raise self.error(
                f"{what} is for thread-level kernels",
                "write k[grid, block](...), or give the command --grid and --block",
            )
        return self.options.threads

    @property
    def parallel_depth(self) -> int:
        return sum(loop.is_parallel for loop in self.loops)

    # What is known of integers

    def original(self, expr: Expr) -> Expr:
        """The variable of which `expr` is only another name."""
        return self._aliases.get(expr, expr) if isinstance(expr, Var) else expr

    def known(self, expr: Expr) -> Expr:
        return self.facts.get(self.original(expr), expr) if isinstance(expr, Var) else expr

    def are_equal(self, first: Expr, second: Expr) -> bool:
        """Whether two integers are sure to be equal, being worked out in the same way from the same."""
        return first == second or (self._formula(first) or first) == (self._formula(second) or second)

    def _formula(self, expr: Expr) -> Expr | None:
        """None for what may change."""
        if isinstance(expr, Op):
            operands = tuple(filter(None, map(self._formula, expr.args)))
            is_fixed = len(operands) == len(expr.args) and not OPS[expr.name].convergent
            formula = replace(expr, args=operands)
            return self._twins.get(formula, formula) if is_fixed else None
        if isinstance(expr, Var) and not expr.mutable:
            return self.known(self._twins.get(expr, expr))
        return expr if isinstance(expr, Const) else None

    def mark_modest(self, *variables: Var) -> None:
        self._modest.update(variables)

    def is_modest(self, expr: Expr) -> bool:
        """Whether an integer is of the size of an extent, so that a few additions cannot overflow it."""
        match expr:
            case Const(value):
                return abs(value) < MAX_EXTENT
            case Op(_, ()):  # a thread's position
                return True
            case Op("add" | "sub" | "neg" | "min" | "max", operands):
                return all(map(self.is_modest, operands))
            case Op("floor_div" | "cast", (operand, *_)) if operand.dtype.is_integer:
                return operand.dtype.bits <= 32 or self.is_modest(operand)
        return isinstance(expr, Var) and expr in self._modest

    def is_grid_stride(self, expr: Expr) -> bool:
        """Whether `expr` is an extent of the grid times small constants, and so positive and modest."""
        return 0 < self._multiple_of_grid(expr) <= _LARGEST_MULTIPLE

    def _multiple_of_grid(self, expr: Expr) -> int:
        match expr:
            case Op("mul", (other, Const(int(factor))) | (Const(int(factor)), other)) if factor > 0:
                return self._multiple_of_grid(other) * factor
            case Var() as var if var in self._grid_strides:
                return self._grid_strides[var]
            case found:
                return found in self.grid

    # Numbers

    @property
    def default_float(self) -> DType:
        return F32 if self.options.float == "f32" else F64

    def held(self, type: Type) -> DType:
        """The dtype of the expressions that hold values of `type`."""
        if type == PYTHON_FLOAT:
            return self.default_float
        return F32 if type.dtype.is_narrow_float else type.dtype

    def narrowed(self, result: Type, operands: Iterable[Type]) -> Type:
        """Applies the option `float` to an `f64` that comes from no `f64` of the user's."""
        return Type(self.default_float) if result == Type(F64) and Type(F64) not in operands else result

    def number(self, expr: Expr, type: Type = PYTHON_INT) -> Number:
        expr = self.known(self.shortened(expr))
        return Literal(expr.value) if isinstance(expr, Const) and type.weak else Scalar(expr, type)


class Intrinsic(Protocol):
    """The meaning of a library function. It takes the context, then that function's own arguments."""

    def __call__(self, cx: Context, /, *arguments: Any, **keywords: Any) -> Value: ...


def flatten(block: Iterable[Stmt]) -> list[Stmt]:
    """The statements of `block`, with the contents of each `Pending` in its place."""
    flat = []
    stack = [iter(block)]
    while stack:
        stmt = next(stack[-1], None)
        if stmt is None:
            stack.pop()
        elif isinstance(stmt, Pending):
            stack.append(iter(stmt.body))
        else:
            flat.append(stmt)
    return flat
