"""The types of values and arrays."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

Number = bool | int | float


class Kind(Enum):
    BOOL = "b"
    SIGNED = "i"
    UNSIGNED = "u"
    FLOAT = "f"


@dataclass(frozen=True, slots=True)
class DType:
    """A number, or at the Lane level a SIMD vector of `lanes` numbers.

    Floats narrower than 32 bits are for storage: they can be loaded, stored, cast, bitcast and
    selected, and all arithmetic on them happens in `f32`.
    """

    name: str
    kind: Kind
    bits: int
    lanes: int = 1

    def __str__(self) -> str:
        return f"{self.name}x{self.lanes}" if self.is_vector else self.name

    __repr__ = __str__

    @property
    def size(self) -> int:
        """The bytes of one element in memory."""
        return self.bits // 8

    @property
    def is_bool(self) -> bool:
        return self.kind is Kind.BOOL

    @property
    def is_integer(self) -> bool:
        return self.kind is Kind.SIGNED or self.kind is Kind.UNSIGNED

    @property
    def is_signed(self) -> bool:
        return self.kind is Kind.SIGNED

    @property
    def is_float(self) -> bool:
        return self.kind is Kind.FLOAT

    @property
    def is_narrow_float(self) -> bool:
        return self.is_float and self.bits < 32

    @property
    def is_vector(self) -> bool:
        return self.lanes > 1

    @property
    def element(self) -> DType:
        return DTYPES[self.name]

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer or `bool` type."""
        if self.is_bool:
            return 0, 1
        if self.is_signed:
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, (1 << self.bits) - 1

    @property
    def numpy_name(self) -> str:
        """The `name` of the NumPy or ml_dtypes dtype."""
        stem = {Kind.SIGNED: "int", Kind.UNSIGNED: "uint", Kind.FLOAT: "float"}.get(self.kind)
        return _IRREGULAR_NAMES.get(self.name, f"{stem}{self.bits}")

    def with_lanes(self, lanes: int) -> DType:
        return DType(self.name, self.kind, self.bits, lanes)


_IRREGULAR_NAMES = {"bool": "bool", "bf16": "bfloat16", "f8e4m3fn": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}

BOOL = DType("bool", Kind.BOOL, 8)
I8, I16, I32, I64 = (DType(f"i{bits}", Kind.SIGNED, bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (DType(f"u{bits}", Kind.UNSIGNED, bits) for bits in (8, 16, 32, 64))
F16, F32, F64 = (DType(f"f{bits}", Kind.FLOAT, bits) for bits in (16, 32, 64))
BF16 = DType("bf16", Kind.FLOAT, 16)
F8E4M3FN = DType("f8e4m3fn", Kind.FLOAT, 8)
F8E5M2 = DType("f8e5m2", Kind.FLOAT, 8)

DTYPES = {
    dtype.name: dtype
    for dtype in (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, F8E4M3FN, F8E5M2)
}
BY_NUMPY_NAME = {dtype.numpy_name: dtype for dtype in DTYPES.values()}


def integer(bits: int, *, signed: bool, lanes: int = 1) -> DType:
    return DTYPES[f"{'i' if signed else 'u'}{bits}"].with_lanes(lanes)


class Layout(Enum):
    """What is known about an array's strides. Unknown strides may be negative or zero."""

    CONTIGUOUS = "contiguous"  # C order with no gaps
    ROWS = "rows"  # the last axis has stride 1
    COLUMNS = "columns"  # the first axis has stride 1
    STRIDED = "strided"
    BYTES = "bytes"  # not aligned to its elements, so strides and offsets count bytes


class Space(Enum):
    GLOBAL = "global"  # arguments, and what the plan allocates
    SHARED = "shared"  # one GPU block's
    PRIVATE = "private"  # one iteration's or thread's


@dataclass(frozen=True, slots=True)
class ArrayType:
    """Extents are not part of the type: they are integers, given where the array is defined."""

    dtype: DType
    rank: int
    layout: Layout = Layout.CONTIGUOUS
    space: Space = Space.GLOBAL

    @property
    def stride_unit(self) -> int:
        """The bytes in which the IR counts its strides."""
        return 1 if self.layout is Layout.BYTES else self.dtype.size

    @property
    def unit_axis(self) -> int | None:
        """The axis along which elements are adjacent in memory, if one is known."""
        if self.rank == 0 or self.layout in (Layout.STRIDED, Layout.BYTES):
            return None
        return 0 if self.layout is Layout.COLUMNS else self.rank - 1
