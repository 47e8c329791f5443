"""What a Python expression stands for while it is being translated."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeGuard

from dslc.dsl.promotion import PYTHON_BOOL, PYTHON_FLOAT, Type
from dslc.ir.errors import Location
from dslc.ir.nodes import Array, Expr, Var
from dslc.ir.types import I64, DType

if TYPE_CHECKING:
    from dslc.dsl.context import Frame


@dataclass(frozen=True, slots=True, eq=False)
class Literal:
    """A Python number known at compile time. It stays exact until it meets an operand's type."""

    value: bool | int | float

    @property
    def type(self) -> Type:
        if isinstance(self.value, bool):
            return PYTHON_BOOL
        if isinstance(self.value, int):
            return Type(I64, True, (self.value, self.value))
        return PYTHON_FLOAT

    # By spelling, so that NaN equals itself, and 0, 0.0, -0.0 and False all differ.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(repr(self.value))


@dataclass(frozen=True, slots=True)
class Scalar:
    """Any other number. `expr` touches no memory, and has the dtype in which `type` is held."""

    expr: Expr
    type: Type
    is_argument: bool = False


Number = Literal | Scalar


@dataclass(frozen=True, slots=True, eq=False)
class Static:
    """An object fixed at compile time, which the captured `read` found.

    With no `read` it comes from the source, from other constants or from dslc itself, so that
    nothing about it can change.
    """

    value: Any
    read: int | None = None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Static):
            return False
        if isinstance(self.value, str | type | None):
            return type(self.value) is type(other.value) and self.value == other.value
        return self.value is other.value and self.read == other.read

    def __hash__(self) -> int:
        return hash(type(self.value))


NONE = Static(None)


@dataclass(frozen=True, slots=True)
class Tuple:
    """`fields` are the names of a named tuple's items."""

    items: tuple[Value, ...]
    fields: tuple[str, ...] = ()
    count: int = field(init=False, compare=False)  # of its items at any depth
    depth: int = field(init=False, compare=False)
    has_scalars: bool = field(init=False, compare=False)

    def __post_init__(self) -> None:
        inner = [item for item in self.items if isinstance(item, Tuple)]
        has_scalars = any(item.has_scalars for item in inner) or Scalar in map(type, self.items)
        object.__setattr__(self, "count", len(self.items) + sum(item.count for item in inner))
        object.__setattr__(self, "depth", 1 + max((item.depth for item in inner), default=0))
        object.__setattr__(self, "has_scalars", has_scalars)


@dataclass(frozen=True, slots=True)
class Slice:
    start: Value
    stop: Value
    step: Value


@dataclass(frozen=True, slots=True)
class Memory:
    """The argument `origin`, or what the call at `origin` makes inside `depth` parallel loops."""

    origin: int | Location
    depth: int = 0


@dataclass(frozen=True, slots=True)
class ArrayValue:
    """`dtype` is NumPy's: a local array of narrow floats may hold them as `f32`, and see `is_recast`."""

    array: Array
    shape: tuple[Expr, ...]
    dtype: DType
    memories: frozenset[Memory]

    @property
    def is_recast(self) -> bool:
        """Whether this reads the bits of the memory's elements as another type."""
        return self.dtype != self.array.dtype and self.dtype.bits == self.array.dtype.bits

    @property
    def may_be_argument(self) -> bool:
        return any(isinstance(memory.origin, int) for memory in self.memories)


@dataclass(frozen=True, slots=True)
class Selection:
    """The part of an array that an index picks, in the terms of the IR's `View`."""

    shape: tuple[Expr, ...]
    origin: tuple[Expr, ...]
    axes: tuple[int | None, ...]
    steps: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class RawRecords:
    """Bytes that are viewed as a structured dtype. Their last axis runs through one record."""

    bytes: ArrayValue
    dtype: Any


@dataclass(frozen=True, slots=True)
class Record:
    """A structured array or one of its elements. The selections wait for a field to be chosen."""

    name: str
    source: int | RawRecords  # the read that found it, or the bytes that the kernel viewed so
    shape: tuple[Expr, ...]
    selections: tuple[Selection, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Function:
    """Code to inline: a captured function, `owner`, or one that the frame `parent` within it defined."""

    node: ast.FunctionDef | ast.Lambda
    owner: Static
    parent: Frame | None = None
    defaults: dict[str, Value] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.node.name if isinstance(self.node, ast.FunctionDef) else "lambda"

    @property
    def identity(self) -> object:
        """The same for two calls just where one would be a recursion of the other."""
        return self.node, self.owner.value, self.parent


@dataclass(frozen=True, slots=True)
class Method:
    owner: Value
    name: str


@dataclass(frozen=True, slots=True)
class Range:
    start: Number
    stop: Number
    step: Number


@dataclass(frozen=True, slots=True)
class Grid:
    """What `parallel` gives. `counts_only` says that no axis was spelt as a `range`."""

    axes: tuple[Range, ...]
    counts_only: bool


@dataclass(frozen=True, slots=True)
class Series:
    """Items by position. With a `limit` they may differ in kind, so a loop is unrolled that many times."""

    length: Number
    item: Callable[[Number], Value]
    limit: int | None = None


@dataclass(frozen=True, slots=True)
class Text:
    """An f-string with run-time fields, as a template for `str.format`."""

    template: str
    values: tuple[Scalar, ...]


@dataclass(frozen=True, slots=True)
class Unset:
    """What a name holds where reading it is an error, to be shown `at` this place or else at the read."""

    cause: str
    fix: str
    at: Location | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Reducing:
    """A variable inside the parallel loop that reduces into it, with what its updates have been."""

    var: Var
    type: Type
    operations: list[str] = field(default_factory=list)
    results: list[Type] = field(default_factory=list)


Value = (
    Literal
    | Scalar
    | Static
    | Tuple
    | Slice
    | ArrayValue
    | Record
    | Function
    | Method
    | Range
    | Grid
    | Series
    | Text
    | Unset
    | Reducing
)


def is_array(value: Value) -> TypeGuard[ArrayValue]:
    """Whether it has axes: a 0-d array stands for its element."""
    return isinstance(value, ArrayValue) and bool(value.shape)


def describe(value: Value) -> str:
    """What kind of thing `value` is, with its article, for an error message."""
    match value:
        case Literal() | Scalar():
            return with_article(str(value.type))
        case Static(None):
            return "None"
        case Static(str()) | Text():
            return "a string"
        case Static(type() as kind):
            return f"the class {kind.__name__}"
        case Static(thing):
            return with_article(type(thing).__name__)
        case Tuple(items):
            return f"a tuple of {len(items)}"
        case ArrayValue(_, shape, dtype):
            return f"a {len(shape)}-d array of {dtype}"
        case Record():
            return "a structured array"
        case Grid():
            return "a parallel range"
        case Series():
            return "an iterator"
    return with_article(type(value).__name__.lower())


def with_article(noun: str) -> str:
    spoken_with_vowel = noun[0].lower() in "aeio" or noun.startswith(("f1", "f3", "f6", "f8", "np."))
    return f"{'an' if spoken_with_vowel else 'a'} {noun}"
