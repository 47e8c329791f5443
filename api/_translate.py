"""The way into the front end, for calls and for `source` alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dslc._arguments import parameter_names
from dslc.dsl import frontend
from dslc.dsl.annotations import Annotation, annotations_of
from dslc.dsl.captures import Captures, Read, Step
from dslc.ir.arrays import ARRAY_TYPES
from dslc.ir.errors import CompileError
from dslc.ir.nodes import Array, Example, Field, Program, Symbol
from dslc.ir.options import Options
from dslc.ir.strides import is_aligned, is_skewed, twins


def translate(function: Any, arguments: tuple[Any, ...], options: Options) -> tuple[Program, Captures]:
    for name, value in zip(parameter_names(function), arguments, strict=False):
        conversion = _conversion(name, value)
        if conversion and not annotations_of(function).get(name, Annotation()).constant:
            kind = type(value).__name__
            raise TypeError(f"argument `{name}` is of type {kind}, not a NumPy array: pass {conversion}")
    captures = Captures(function, arguments)
    try:
        return frontend.translate(captures, options), captures
    except CompileError as error:
        raise error.with_traceback(None) from error.__cause__  # its text shows the user's own calls


def with_examples(program: Program, values: list[Any], reads: Sequence[Read] = ()) -> Program:
    """Lets the passes tune `program` for arrays like those that the captured reads found.

    Given the `reads`, they also know which are fields of one array. An export's caller passes each apart.
    """
    sources = {param.symbol: param.source for param in program.params if isinstance(param.symbol, Array)}
    symbols, arrays = list(sources), [values[source] for source in sources.values()]
    examples: dict[Symbol, Example] = {
        symbol: Example(
            array.shape,
            is_aligned(array),
            None if symbols[first] is symbol else symbols[first],
            not is_skewed(array),
            _field(reads[sources[symbol]], values) if reads else None,
        )
        for symbol, array, first in zip(symbols, arrays, twins(arrays), strict=True)
    }
    params = (replace(param, example=examples.get(param.symbol)) for param in program.params)
    return replace(program, params=tuple(params))


def _field(read: Read, values: list[Any]) -> Field | None:
    whole = None if read.parent is None else values[read.parent]
    if read.step is not Step.ITEM or read.parent is None or not isinstance(whole, ARRAY_TYPES):
        return None
    if not whole.dtype.fields or whole.strides[-1:] != (whole.itemsize,):
        return None
    return Field(read.parent, whole.ndim, whole.itemsize, whole.dtype.fields[read.key][1])


def _conversion(name: str, value: Any) -> str | None:
    """What makes a NumPy array of `value`, if it is another library's array."""
    if isinstance(value, (*ARRAY_TYPES, np.generic)):
        return None
    if hasattr(type(value), "__dlpack__"):
        return f"np.from_dlpack({name}), which shares its memory"
    if hasattr(type(value), "__array__") or hasattr(type(value), "__array_interface__"):
        return f"np.asarray({name})"
    try:
        memoryview(value).release()
    except (TypeError, ValueError):
        return None
    return f"np.frombuffer({name}, dtype), which shares its memory"
