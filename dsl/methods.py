"""The methods of numbers and arrays. Each takes its owner first."""

from __future__ import annotations

import numpy as np

from dslc.dsl import arrays, products, scans, shapes, summaries, ufuncs
from dslc.dsl.bit_views import viewed_as
from dslc.dsl.byte_records import viewed_as_records
from dslc.dsl.context import Context, Intrinsic
from dslc.dsl.conversions import as_number, bits_as, cast_to, to_dtype
from dslc.dsl.elementwise import each
from dslc.dsl.objects import dtype_of
from dslc.dsl.operators import bit_count, bit_length
from dslc.dsl.promotion import PYTHON_BOOL, PYTHON_FLOAT, PYTHON_INT, Type
from dslc.dsl.values import NONE, ArrayValue, Number, Scalar, Static, Value
from dslc.ir.build import cast


def _astype(cx: Context, owner: Value, dtype: Value) -> Value:
    type = Type(dtype_of(cx, dtype))
    return each(cx, lambda number: cast_to(cx, number, type), [owner], "`.astype()`", cx.result_name)


def _view(cx: Context, number: Number | ArrayValue, dtype: Value) -> Value:
    if isinstance(number, ArrayValue):
        if isinstance(dtype, Static) and isinstance(dtype.value, np.dtype) and dtype.value.names:
            return viewed_as_records(cx, number, dtype.value)
        return viewed_as(cx, number, dtype_of(cx, dtype))
    old, new = number.type.dtype, dtype_of(cx, dtype)
    if old.bits != new.bits:
        raise cx.error(
            f"{old} has {old.bits} bits and {new} has {new.bits}", "view it as a type of its own size"
        )
    return Scalar(cast(bits_as(to_dtype(cx, number, old), new), cx.held(Type(new))), Type(new))


def _item(cx: Context, owner: Value) -> Number:
    number = as_number(cx, owner, "`.item()`")
    dtype = number.type.dtype
    return cast_to(
        cx, number, PYTHON_BOOL if dtype.is_bool else PYTHON_FLOAT if dtype.is_float else PYTHON_INT
    )


def _fill(cx: Context, array: ArrayValue, value: Value) -> Value:
    arrays.fill(cx, array, as_number(cx, value, "`.fill()`"))
    return NONE


NUMBER_METHODS: dict[str, Intrinsic] = {
    "astype": _astype,
    "view": _view,
    "item": _item,
    "bit_count": bit_count,
    "bit_length": bit_length,
}
ARRAY_METHODS: dict[str, Intrinsic] = {
    "astype": _astype,
    "clip": ufuncs.clip,
    "fill": _fill,
    "item": _item,
    "round": ufuncs.round_each,
    "view": _view,
    **products.METHODS,
    **scans.METHODS,
    **shapes.METHODS,
    **summaries.METHODS,
}
