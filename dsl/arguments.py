"""The kernel's arguments: which are parameters, which are constants, and whether they match annotations."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from dslc.dsl.annotations import Annotation
from dslc.dsl.captures import Step
from dslc.dsl.context import Context
from dslc.dsl.conversions import cast_to
from dslc.dsl.objects import ELEMENT_TYPES, check_tuple, value_of
from dslc.dsl.promotion import PYTHON_BOOL, PYTHON_FLOAT, PYTHON_INT, Type
from dslc.dsl.values import ArrayValue, Number, Record, Scalar, Tuple, Value, describe, with_article
from dslc.ir.arrays import ARRAY_TYPES
from dslc.ir.build import cast
from dslc.ir.nodes import Param, Var
from dslc.ir.types import BY_NUMPY_NAME, F32, F64

PYTHON_TYPES: dict[Any, Type] = {bool: PYTHON_BOOL, int: PYTHON_INT, float: PYTHON_FLOAT}


def receive(cx: Context, read: int, name: str, annotation: Annotation) -> Value:
    """The value of the argument that `read` found."""
    thing = cx.captures.values[read]
    if (
        annotation.constant
        or isinstance(thing, (*ARRAY_TYPES, np.dtype, str, enum.Enum, type(None)))
        or callable(thing)
    ):
        return value_of(cx, thing, read, name)
    if isinstance(thing, tuple):
        return _receive_tuple(cx, read, name)
    if isinstance(thing, np.generic) and thing.dtype.name in BY_NUMPY_NAME:
        return _receive_scalar(cx, read, name, Type(BY_NUMPY_NAME[thing.dtype.name]), annotation)
    for kind, type_ in PYTHON_TYPES.items():
        if isinstance(thing, kind):
            return _receive_scalar(cx, read, name, type_, annotation)
    raise TypeError(f"argument `{name}` is of type {type(thing).__name__}: {_what_to_pass(thing, name)}")


def _what_to_pass(thing: Any, name: str) -> str:
    if isinstance(thing, list):
        return f"pass an array, such as np.asarray({name}), or a tuple"
    if isinstance(thing, complex | np.complexfloating):
        return "pass its real and imaginary parts separately"
    if isinstance(thing, np.generic):
        return f"pass an array, or a number of type {ELEMENT_TYPES}"
    return "pass arrays, numbers or tuples of them, or fix it at compile time by annotating it Const[...]"


def _receive_tuple(cx: Context, read: int, name: str) -> Tuple:
    thing = cx.captures.values[read]
    check_tuple(cx, thing, read)
    fields: tuple[str, ...] = ()
    if hasattr(thing, "_fields"):
        names = cx.captures.read(Step.ATTRIBUTE, read, "_fields")
        fields = tuple(cx.captures.values[cx.captures.read(Step.ITEM, names, n)] for n in range(len(thing)))
    items = (
        receive(
            cx, cx.captures.read(Step.ITEM, read, n), f"{name}_{fields[n] if fields else n}", Annotation()
        )
        for n in range(len(thing))
    )
    return Tuple(tuple(items), fields)


def _receive_scalar(cx: Context, read: int, name: str, type: Type, annotation: Annotation) -> Scalar:
    cx.captures.pass_at_runtime(read)
    var = Var(name, F32 if type.dtype.is_narrow_float else type.dtype)
    cx.add_param(Param(var, read))
    if annotation.element is np.float64 and type.dtype == F64:
        return Scalar(var, Type(F64))  # spelt f64, so the option `float` leaves it alone
    type = cx.narrowed(type, ())
    return Scalar(cast(var, cx.held(type)), type, is_argument=True)


def conform(cx: Context, name: str, value: Value, annotation: Annotation) -> Value:
    """Converts a Python number to its annotated type, and refuses an argument that does not match."""
    if annotation.is_array:
        if _array_matches(value, annotation):
            return value
    elif annotation.element is None:
        return value
    elif isinstance(value, Number) and (converted := _conform_number(cx, value, annotation.element)):
        return converted
    wanted = _spell(annotation)
    raise TypeError(f"argument `{name}` is {describe(value)}, and is annotated as {wanted}: pass {wanted}")


def _type_of(element: type) -> Type:
    if element in PYTHON_TYPES:
        return PYTHON_TYPES[element]
    if np.dtype(element).name not in BY_NUMPY_NAME:
        raise TypeError(f"a kernel cannot take values of type {element.__name__}: use {ELEMENT_TYPES}")
    return Type(BY_NUMPY_NAME[np.dtype(element).name])


def _array_matches(value: Value, annotation: Annotation) -> bool:
    if not isinstance(value, ArrayValue | Record) or annotation.rank not in (None, len(value.shape)):
        return False
    if annotation.element is None:
        return True
    return isinstance(value, ArrayValue) and value.dtype == _type_of(annotation.element).dtype


def _conform_number(cx: Context, number: Number, element: type) -> Number | None:
    wanted, given = _type_of(element), number.type
    if given.dtype.is_float and not wanted.dtype.is_float:
        return None
    if wanted.dtype.is_bool and not given.dtype.is_bool:
        return None
    if wanted.weak:
        # As for a type checker, any integer is an `int` and any number a `float`; each keeps its type.
        return number
    if given.weak:
        return cast_to(cx, number, wanted)
    return number if given in (wanted, cx.narrowed(wanted, ())) else None


def _spell(annotation: Annotation) -> str:
    element = annotation.element and _type_of(annotation.element)
    if element and not annotation.is_array:
        return with_article(str(element))
    array = "an array" if annotation.rank is None else f"a {annotation.rank}-d array"
    return f"{array} of {element.dtype}" if element else array
