"""What the guards ask about real arrays. A leaf: the runtime reads it too."""

import math
from collections.abc import Sequence

from dslc.ir.arrays import AnyArray, address_of
from dslc.ir.types import Layout

SMALL_EXTENT = 1 << 30  # half of what `i32` holds, so that the sum of two indices fits too
WIDE_BYTES = 16  # of a GPU's widest access
MOST_CONSTANT_EXTENT = 16  # a version may be compiled for each extent up to this


def is_small(array: AnyArray, *, in_bytes: bool) -> bool:
    strides = [abs(stride) // (1 if in_bytes else array.itemsize) for stride in array.strides]
    span = sum(stride * (extent - 1) for stride, extent in zip(strides, array.shape, strict=True))
    return max(span, *strides, *array.shape, 0) < SMALL_EXTENT


def is_aligned(array: AnyArray) -> bool:
    return address_of(array) % WIDE_BYTES == 0


def is_skewed(array: AnyArray) -> bool:
    """Whether the array has gaps, and starts aligned, but its other rows do not."""
    others = {Layout.ROWS: array.strides[:-1], Layout.COLUMNS: array.strides[1:]}.get(layout_of(array), ())
    return is_aligned(array) and any(stride % WIDE_BYTES for stride in others)


def is_contiguous(array: AnyArray) -> bool:
    """In C's order. As in NumPy, an empty array is, and the stride of an axis with one element is free."""
    step = array.itemsize
    for extent, stride in zip(reversed(array.shape), reversed(array.strides), strict=True):
        if extent != 1 and stride != step:
            return array.size == 0
        step *= extent
    return True


def layout_of(array: AnyArray) -> Layout:
    """The layout class of an argument. The stride of an axis with one element says nothing."""
    size = array.itemsize or 1
    strides = [stride if n > 1 else size for n, stride in zip(array.shape, array.strides, strict=True)]
    if array.size and any(offset % size for offset in (address_of(array), *strides)):
        return Layout.BYTES
    if is_contiguous(array):
        return Layout.CONTIGUOUS
    if strides[-1] == size:
        return Layout.ROWS
    return Layout.COLUMNS if strides[0] == size else Layout.STRIDED


def size_class(arrays: Sequence[AnyArray]) -> list[object]:
    """Equal for two calls that the passes would tune alike."""
    extents = [extent for array in arrays for extent in array.shape]
    return [
        *map(is_aligned, arrays),
        *map(is_skewed, arrays),
        *(
            n
            if n <= MOST_CONSTANT_EXTENT
            else ((n - 1).bit_length(), math.gcd(n, WIDE_BYTES), n.bit_count() == 1)
            for n in extents
        ),
        *map(extents.index, extents),
        *twins(arrays),
    ]


def twins(arrays: Sequence[AnyArray]) -> list[int]:
    """For each array, the position of the first that is the very same view. An empty one has no twin."""
    views = [
        (address_of(array), array.shape, array.strides, array.dtype) if array.size else position
        for position, array in enumerate(arrays)
    ]
    return list(map(views.index, views))


def are_disjoint(first: AnyArray, second: AnyArray, *, or_same: bool) -> bool:
    views = [(address_of(array), array.shape, array.strides) for array in (first, second)]
    if (or_same and views[0] == views[1]) or not spans_meet(first, second):
        return True
    return any(
        _interleave(first, second, abs(stride)) for stride in (*first.strides, *second.strides) if stride
    )


def spans_meet(first: AnyArray, second: AnyArray) -> bool:
    lows, highs = zip(span_of(first), span_of(second), strict=True)
    return max(lows) < min(highs)


def _interleave(first: AnyArray, second: AnyArray, period: int) -> bool:
    """Whether the two keep to different parts of every `period` bytes, as the columns of a table do."""

    def part(array: AnyArray) -> tuple[int, int]:
        axes = zip(array.strides, array.shape, strict=True)
        reaches = [stride * (extent - 1) for stride, extent in axes if stride % period]
        return address_of(array) + sum(min(r, 0) for r in reaches), sum(map(abs, reaches)) + array.itemsize

    (first_start, first_size), (second_start, second_size) = part(first), part(second)
    return first_size <= (second_start - first_start) % period <= period - second_size


def has_distinct_elements(array: AnyArray) -> bool:
    """Each axis must step over all that the axes with shorter strides cover."""
    covered = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < covered:
            return array.size == 0
        covered += stride * (extent - 1)
    return True


def span_of(array: AnyArray) -> tuple[int, int]:
    """The addresses between which the elements lie."""
    start = address_of(array)
    if array.size == 0:
        return start, start
    reaches = [stride * (extent - 1) for stride, extent in zip(array.strides, array.shape, strict=True)]
    return start + sum(min(r, 0) for r in reaches), start + sum(max(r, 0) for r in reaches) + array.itemsize
