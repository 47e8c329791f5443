"""DLPack on the host, against NumPy's own reader and writer. GPUs' arrays are in tests/drivers."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import dslc
from dslc import DeviceError, f32, kernel
from dslc.runtime.arrays import buffer_of

TABLE = np.arange(12, dtype=f32).reshape(3, 4)


class Foreign:
    """An array of some other library, which has DLPack and nothing else."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


class Unversioned(Foreign):
    def __dlpack__(self, stream=None):
        return self._array.__dlpack__()


@kernel
def doubled(x):
    x[:] *= 2
    return x


@pytest.mark.parametrize("device", ["cpu", "python", "cuda-sim"])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int64, np.float16, f32, np.float64])
def test_numpy_shares_a_view(device, dtype):
    host = TABLE.astype(dtype)
    x = dslc.device(device).array(host)
    shared = np.from_dlpack(x[::-1, 1:].T)
    np.testing.assert_array_equal(shared, host[::-1, 1:].T, strict=True)
    x[0] = 1
    assert shared[:, -1].tolist() == [1, 1, 1]
    assert not np.shares_memory(shared, np.from_dlpack(x, copy=True))


def test_memory_lasts_as_long_as_its_consumer_or_an_unused_capsule():
    for consume in (np.from_dlpack, lambda x: x.__dlpack__()):
        x = dslc.device("cpu").array(TABLE)
        held, buffer = consume(x), weakref.ref(buffer_of(x))
        del x
        gc.collect()
        assert buffer() is not None
        del held
        assert buffer() is None


def test_memory_that_the_host_cannot_reach_is_copied_only_if_asked():
    x = dslc.device("tt-sim").array(TABLE)
    np.testing.assert_array_equal(np.from_dlpack(x, device="cpu"), TABLE)
    for options in ({}, {"device": "cpu", "copy": False}):
        with pytest.raises(BufferError, match=r"call \.numpy"):
            np.from_dlpack(x, **options)
    assert not hasattr(x, "__cuda_array_interface__")


def test_a_read_only_array_stays_so_both_ways():
    assert not np.from_dlpack(dslc.device("cpu").array(f32(1)).broadcast_to(3)).flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        doubled(Foreign(np.broadcast_to(f32(1), 3)))


def test_records_have_no_type_there():
    with pytest.raises(BufferError, match="share a field"):
        np.from_dlpack(dslc.device("cpu").zeros(2, [("a", f32)]))


@pytest.mark.parametrize("wrap", [Foreign, Unversioned])
@pytest.mark.parametrize("device", ["cpu", "cuda-sim"])
def test_a_kernel_works_in_a_foreign_host_array(wrap, device):
    host = TABLE.copy()
    theirs = wrap(host[:, ::2])
    assert doubled.on(device)(theirs) is theirs
    np.testing.assert_array_equal(host, TABLE * [2, 1, 2, 1])
    assert doubled.source("cuda", theirs) == doubled.source("cuda", host[:, ::2])


@pytest.mark.parametrize("dtype", ["bf16", "f8e4m3fn", "f8e5m2"])
def test_narrow_floats_go_out_and_come_back(dtype):
    d, host = dslc.device("cpu"), TABLE.astype(getattr(dslc, dtype))
    np.testing.assert_array_equal(d.from_dlpack(Foreign(d.array(host))).numpy(), host, strict=True)


def test_from_dlpack_shares_or_says_why_not():
    host = TABLE.copy()
    doubled(dslc.device("cpu").from_dlpack(Foreign(host))[1])
    assert host[:, 1].tolist() == [1, 10, 9]
    assert dslc.device("cpu").from_dlpack(Foreign(np.empty((0, 2)))).shape == (0, 2)
    with pytest.raises(DeviceError, match=r"on the host.*array\(\)"):
        dslc.device("cuda-sim").from_dlpack(host)
    with pytest.raises(TypeError, match="not list"):
        dslc.device("cpu").from_dlpack([1])


def test_an_unpickled_dtype_is_shared_like_any_other():
    x = dslc.device("cpu").array(pickle.loads(pickle.dumps(TABLE[:2, :3])))
    np.testing.assert_array_equal(np.from_dlpack(x), TABLE[:2, :3], strict=True)


def test_copies_take_foreign_arrays():
    x = dslc.device("cuda-sim").array(Foreign(TABLE))
    x[0] = Foreign(TABLE[2])
    np.testing.assert_array_equal(x.numpy(), TABLE[[2, 1, 2]])
