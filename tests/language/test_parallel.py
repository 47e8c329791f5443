"""What `parallel` iterations may share: reductions, colliding updates and atomics."""

import math

import numpy as np
import pytest
from language.oracle import assert_same, define
from language.samples import INTEGERS, name_of

from dslc import (
    atomic_add,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    bf16,
    f16,
    f32,
    f64,
    i32,
    i64,
    kernel,
    parallel,
)

F64 = pytest.param(f64, marks=pytest.mark.needs_f64)
rng = np.random.default_rng(0)


def small(dtype, count):
    return rng.integers(0, 4, count).astype(dtype)


@pytest.mark.parametrize("dtype", [*INTEGERS, f32, F64], ids=name_of)
@pytest.mark.one_in(7)
def test_every_reduction(agree, dtype):
    def reductions(x, flags):
        kind = x.dtype.type
        total, debt, product, top, low, peak = kind(0), kind(9), kind(1), kind(0), kind(9), kind(0)
        both, either, odd, found, every = -1, 0, 0, False, np.True_
        for i in parallel(len(x)):
            total += x[i]
            debt = debt - x[i]
            product *= kind(2) if i % 4096 == 7 else kind(1)
            top = max(top, x[i])
            low = np.minimum(x[i], low)
            if x[i] > peak:
                peak = x[i]
            both &= i | 1
            either |= i
            odd ^= i
            if x[i] == 3:
                found = True
            every = every and flags[i]
        return total, debt, product, top, low, peak, both, either, odd, found, every

    agree(reductions, *[(small(dtype, n), rng.random(n) < 0.99) for n in (0, 1, 37, 20_011)])


@pytest.mark.parametrize("dtype", [np.bool_, *INTEGERS, f16, bf16, f32, F64], ids=name_of)
@pytest.mark.one_in(5)
def test_colliding_updates_of_every_type(agree, dtype):
    def scatter(where, x, sums, tops):
        for i in parallel(len(x)):
            sums[where[i]] += x[i]
            tops[where[i]] = max(tops[where[i]], x[i])

    agree(scatter, (small(i32, 61), small(dtype, 61), np.zeros(4, dtype), np.zeros(4, dtype)))


def test_reductions_in_nested_loops(agree):
    def nested(x, rows):
        everything = 0.0
        for i in parallel(len(x)):
            row = 0.0
            for j in parallel(x.shape[1]):
                row += x[i, j]
                everything += x[i, j]
            rows[i] = row
            for k in range(2):
                everything += row * k
        return everything

    agree(nested, (small(f32, (19, 33)), np.zeros(19, f32)))


def test_grids_with_steps(agree):
    def mark(out, step):
        for i, j in parallel(range(8, 0, step), range(1, 9, 3)):
            out[i, j] += i * 10 + j
        for place in parallel(2, 3):
            out[place] += 1

    agree(mark, *[(np.zeros((9, 9), i64), step) for step in (-1, -3, 2, 0)])


def test_min_and_max_skip_nan_and_numpy_keeps_it(device):
    @kernel
    def extremes(x):
        top, kept = -math.inf, -math.inf
        for i in parallel(len(x)):
            top = max(x[i], top)
            kept = np.maximum(kept, x[i])
        return top, kept

    assert_same(extremes.on(device)(np.array([1, 5, math.nan, 2, math.nan], f32)), (f32(5), f32(math.nan)))


@pytest.mark.parametrize("dtype", [f16, bf16])
def test_narrow_elements_accumulate_in_f32(device, dtype):
    @kernel
    def count(x, total):
        for i in parallel(len(x)):
            total[0] += x[i]

    total = np.zeros(1, dtype)
    count.on(device)(np.ones(8192, dtype), total)
    assert total[0] == 8192


def test_atomics_return_the_old_value(device):
    @kernel
    def compact(x, count, kept, cells):
        for i in parallel(len(x)):
            if x[i] > 1:
                kept[atomic_add(count, 0, 1)] = i
            atomic_max(cells, (0, 1), x[i])
        return (
            atomic_exchange(cells, (0, 0), 5),
            atomic_cas(cells, (0, 0), 4, 9),
            atomic_cas(cells, (0, 0), 5, 7),
        )

    x = small(i32, 50_000)
    count, kept, cells = np.zeros(1, i32), np.zeros(len(x), i64), np.zeros((1, 2), i32)
    assert_same(compact.on(device)(x, count, kept, cells), (i32(0), i32(5), i32(5)))
    assert np.array_equal(np.sort(kept[: count[0]]), np.flatnonzero(x > 1))
    assert cells.tolist() == [[7, 3]]


@pytest.mark.parametrize(
    "update", ["a[i] += 1", "a[i] *= a[i]", "a[i] = max(b[i], a[i])", "a[i] /= 2", "a[i] -= b[i]"]
)
def test_updates_of_an_iterations_own_element(agree, update):
    function = define(f"def f(a, b):\n    for i in parallel(len(a)):\n        {update}")
    values = np.array([1, math.nan, -2, 3], f32)
    agree(function, (np.tile(values, 9), np.repeat(values, 9)))


def test_other_spellings_of_reductions(agree):
    def summary(x, pixels):
        low, high, positive = 9, -9, 0
        for i in parallel(len(x)):
            low, high = min(low, x[i]), max(high, x[i])
            positive = positive + x[i] if x[i] > 1 else positive
            pixels[i] = x[i], i, 1
        return low, high, positive

    agree(summary, *[(small(i32, 37), np.zeros((37, width), i32)) for width in (3, 4)])


def test_an_element_that_the_iteration_has_read_needs_no_atomic():
    @kernel
    def butterflies(x, half, total):
        for t in parallel(len(x) // 2):
            p = t // half * 2 * half + t % half
            v = x[p + half]
            x[p + half] = x[p] - v
            x[p] += v
            total[t % 2] += v

    x, total = np.arange(1 << 12, dtype=np.int32), np.zeros(2, np.int32)
    expected = x.copy(), 4, total.copy()
    butterflies.on("python")(*expected)
    source = butterflies.source("cuda", x, 4, total)
    assert "atomicAdd" in source and "atomicAdd(x" not in source and "atomicAdd(&x" not in source
    butterflies.on("cuda-sim")(x, 4, total)
    np.testing.assert_equal((x, 4, total), expected)


def test_a_look_at_a_count_leaves_its_update_atomic():
    @kernel
    def counted(places, counts, keep):
        for i in parallel(len(places)):
            k = places[i]
            old = counts[k]
            assert old >= 0
            counts[i + 2] = old if keep else k
            counts[k] += 1

    assert "atomicAdd(counts" in counted.source("cuda", *np.zeros((2, 1 << 20), np.int32), False)
