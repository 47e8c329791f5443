"""Values as the words that cross between a kernel and the runtime."""

from collections.abc import Sequence
from itertools import accumulate

from dslc.codegen.printer import Printer
from dslc.codegen.syntax import Code, binary, call
from dslc.ir import build
from dslc.ir.nodes import Array, Expr, Param
from dslc.ir.types import F32, F64, DType


def offsets(params: Sequence[Param]) -> list[int]:
    """Where the words of each argument begin."""
    counts = (1 + 2 * len(param.shape) for param in params)
    return list(accumulate(counts, initial=0))[:-1]


def pack(out: Printer, value: Expr | Array) -> Code:
    if isinstance(value, Array):
        return call("Word", out.name(value))
    if value.dtype == F64:
        return call("__builtin_bit_cast", "Word", out.expr(value))
    if value.dtype.is_float:
        return call("Word", call("__builtin_bit_cast", "u32", out.expr(build.cast(value, F32))))
    return call("Word", out.value(value))


def unpack(word: Code, dtype: DType) -> Code:
    if dtype == F64:
        return call("__builtin_bit_cast", "f64", word)
    if dtype == F32:
        return call("__builtin_bit_cast", "f32", call("u32", word))
    return binary(call("u8", word), "!=", Code("0")) if dtype.is_bool else call(str(dtype), word)
