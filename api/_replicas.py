"""Copies of arrays that keep their strides, alignment and overlaps, and so run the same version."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dslc.ir.arrays import geometry_of
from dslc.ir.strides import span_of
from dslc.runtime.arrays import DeviceArray, buffer_of, queue_of
from dslc.runtime.handles import DeviceHandle
from dslc.runtime.memory import Bytes, bytes_at
from dslc.runtime.results import numpy_view

_ALIGNMENT = 64


def replicas(arrays: Sequence[Any], device: DeviceHandle | None) -> list[Any]:
    """On `device`, or as NumPy's arrays."""
    made = {id(array): array for array in arrays}
    for low, high, group in overlapping([array for array in made.values() if array.size]):
        room, data = high - low + 2 * _ALIGNMENT, _bytes_of(group[0], low, high)
        home: Any = device.empty(room, np.uint8) if device else np.empty(room, np.uint8)
        start = (low - geometry_of(home).address) % _ALIGNMENT
        home[start : start + len(data)] = data
        for array in group:
            old = geometry_of(array)
            new = old._replace(address=geometry_of(home).address + start + old.address - low)
            made[id(array)] = DeviceArray(device, buffer_of(home), new) if device else numpy_view(home, new)
    for key, array in made.items():
        if not array.size:
            made[key] = (device or np).empty(array.shape, array.dtype)
    return [made[id(array)] for array in arrays]


def overlapping(arrays: list[Any]) -> Iterator[tuple[int, int, list[Any]]]:
    group: list[Any] = []
    low = high = 0
    for array in sorted(arrays, key=lambda array: (isinstance(array, DeviceArray), span_of(array))):
        begin, end = span_of(array)
        if group and (begin >= high or isinstance(array, DeviceArray) != isinstance(group[0], DeviceArray)):
            yield low, high, group
            group = []
        low, high = (low, max(high, end)) if group else (begin, end)
        group.append(array)
    if group:
        yield low, high, group


def _bytes_of(array: Any, low: int, high: int) -> Bytes:
    if not isinstance(array, DeviceArray):
        return bytes_at(low, high - low)
    queue_of(array).settle()
    return buffer_of(array).read(low - buffer_of(array).address, high - low)
