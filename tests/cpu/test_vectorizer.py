"""Each form of control flow and access runs along SIMD lanes, and gives Python's answer at any size."""

import numpy as np
import pytest
from cpu.oracle import SIZES, agree, floats, ints, is_vectorized

from dslc import f32, kernel, parallel
from dslc.runtime.host import instruction_sets


@kernel
def nested_branches(x, k, out):
    for i in parallel(len(x)):
        v = x[i]
        if v > 0:
            if k[i] > 3:
                out[i] = v * 2
            v = -v
        elif i % 3 == 0:
            v += k[i]
        else:
            continue
        out[i] += v


@kernel
def divergent_while(x, k, out):
    for i in parallel(len(x)):
        v, steps = x[i], 0
        while steps < k[i] and v < 40:
            v = v * 2 + 1
            steps += 1
        out[i] = v + f32(steps)


@kernel
def nested_exits(x, k, out):
    for i in parallel(len(x)):
        total, last = x[i], -1
        for j in range(9):
            last = j
            if j == k[i] - 2:
                continue
            if x[i] > j:
                total += 1
                if j > k[i]:
                    break
            for m in range(4):
                if m + j > k[i]:
                    break
                total += m
        out[i] = total + f32(last)


@kernel
def ragged_loops(x, k, out):
    for i in parallel(len(x)):
        total = x[i]
        for j in range(k[i], -1, -2):
            total = total * 2 - f32(j) if j % 3 else total + 1
        out[i] = total


@kernel
def gather_and_reverse(x, k, out):
    for i in parallel(len(x)):
        v = x[len(x) - 1 - i] + x[k[i] % len(x)] + x[i - 1]
        for _ in range(5):
            v = v * 2 - x[i]
        out[len(x) - 1 - i] = v


@kernel
def guarded_neighbours(x, k, out):
    for i in parallel(len(x)):
        if i + 1 < len(x) and x[i + 1] > 0:
            out[i] = x[i + 1]
        if i > 5:
            out[i] += x[i - 6] + x[5]


@kernel
def private_array(x, k, out):
    for i in parallel(len(x)):
        window = np.zeros(4, f32)
        for j in range(4):
            window[j] = x[i] * j
        for _ in range(6):
            for j in range(3):
                window[j] = max(window[j], window[j + 1] - 1)
        window[k[i] % 4] += 100
        out[i] = window[(k[i] + i) % 4] + window[2]


@kernel
def many_reductions(x, k, out):
    total, top, low, bits, found, count = 0.0, f32(-100), k[0] if len(k) else 0, 0, False, 0
    for i in parallel(len(x)):
        total += x[i]
        top = max(top, x[i])
        if x[i] > 0:
            low = min(low, k[i])
            bits ^= i
            count += 1
        if x[i] == 9:
            found = True
    return total, top, low, bits, found, count


@kernel
def serial_reduction(x, k, out):
    total = 0.0
    for i in range(1, len(x)):
        if k[i] > 2:
            total += x[i] * x[i - 1]
    return total


@kernel
def uniform_code_under_a_mask(x, k, out):
    for i in parallel(len(x)):
        if x[i] > 100:  # never: the read is out of range, and the division is by zero
            out[i] = x[len(x) + 5] + 1 // (len(x) - len(out))
        else:
            out[i] = x[i] * x[i] * 3 + x[i]


KERNELS = [
    nested_branches,
    divergent_while,
    nested_exits,
    ragged_loops,
    gather_and_reverse,
    guarded_neighbours,
    private_array,
    many_reductions,
    serial_reduction,
    uniform_code_under_a_mask,
]


@pytest.mark.parametrize("compiled", KERNELS, ids=lambda compiled: compiled.__name__)
def test_lanes_follow_python(compiled):
    assert is_vectorized(compiled, floats(40), ints(0, 9, 40), floats(40))
    for n in SIZES:
        agree(compiled, floats(n), ints(0, 9, n), floats(n))


@kernel
def correlate(x, taps, out):
    for i in parallel(len(out)):
        total = 0.0
        for j in range(len(taps)):
            total += x[i + j] * taps[j]
        out[i] = total


