"""Whole algorithms, against references that reach their answers in another way."""

import numpy as np
import pytest
from devices import WITH_ONE_WAVE
from numpy.testing import assert_allclose, assert_array_equal
from real import kernels
from scipy import ndimage, sparse
from scipy.sparse import csgraph, linalg

from dslc import f32, i32, u8, u32, u64

pytestmark = [pytest.mark.one_in(2), pytest.mark.usefixtures("on_real_compilers")]
DEVICES = ["python", *WITH_ONE_WAVE]
# A short run takes every other case, so these two share the devices out between the tests.
on_even_devices = pytest.mark.parametrize("device", DEVICES)
on_odd_devices = pytest.mark.parametrize("device", DEVICES[1:] + DEVICES[:1])


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@on_even_devices
def test_top_k(device, rng):
    x = rng.integers(-50, 50, (37, 101)).astype(f32)  # with ties, of which the first wins
    values, indices = np.empty((37, 7), f32), np.empty((37, 7), i32)
    kernels.top_k.on(device)(x, values, indices)
    assert_array_equal(values, -np.sort(-x)[:, :7])
    assert_array_equal(indices, np.argsort(-x, kind="stable")[:, :7])


@on_odd_devices
def test_exclusive_scan(device, rng):
    x = rng.integers(-99, 99, 1024, dtype=i32)
    expected = np.cumsum(x) - x
    kernels.exclusive_scan.on(device)(x)
    assert_array_equal(x, expected)


@on_odd_devices
def test_soft_spheres(device, rng):
    box = 4.5
    positions, forces = rng.random((150, 3), f32) * box, np.empty((150, 3), f32)
    energy = kernels.soft_spheres.on(device)(positions, box, 1.0, forces)

    apart = positions[:, None].astype(float) - positions
    apart -= box * np.round(apart / box)
    distances = np.linalg.norm(apart, axis=2) + np.eye(150)
    overlaps = np.maximum(1 - distances, 0)
    assert_allclose(forces, (apart * (overlaps / distances)[..., None]).sum(axis=1), atol=1e-4)
    assert_allclose(energy, (overlaps**2).sum() / 4, rtol=1e-4)


def philox_of_arrays(c0, c1, key):
    c2, c3, mask = u64(0), u64(0), 2**32 - 1
    for turn in range(10):
        k0, k1 = (key + turn * 0x9E3779B9) & mask, (turn * 0xBB67AE85) & mask
        first, second = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1, c2, c3 = (second >> 32) ^ c1 ^ k0, second & mask, (first >> 32) ^ c3 ^ k1, first & mask
    return c0, c1


@pytest.mark.filterwarnings("ignore:overflow encountered")  # the interpreter's keys wrap, as they should
@on_even_devices
def test_call_price(device):
    paths, steps = 201, 4
    price = kernels.call_price.on(device)(paths, steps, 7, 100.0, 95.0, 0.05, 0.2, 1.0)

    u, v = (((bits >> 8) + 0.5) / 2**24 for bits in philox_of_arrays(*np.indices((paths, steps), u64), 7))
    walks = (np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * v)).sum(axis=1) / np.sqrt(steps)
    payoffs = np.maximum(100 * np.exp(0.03 + 0.2 * walks) - 95, 0)
    assert_allclose(price, np.exp(-0.05) * payoffs.mean(), rtol=1e-5)


@on_odd_devices
def test_radix_sort(device, rng):
    keys = rng.integers(0, 2**32, 2500, dtype=u32)
    expected = np.sort(keys)
    kernels.radix_sort.on(device)(keys)
    assert_array_equal(keys, expected)


@on_even_devices
def test_fft(device, rng):
    real, imaginary = rng.random((2, 3, 128), f32)
    expected = np.fft.fft(real + 1j * imaginary)
    kernels.fft.on(device)(real, imaginary)
    assert_allclose(real + 1j * imaginary, expected, atol=1e-4)


@on_odd_devices
def test_edit_distance(device, rng):
    a, b = rng.integers(0, 4, 33, dtype=u8), rng.integers(0, 4, 41, dtype=u8)
    row = places = np.arange(len(b) + 1)
    for letter in a:
        without_insertions = np.r_[row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (b != letter))]
        row = np.minimum.accumulate(without_insertions - places) + places
    distance = kernels.edit_distance.on(device)
    assert (distance(a, b), distance(b, a), distance(a, b[:0])) == (row[-1], row[-1], len(a))


@on_even_devices
def test_breadth_first(device, rng):
    graph = sparse.csr_array((np.ones(900), rng.integers(0, 300, (2, 900))), (300, 300))
    expected = csgraph.shortest_path(graph, unweighted=True, indices=1)
    assert 0 < np.isinf(expected).sum() < 100
    depths = kernels.breadth_first.on(device)(graph.indptr, graph.indices, 1)
    assert_array_equal(depths, np.nan_to_num(expected, posinf=-1))


@on_odd_devices
def test_median_filter(device, rng):
    image = rng.integers(0, 256, (19, 37), dtype=u8)
    out = np.empty_like(image)
    kernels.median_filter.on(device)(image, out, 2)
    assert_array_equal(out, ndimage.median_filter(image, 5, mode="nearest"))


@on_even_devices
def test_conjugate_gradient(device, rng):
    line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (9, 9))
    poisson, b = sparse.kronsum(line, line, "csr"), rng.random(81, f32)
    solve = kernels.conjugate_gradient.on(device)
    x, steps = solve(poisson.indptr, poisson.indices, poisson.data.astype(f32), b, 1e-5, 81)
    assert_allclose(x, linalg.spsolve(poisson, b), rtol=1e-4)
    assert steps < 81
