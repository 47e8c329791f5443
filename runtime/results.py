"""Builds what a kernel returns from its result words."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dslc.ir.arrays import AnyArray, Geometry, address_of
from dslc.ir.artifact import Artifact, Result, Results, leaves
from dslc.runtime.words import WORD, numpy_dtype, scalar


def count_words(result: Result) -> int:
    return 1 if result.rank is None else 2 + 2 * result.rank


def build(artifact: Artifact, values: Sequence[Any], words: bytes, release: Callable[[int], None]) -> Any:
    arrays = _Arrays([values[slot.source] for slot in artifact.slots if slot.rank is not None], release)
    built = []
    offset = 0
    for leaf in leaves(artifact.results):
        if leaf.rank is None:
            built.append(scalar(leaf.type, words, offset))
        else:
            base, start, *sizes = struct.unpack_from(f"Q{1 + 2 * leaf.rank}q", words, offset)
            shape, strides = tuple(sizes[: leaf.rank]), tuple(sizes[leaf.rank :])
            built.append(arrays.at(base, start, numpy_dtype(leaf.type), shape, strides))
        offset += WORD * count_words(leaf)
    return nest(artifact.results, iter(built))


def nest(results: Results, built: Iterator[Any]) -> Any:
    if isinstance(results, tuple):
        return tuple(nest(item, built) for item in results)
    return None if results is None else next(built)


class _Allocation:
    """Memory that a kernel allocated, which is released with the last array that lies in it."""

    def __init__(self, address: int, release: Callable[[int], None]) -> None:
        self.address, self._release = address, release

    def __del__(self) -> None:
        self._release(self.address)


class _Window:
    """Shows NumPy some memory, and keeps its owner alive."""

    def __init__(self, owner: object, interface: dict[str, Any]) -> None:
        self.owner, self.__array_interface__ = owner, interface


def numpy_view(owner: object, geometry: Geometry) -> NDArray[Any]:
    """An array over host memory that `owner` keeps alive."""
    address, dtype, shape, strides, writeable = geometry
    # The interface has no name for the types of ml_dtypes, so every array starts as raw elements.
    interface = {"version": 3, "typestr": f"|V{dtype.itemsize}", "shape": shape, "strides": strides}
    return np.asarray(_Window(owner, interface | {"data": (address, not writeable)})).view(dtype)


class _Arrays:
    """Makes the arrays of one call, given the address of the argument or allocation that each lies in."""

    def __init__(self, arguments: Sequence[NDArray[Any]], release: Callable[[int], None]) -> None:
        self._release = release
        self._arguments = [(array.__array_interface__["data"][0], array) for array in arguments]
        self._known = list(arguments)
        self._allocations: dict[int, _Allocation] = {}

    def at(
        self, base: int, start: int, dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> NDArray[Any]:
        geometry = Geometry(base + start, dtype, shape, strides)
        for array in self._known:
            if lies_as(array, geometry):
                return array
        owner, writeable = self._owner(base)
        self._known.append(numpy_view(owner, geometry._replace(writeable=writeable)))
        return self._known[-1]

    def _owner(self, base: int) -> tuple[object, bool]:
        """What keeps the memory at `base` alive, and whether it may be written."""
        arguments = [array for address, array in self._arguments if address == base]
        if arguments:
            return arguments, any(array.flags.writeable for array in arguments)
        if base not in self._allocations:
            self._allocations[base] = _Allocation(base, self._release)
        return self._allocations[base], True


def lies_as(array: AnyArray, geometry: Geometry) -> bool:
    """Strides say nothing along an axis with one element, or in an empty array."""
    if (array.shape, array.dtype) != (geometry.shape, geometry.dtype) or address_of(
        array
    ) != geometry.address:
        return False
    axes = zip(array.shape, array.strides, geometry.strides, strict=True)
    return array.size == 0 or all(extent == 1 or own == other for extent, own, other in axes)
