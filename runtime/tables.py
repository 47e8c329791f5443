"""Packs the tables that the native library reads: a count, then records of 64-bit fields.

An object in a record is its address, so whoever keeps the table must keep the object.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from dslc.ir.artifact import Artifact, Results, Slot, leaves
from dslc.runtime.device import Probe
from dslc.runtime.results import count_words
from dslc.runtime.words import NARROW_FLOATS, numpy_dtype

_LAYOUTS = ("contiguous", "rows", "columns", "strided", "bytes", None)


class Form(IntEnum):
    """How a value becomes words, or words a value."""

    ARRAY = 0
    BOOL = 1
    INT = 2
    FLOAT = 3
    NARROW = 4
    NUMPY = 5
    TUPLE = 6
    NONE = 7


_PYTHON_FORMS = {"bool": Form.BOOL, "int": Form.INT, "float": Form.FLOAT}


def _pack(records: Sequence[Sequence[int]]) -> bytes:
    fields = [field for record in records for field in record]
    return struct.pack(f"{1 + len(fields)}q", len(records), *fields)


def entry(address: int, artifact: Artifact) -> bytes:
    argument_words = sum(1 + 2 * (slot.rank or 0) for slot in artifact.slots)
    return _pack([(address, argument_words, sum(map(count_words, leaves(artifact.results))))])


def arguments(slots: Sequence[Slot], values: Sequence[Any]) -> bytes:
    return _pack([_argument(slot, values[slot.source]) for slot in slots])


def _argument(slot: Slot, value: Any) -> tuple[int, ...]:
    if slot.rank is not None:
        return Form.ARRAY, slot.source, 0, slot.written
    if slot.dtype == "bool":
        return Form.BOOL, slot.source, 0, False
    if isinstance(value, int) and slot.dtype == "i64":
        return Form.INT, slot.source, 0, False
    if isinstance(value, float) and slot.dtype == "f64":
        return Form.FLOAT, slot.source, 8, False
    if slot.dtype in NARROW_FLOATS or (slot.dtype == "f32" and not isinstance(value, np.float32)):
        return Form.NARROW, slot.source, 0, False
    assert value.dtype == numpy_dtype(slot.dtype), f"{slot} cannot take {value!r}"
    return Form.NUMPY, slot.source, value.itemsize, False


def results(returned: Results) -> bytes:
    """An empty table, unless the native library can build every result itself."""
    is_simple = all(
        leaf.rank is not None or leaf.type not in ("np.bool", *NARROW_FLOATS) for leaf in leaves(returned)
    )
    arrays = sum(leaf.rank is not None for leaf in leaves(returned))  # two might share their memory
    return _pack(list(_results(returned)) if is_simple and arrays <= 1 else [])


@cache
def _lasting_dtype(name: str) -> np.dtype[Any]:
    return numpy_dtype(name)


def _results(returned: Results) -> Iterator[tuple[int, ...]]:
    if returned is None:
        yield Form.NONE, 0, 0
    elif isinstance(returned, tuple):
        yield Form.TUPLE, len(returned), 0
        for item in returned:
            yield from _results(item)
    elif returned.rank is not None:
        yield Form.ARRAY, returned.rank, id(_lasting_dtype(returned.type))
    elif returned.type in _PYTHON_FORMS:
        yield _PYTHON_FORMS[returned.type], 0, 0
    else:
        dtype = numpy_dtype(returned.type)
        yield Form.NUMPY, dtype.itemsize, id(dtype.type)  # NumPy's own types are never freed


def probes(route: Sequence[Probe]) -> bytes:
    return _pack([_probe(probe) for probe in route])


def _probe(probe: Probe) -> tuple[int, ...]:
    expected = probe.expectation
    number = probe.key if type(probe.key) is int and 0 <= probe.key < 1 << 63 else 0
    return (
        *(probe.step, probe.parent or 0, id(probe.key), number),
        *(expected.match, id(expected.type), id(expected.model), expected.size, expected.rank),
        _LAYOUTS.index(expected.layout),
        -1 if expected.twin is None else expected.twin,
    )
