"""Faults that the fuzzer found, each cut down and given its right value."""

import numpy as np
import pytest

from dslc import f16, f32, i8, i32, kernel, parallel
from dslc.runtime.devices import usable_devices


@pytest.fixture(params=usable_devices())
def compiled(request):
    return lambda function, **options: kernel(function, exact=True, **options).on(request.param)


def test_a_condition_that_looks_like_a_declaration(compiled):
    def count_small(x, limit):
        count = 0
        for i in range(len(x)):
            if min(i8(x[i]), i8(x[i])) > limit:
                continue
            x[i], count = 0, count + 1
        while count < 5 and min(i8(x[count % len(x)]), i8(limit)) <= len(x):
            count += 1
            for i in parallel(len(x)):
                x[i] = 8
        return count

    assert compiled(count_small)(np.array([1, 258, 9], i32), 2) == 5


@pytest.mark.parametrize(
    "compiled", [name for name in usable_devices() if "metal" not in name], indirect=True
)
def test_a_half_is_widened_straight_to_a_double(compiled):
    def differs(x, n, out):
        for i in parallel(len(x)):
            out[i] = f16(x[i]) != i32(n)

    out = np.zeros(2, bool)
    compiled(differs)(np.array([2049, 7], np.uint16), 2048, out)
    assert out.tolist() == [False, True]


def test_two_halves_are_compared(compiled):
    def choose(x, y, n):
        chosen = 3.25 if f16(x[0]) != y[n] else n
        return chosen  # noqa: RET504 (returned at once, it would be computed on the host)

    for x, y, value in ((2049, 2048, 0), (1, np.nan, 3.25), (9, 8, 3.25)):
        assert compiled(choose, float=f32)(np.array([x], f32), np.array([y], f16), 0) == value


def test_narrow_updates_accumulate_in_f32_beside_another_array_of_their_type(compiled):
    def count(totals, copies, n, step):
        for i in parallel(len(totals)):
            for _ in parallel(n):
                totals[i] += step
            copies[i] = totals[i]

    totals, copies = np.zeros(2, f16), np.zeros(2, f16)
    compiled(count)(totals, copies, 3000, f16(1))
    assert totals.tolist() == copies.tolist() == [3000, 3000]


def test_an_element_that_a_loop_only_stores_to_is_not_read(compiled):
    def scatter(out, n):
        for i in parallel(len(out)):
            for _ in range(n):
                out[i] = 7
            out[3] = 7

    out = np.zeros(5, i32)
    compiled(scatter)(out, 2)
    assert out.tolist() == [7] * 5


def test_a_short_sum_raises_for_its_first_bad_index():
    def gather(x, first, second):
        total = f32(0)
        for i in range(16):
            total += x[first[i]] + x[second[i]]
        return total

    first, second = np.zeros((2, 16), i32)
    first[3], second[2] = 103, 102
    with pytest.raises(IndexError, match="index 102 "):
        kernel(gather)(np.ones(4, f32), first, second)


def test_atomic_updates_cover_a_loop_whose_private_form_runs_along_another_axis():
    def spread(x, out):
        for i, j in parallel(len(x), 3):
            out[i % len(out), j] += np.exp(np.exp(x[i] * j) - 1) + j

    x, out = np.zeros(100_000, f32), np.zeros((1_000_000, 3), f32)  # too large to copy for each thread
    kernel(spread)(x, out)
    assert out.sum(axis=0).tolist() == [100_000, 200_000, 300_000]


def twice_over(x, bins, out):
    for i in parallel(len(x)):
        if bins[i] >= 0:
            out[bins[i]] += x[i]
            out[bins[i]] += x[i]


def in_a_loop(x, bins, out):
    for i in parallel(len(x)):
        for _ in range(2 * min(bins[i] + 1, 1)):
            out[bins[i]] += x[i]


def to_one_element(x, bins, out):
    for i in parallel(len(x)):
        for _ in range(2 * (bins[i] == 7)):
            out[7] += x[i]


@pytest.mark.parametrize("function", [twice_over, in_a_loop, to_one_element])
def test_one_iterations_updates_of_an_element_keep_their_order(compiled, function):
    x, bins = np.ones(1 << 18, f32), np.full(1 << 18, -1, i32)
    bins[:: len(bins) // 8] = range(8)
    out = np.full(8, 2**24, f32)  # which adding 1 leaves as it is, and adding 2 does not
    compiled(function)(x, bins, out)
    assert out.tolist() == [2**24] * 8


def steps_in_place(x, big, rows):
    for i in parallel(len(x)):
        x[i] = x[i] + big[i] + 1 - big[i]


def steps_backwards(x, big, rows):
    for i in parallel(len(x)):
        x[-1 - i] = x[-1 - i] + big[i] + (x[-1 - i] + 1) - big[i]


def steps_of_rows(x, big, rows):
    for i in parallel(len(rows)):
        rows[i] = rows[i] + big[:2] + 1 - big[:2]


def steps_that_collide(x, big, rows):
    for i in parallel(len(x)):
        x[int(big[i]) // 4096 * i] = x[int(big[i]) // 4096 * i] + big[i] + 1 - big[i]


def separate_steps(x, big, rows):
    for i in parallel(len(x)):
        for term in (big[i], f16(1), -big[i]):
            x[i] += term


@pytest.mark.parametrize(
    ("function", "total"),
    [
        (steps_in_place, 6),
        (steps_backwards, 6),
        (steps_of_rows, 6),
        (steps_that_collide, 6),
        (separate_steps, 0),
    ],
)
def test_a_narrow_float_is_not_rounded_between_the_steps_of_one_expression(compiled, function, total):
    x, rows = np.zeros(6, f16), np.zeros((3, 2), f16)
    compiled(function)(x, np.full(6, 4096, f16), rows)
    assert x.sum() + rows.sum() == total


def test_repeated_squaring_is_no_reduction_to_the_cpp_compiler_either():
    @kernel(disable="unroll")
    def squared(out, fill, v):
        for j in range(8):
            out[j] = fill
            v *= v
        return v

    assert squared(np.zeros(8, np.float32), np.float32(1), np.int32(3)) == pow(3, 256, 1 << 32)
