"""Accesses that are not adjacent: evenly spaced, close together, repeated, and bounded by the data."""

import math

import numpy as np
import pytest
from cpu.oracle import SIZES, agree, fenced, floats, ints

from dslc import Const, f32, kernel, parallel
from dslc.runtime.host import instruction_sets
from further_kernels import kmeans

DEVICES = [f"cpu:{name}" for name in instruction_sets()]
TYPES = [np.uint8, np.int16, np.float16, np.float32, np.float64]


def source(compiled, *args):
    return compiled.source("cpu", *args, arch="avx512")


def slow(v):
    """The same number, at a cost that makes vectors worth any gather."""
    return math.sqrt(math.sqrt(math.sqrt(f32(v) * v) ** 2) ** 2) + 0.25


@kernel
def respace(x, out, n, source_step: Const[int], step: Const[int]):
    for i in parallel(n):
        v = x[source_step * i if source_step > 0 else source_step * (i + 1 - n)]
        out[step * i if step > 0 else step * (i + 1 - n)] = math.floor(slow(v))


@pytest.mark.one_in(2)
@pytest.mark.parametrize("steps", [(-1, 2), (3, -1), (2, 3), (-4, 7), (9, -3)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("device", DEVICES)
def test_evenly_spaced_lanes_touch_nothing_else(device, dtype, steps):
    for n, at_end in ((64, True), (64, False), (203, True)):
        x, out = (ints(1, 100, (n - 1) * abs(step) + 1, dtype=dtype) for step in steps)
        want = out.copy()
        want[:: steps[1]] = x[:: steps[0]]
        x, out = fenced(x, at_end=at_end), fenced(out, at_end=at_end)
        respace.on(device)(x, out, n, *steps)
        np.testing.assert_array_equal(out, want)


@kernel
def swap_channels(image, out):
    for i in parallel(len(image)):
        out[i, 0], out[i, 1], out[i, 2] = image[i, 2], image[i, 1], image[i, 0]


def test_channels_move_as_whole_vectors():
    args = floats(2000, 3), floats(2000, 3)
    assert "load_every_3_f32x16" in source(swap_channels, *args)
    assert "store_every_3_f32x16" in source(swap_channels, *args)
    agree(swap_channels, *args)


@kernel
def reverse_every_other(x, out):
    out[::-2] = x[::-1] & x


def test_evenly_spaced_truths():
    for n in (1, 300):
        agree(reverse_every_other, floats(n) > 0, floats(2 * n) > 0)


@kernel
def resample(x, scale, shift, out):
    for i in parallel(len(out)):
        out[i] = slow(x[int(f32(i) * scale + shift)])


@pytest.mark.parametrize("dtype", TYPES)
def test_lanes_that_lie_close_are_read_from_a_window(dtype):
    """The scales go through one vector, two and too far apart. The shifts make lanes wrap or fall."""
    assert "gather_nearby" in source(resample, np.zeros(3, dtype), f32(1), f32(0), floats(3))
    cases = [(scale / 4, 0) for scale in (0, 1, 4, 5, 8, 9, 16, 17, 18, 33, 34, 35, 50)] + [(1, -9), (-1, 63)]
    for scale, shift in cases:
        places = (np.arange(64) * scale + shift).astype(int)
        x = ints(1, 100, places.max() + 1, dtype=dtype)
        for at_end in (False, True):
            out = floats(64)
            resample(fenced(x, at_end=at_end), f32(scale), f32(shift), out)
            np.testing.assert_allclose(out, x[places].astype(f32) + 0.25, rtol=1e-5)


@kernel
def blur_with_edges(x, out):
    for i in parallel(len(x)):
        out[i] = f32(x[i - 1]) + f32(x[min(i + 1, len(x) - 1)]) + f32(x[i // 2])


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.float32])
def test_wrapped_and_clamped_edges(dtype):
    for n in SIZES:
        agree(blur_with_edges, ints(-100, 100, n, dtype=dtype), floats(n))


@kernel
def look_up(table, places, out):
    for i in parallel(len(places)):
        place = places[i]
        low = int(place)
        high = min(low + 1, len(table) - 1)
        out[i] = slow(table[low]) + table[high] + table[max(min(int(place * place), 3), 0)]


def test_a_float_that_becomes_an_index_takes_32_bits():
    table, places = ints(1, 9, 9, dtype=f32), ints(-9, 9, 50, dtype=f32)
    assert "i64x" not in source(look_up, table, places, floats(50))
    got, want = floats(50), floats(50)
    look_up(table, places, got), look_up.on("python")(table, places, want)
    np.testing.assert_allclose(got, want, rtol=1e-6)
    for wild in (9, -10, 2**30, 2**32, -(2**32), 2**40):
        places[33] = wild
        with pytest.raises(IndexError, match=f"index {wild} "):
            look_up(table, places, got)


@kernel
def row_sums(starts, shift, x, out):
    for row in parallel(len(out)):
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += x[k] * x[k + shift]
        out[row] = total


def test_a_loop_with_bounds_from_the_data_is_tested_once():
    x, out = floats(100), floats(3)
    assert "load_f32x16(x + k" in source(row_sums, np.zeros(4, int), 0, x, out)
    for starts, shift in ([0, 0, 77, 100], 0), ([-40, 3, 90, 2], 7), ([5, 40, 41, 99], -30), ([2**62] * 4, 1):
        agree(row_sums, np.array(starts), shift, x, out)
    for starts, shift, index in ([0, 1, 2, 101], 0, 100), ([0, 1, 2, 99], 2, 100), ([-101, 0, 0, 0], 0, -101):
        with pytest.raises(IndexError, match=f"index {index} "):
            row_sums(np.array(starts), shift, x, out)
    for starts, shift in (
        ([0, 0, 0, 5], 2**63 - 2),
        ([0, 0, 1, 2**63 - 1], 0),
        ([-(2**63), 5, 5, 5], -(2**63)),
    ):
        with pytest.raises(IndexError):
            row_sums(np.array(starts), shift, x, out)


@kernel
def drift(points, pulls):
    for i in parallel(len(points)):
        for c in range(len(pulls)):
            for d in range(points.shape[1]):
                points[i, d] = math.floor(points[i, d] / 2) + pulls[c, d]


def test_a_repeated_gather_is_made_once_unless_it_changes():
    args = floats(411, 11), floats(5, 11), np.zeros(411, np.int32)
    assert "my_points" in source(kmeans, *args)
    agree(kmeans, *args)
    agree(drift, *args[:2])


@kernel
def normalize(x, weight, out):
    for i in parallel(len(x)):
        out[i] = x[i] * weight / np.abs(x[i]).max()


def test_only_what_is_new_is_prefetched():
    text = source(normalize, floats(64, 100), floats(100), floats(64, 100))
    assert text.count("prefetch(x +") == 1
    assert "prefetch(weight" not in text


@kernel
def butterflies(x, half):
    for row in parallel(len(x)):
        for t in parallel(x.shape[1] // 2):
            p = t // half * 2 * half + t % half
            x[row, p], x[row, p + half] = x[row, p] + x[row, p + half], x[row, p] - x[row, p + half]


def test_lanes_keep_clear_of_rows_that_share_a_cache_set():
    remarks = [
        butterflies.report("cpu", floats(64, n), 4, arch="avx512").to_dict()["passes"] for n in (1024, 1040)
    ]
    assert ["`row` runs along SIMD lanes" in str(each) for each in remarks] == [False, True]
