"""Products with a launch of their own give NumPy's answer on every GPU."""

import numpy as np
import pytest
from devices import GPUS
from gpu.harness import floats, unaligned
from gpu.products.operands import EVERY_KIND, assert_product, columns, padded, product, rows, strided, whole

from dslc import bf16, f8e4m3fn, f8e5m2, f16, f32, f64, i8, i32, kernel, parallel

pytestmark = pytest.mark.usefixtures("on_own_compiler")

LAYOUTS = [(rows, rows), (rows, columns), (columns, rows), (columns, columns)]
TYPES = [(f16, f32), (bf16, f32), (i8, i32), (f32, f32), (f64, f64)]


def cases():
    """Each type on each kind of GPU. The layouts and the alignment take turns, so that each meets all."""
    for n, device in enumerate(EVERY_KIND):
        for m, types in enumerate(TYPES[: 4 if device.startswith("metal") else None]):
            layouts, is_aligned = LAYOUTS[(n + m) % 4], (n // 2 + m) % 2 == 0
            names = (each.__name__ for each in (types[0], *layouts))
            yield pytest.param(device, *types, *layouts, is_aligned, id="-".join((device, *names)))


@pytest.mark.parametrize(("device", "dtype", "total", "left", "right", "is_aligned"), list(cases()))
def test_types_and_layouts(device, dtype, total, left, right, is_aligned):
    for m, k, n in [(48, 144, 80), (80, 48, 48)] if is_aligned else [(17, 33, 65), (67, 131, 35)]:
        a, b = left(whole(m, k, dtype=dtype)), right(whole(k, n, dtype=dtype))
        assert_product(product.on(device).options(tile=(32, 64)), a, b, total)


@pytest.mark.parametrize("device", GPUS)
@pytest.mark.one_in(2)
def test_the_models_own_choice_at_awkward_sizes(device, loaded):
    for m, k, n in [(17, 33, 65), (1, 1, 1), (3, 2050, 5), (20, 0, 20), (20, 20, 0), (0, 20, 20)]:
        count = len(loaded)
        assert_product(product.on(device), whole(m, k, dtype=f16), whole(k, n, dtype=f16))
    del loaded[count:]  # a version for no rows never launches, so it may spill


@pytest.mark.parametrize("device", GPUS)
def test_a_large_tile_with_ragged_edges(device):
    a, b = whole(140, 200, dtype=f16), whole(200, 136, dtype=f16)
    assert_product(product.on(device).options(tile=(64 if "metal" in device else 128, 128)), a, b)


def test_a_version_for_aligned_operands_serves_no_others():
    a, b = whole(32, 64, dtype=f16), whole(64, 32, dtype=f16)
    for left in (a, unaligned(a), padded(a), padded(a, 3), strided(a)):
        assert_product(product.on("cuda-sim"), left, b)


@pytest.mark.parametrize(("device", "dtype"), [("cuda-sim", f8e4m3fn), ("hip-sim", f8e5m2)])
def test_f8_is_widened_as_it_loads(device, dtype):
    a, b = whole(32, 48, dtype=dtype), columns(whole(48, 32, dtype=dtype))
    assert_product(product.on(device), a, b)
    counters = product.on(device).count(a, b, f32)
    assert counters.matrix_multiply_adds and all("product" in name for name, _ in counters.by_launch)


@pytest.mark.parametrize("device", ["cuda-sim", "hip-sim"])
def test_tf32_only_where_fidelity_allows(device):
    a, b = floats(32, 40), floats(40, 32)
    want = a.astype(f64) @ b
    precise, rounded = (
        np.abs(product.on(device).options(**options)(a, b, f32) - want).max()
        for options in ({}, {"fidelity": "tf32"})
    )
    assert precise < 1e-5 < rounded < 2e-2


@kernel
def layer(x, q, scales, bias, out):
    out[:] = np.maximum((x + 1) @ (q * scales[:, None]).T + bias, 0) + out


@pytest.mark.parametrize("device", GPUS)
def test_what_feeds_and_follows_is_fused(device):
    arguments = whole(35, 48), whole(50, 48, dtype=i8), whole(50), whole(50) + 1
    got, want = columns(whole(35, 50)), whole(35, 50)
    counters = layer.on(device).options(cores=1).count(*arguments, got)
    layer.__wrapped__(*arguments, want)
    np.testing.assert_array_equal(got, want)
    assert (counters.launches, counters.by_array["out"].global_store_bytes) == (
        1,
        counters.global_store_bytes,
    )


def test_an_output_that_is_a_factor():
    x, others = whole(40, 40), (whole(40, 40, dtype=i8), whole(40), whole(40))
    want = x.copy()
    layer.on("cuda-sim")(x, *others, x)
    layer.__wrapped__(want, *others, want)
    np.testing.assert_array_equal(x, want)


@kernel
def by_slices(a, b, which, out):
    for n, block in parallel(len(which), (a.shape[1] + 39) // 40):
        first = 40 * block
        out[n, first : first + 40] = a[which[n], first : first + 40] @ b


@pytest.mark.parametrize("device", ["cuda-sim", "metal-sim"])
def test_batches_and_slices(device):
    assert_product(product.on(device), whole(3, 1, 20, 32, dtype=f16), whole(2, 32, 24, dtype=f16))
    a, b, out = whole(2, 90, 32, dtype=f16), whole(32, 24, dtype=f16), np.zeros((3, 90, 24), f16)
    assert by_slices.on(device).count(a, b, np.array([1, -2, 1]), out).matrix_multiply_adds
    np.testing.assert_array_equal(out, a[[1, 0, 1]] @ b)
    with pytest.raises(IndexError, match="index 2"):
        by_slices.on(device)(a, b, np.array([1, 2, 0]), out)


@pytest.mark.parametrize("device", GPUS)
@pytest.mark.one_in(2)
def test_stream_k_evens_out_the_work(device):
    """Each block goes to the core that has had the least work."""
    tiled = product.on(device).options(tile=(32, 32, 32), cores=(cores := 6))
    for m, k, n in [(7 * 32, 1024, 32), (64, 2048, 32), (4 * 32 - 3, 1536, 64)]:
        a, b = whole(m, k, dtype=f16), whole(k, n, dtype=f16)
        assert_product(tiled, a, b)
        if "-sim" in device:
            plain, split = (each.count(a, b, f32) for each in (tiled.options(cores=1), tiled))
            assert _imbalance(plain, cores) >= 1.5
            assert _imbalance(split, cores) <= 1.1


def _imbalance(counters, cores):
    work = [0] * cores
    for block in counters.matrix_multiply_adds_by_block[0]:
        work[work.index(min(work))] += block
    return max(work) * cores / sum(work)


def test_the_model_splits_by_itself_where_tiles_leave_cores_idle():
    a, b = whole(64, 1 << 14, dtype=f16), whole(1 << 14, 64, dtype=f16)
    counters = product.on("metal-sim").count(a, b, f32)
    assert [name for name, _ in counters.by_launch] == ["product", "product_fix_up"]
    assert _imbalance(counters, 10) <= 1.1