@kernel
def correlate_into(x, taps, out):
    for i in parallel(len(out)):
        for j in range(len(taps)):
            out[i] += x[i + j] * taps[j]


@pytest.mark.parametrize("compiled", [correlate, correlate_into])
def test_only_iterations_with_no_memory_run_twice(compiled):
    for n in (*SIZES, 65, 127):
        for taps in (0, 3):
            agree(compiled, floats(n + 3), floats(taps), floats(n))


@kernel
def take(x, index, out):
    for i in parallel(len(index)):
        v = x[index[i]]
        out[i] = v / (v * v + 1) / (v * v + 2)


def test_the_first_lane_out_of_range_is_the_one_reported():
    index = np.zeros(50, np.int32)
    index[[19, 21, 44]] = 77, -99, 88
    assert is_vectorized(take, floats(5), index, floats(50))
    with pytest.raises(IndexError, match="index 77 "):
        take(floats(5), index, floats(50))


@kernel
def brighten(pixels, out):
    for i in parallel(len(pixels)):
        out[i] = pixels[i] + 30 if pixels[i] < 200 else pixels[i]


def test_bytes_use_every_lane_and_stop_at_the_end():
    assert "u8x32" in brighten.source("cpu", *[np.zeros(3, np.uint8)] * 2, arch="avx2")
    for n in SIZES:
        agree(brighten, ints(0, 256, n, dtype=np.uint8), np.zeros(n + 40, np.uint8))


@kernel
def escape_time(c, out):
    for i in parallel(len(c)):
        z, steps = 0.0, 0
        while steps < 100 and z < 50:
            z, steps = z + c[i], steps + 1
        out[i] = steps


def test_a_bounded_python_int_does_not_halve_the_lanes():
    args = floats(37), np.zeros(37, np.int32)
    assert "f32x8" in escape_time.source("cpu", *args, arch="avx2")
    agree(escape_time, *args)


@kernel
def transpose_add(x, y, out):
    for i, j in parallel(range(1, x.shape[0]), x.shape[1]):
        out[j, i] = x[i, j] - x[i - 1, j] + y[j, i]


def test_crossed_axes_are_tiled():
    assert "x_tile" in transpose_add.source("cpu", floats(3, 3), floats(3, 3), floats(3, 3))
    for rows, columns in [(0, 4), (1, 1), (2, 3), (65, 33), (200, 77)]:
        agree(transpose_add, floats(rows, columns), floats(columns, rows), floats(columns, rows))


@kernel
def scale(x, out):
    for i, j in parallel(x.shape[0], x.shape[1]):
        out[i, j] = x[i, j] * 2


def test_streaming_stores_at_any_alignment():
    x = floats(1, 4099) + np.arange(8300, dtype=np.float32)[:, None]
    frame = np.full((8300, 4101), -1, np.float32)
    scale(x, frame[:, 1:-1])
    assert np.array_equal(frame[:, 1:-1], x * 2)
    assert (frame[:, [0, -1]] == -1).all()


@kernel
def smooth(u, v, steps):
    for _ in range(steps):
        for i in parallel(range(1, len(u) - 1)):
            v[i] = (u[i - 1] + u[i + 1]) / 2
        u, v = v, u


def test_swapped_arrays_of_one_length_need_no_checks():
    assert "in_range" not in smooth.source("cpu", floats(9), floats(9), 3)
    agree(smooth, floats(9), floats(9), 3)
    agree(smooth, floats(9), floats(8), 3)
    with pytest.raises(IndexError):
        smooth(floats(9), floats(20), 2)


@kernel
def transpose(x, out):
    for i, j in parallel(*x.shape):
        out[j, i] = x[i, j]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("device", ["cpu", f"cpu:{instruction_sets()[-1]}"])
def test_tiles_are_turned_in_registers(device, dtype):
    source = transpose.source("cpu", *np.zeros((2, 3, 3), dtype))
    assert "zip_low" in source
    assert "prefetch_far(x" in source
    for rows, columns in [(1, 2), (16, 16), (300, 17), (70, 131)]:
        x, out = ints(0, 256, rows, columns, dtype=dtype), np.zeros((columns, rows), dtype)
        transpose.on(device)(x, out)
        assert np.array_equal(out, x.T)
