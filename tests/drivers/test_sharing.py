"""Arrays and streams of other libraries. The other library here is the bare driver."""

import contextlib
import gc
import sys
import types
import weakref

import numpy as np
import pytest
from drivers.kernels import RAMP, assert_holds, gather, increment, twice

import dslc
from dslc import DeviceError, f32, i32
from dslc.ir.arrays import Geometry
from dslc.runtime.gpu.driver import Place
from dslc.runtime.interchange import dlpack
from dslc.runtime.memory import bytes_at

pytestmark = pytest.mark.doubles("cuda", "hip", "pycuda")
only_cuda = pytest.mark.doubles("cuda", "pycuda")


class Library:
    """It has one stream, and orders nothing unless a protocol tells it to."""

    def __init__(self, d):
        self.kind = dlpack.GPUS[d.info.target]
        self._queue = d._queue
        self.stream = self.call("new_stream")
        self.cuda_stream = self.ptr = int(self.stream)
        self._blocks, self.written = [], []

    def call(self, name, *arguments, **options):
        return self._queue.drive(lambda: getattr(self._queue.driver, name)(*arguments, **options))

    def allocate(self, kind):
        self._blocks.append(self.call("allocate", kind, RAMP.nbytes))
        return Place(self._blocks[-1], self._blocks[-1].address)

    def upload(self, host):
        """Queued, and not done."""
        stage, memory = self.allocate("pinned"), self.allocate("dram")
        bytes_at(stage.address, host.nbytes)[:] = host.view(np.uint8)
        self.call("copy", memory, stage, host.nbytes, self.stream)
        return memory.address

    def start_download(self, address):
        stage = self.allocate("pinned")
        self.call("copy", stage, Place(None, address), RAMP.nbytes, self.stream)
        return bytes_at(stage.address, RAMP.nbytes).view(f32)

    def download(self, address):
        arriving = self.start_download(address)
        self.call("wait", self.event())
        return arriving.copy()

    def event(self):
        self.call("record", event := self.call("new_event", timed=False), self.stream)
        return event

    def close(self):
        self.call("synchronize")
        for block in self._blocks:
            self.call("free", block)


class Packed:
    is_cuda, requires_grad, layout = True, False, None  # a layout that dslc leaves to DLPack

    def __init__(self, library, host):
        self.library, self.address, self.device = library, library.upload(host), contextlib.nullcontext()

    def is_neg(self):
        return False

    def __dlpack_device__(self):
        return self.library.kind, 0

    def __dlpack__(self, stream=None, max_version=None, copy=None):
        if stream != -1:
            assert stream == {2: 1, 10: 0}[self.library.kind]
            self.library.call("follow", self.library.event(), self.library.call("stream_at", stream))
        geometry = Geometry(self.address, RAMP.dtype, RAMP.shape, RAMP.strides)
        return dlpack.capsule_of(self, geometry, self.__dlpack_device__(), max_version, is_copy=False)


class Described:
    def __init__(self, library, host, **changes):
        self.address = library.upload(host)
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": host.shape,
            "typestr": "<f4",
            "strides": None,
            "data": (self.address, False),
            "stream": library.ptr,
            **changes,
        }


@pytest.fixture
def d(device):
    return dslc.device(device)


@pytest.fixture
def library(d):
    yield (made := Library(d))
    made.close()


@pytest.fixture(params=["torch", "cupy"])
def known(request, library, monkeypatch):
    """As much of either as dslc looks at."""
    cuda = types.SimpleNamespace(
        current_stream=lambda: library, get_current_stream=lambda: library, device=lambda device: device
    )
    autograd = types.SimpleNamespace(
        graph=types.SimpleNamespace(increment_version=library.written.extend),
        forward_ad=types.SimpleNamespace(unpack_dual=lambda _: types.SimpleNamespace(tangent=None)),
    )
    module = types.SimpleNamespace(
        cuda=cuda,
        autograd=autograd,
        strided="strided",
        jit=types.SimpleNamespace(is_tracing=lambda: False),
        from_dlpack=lambda array: ("a tensor", array),
        **{{"torch": "Tensor", "cupy": "ndarray"}[request.param]: Packed},
    )
    monkeypatch.setitem(sys.modules, request.param, module)
    return library


def test_their_arrays_run_on_their_current_stream_with_no_copy(d, known, double):
    increment(d.array(RAMP))
    x = Packed(known, RAMP)
    double.forget()
    increment(x)
    assert (double.count("copy"), double.count("wait"), double.count("allocate")) == (0, 0, 0)
    np.testing.assert_array_equal(known.download(x.address), RAMP + 1)
    assert len({span.stream for span in double.timeline}) == 1


@pytest.mark.parametrize("known", ["torch"], indirect=True)
def test_torch_hears_of_writes_and_gets_tensors_back(d, known):
    x, out = Packed(known, RAMP), Packed(known, RAMP)
    twice(x, out)
    assert known.written == [out]
    kind, array = dslc.kernel(lambda x: x + 1)(x)
    assert kind == "a tensor"
    np.testing.assert_array_equal(array.numpy(), RAMP + 1)


def test_a_stream_of_ours_goes_between_their_work(d, known):
    x, ours = Packed(known, RAMP), d.array(RAMP)
    with d.stream():
        increment(x)
        twice(x, ours)
    twice(ours, x)
    np.testing.assert_array_equal(known.download(x.address), 4 * RAMP + 4)


def test_any_other_producer_orders_its_own_work_and_lives_until_ours_is_done(d, library, double):
    x, out = Packed(library, RAMP), d.empty(1024, f32)
    alive = weakref.ref(x)
    with d.stream():
        twice(d.from_dlpack(x), out)
    del x
    gc.collect()
    assert alive() is not None
    assert_holds(out, 2 * RAMP)
    d.synchronize()
    assert alive() is None


def test_an_error_in_their_memory_is_raised_at_once(d, known):
    with pytest.raises(IndexError, match="2000"):
        gather(d.array(RAMP), d.array(np.full(1024, 2000, i32)), Packed(known, RAMP))


@only_cuda
def test_the_array_interface_comes_in_with_its_stream(d, library):
    x, out = Described(library, RAMP), d.empty(1024, f32)
    increment(x)
    with d.stream():
        twice(x, out)
    assert_holds(out, 2 * RAMP + 2)
    np.testing.assert_array_equal(library.download(x.address), RAMP + 1)
    assert_holds(
        d.from_dlpack(Described(library, RAMP, shape=(2, 3), strides=(4, 8))), RAMP[:6].reshape(3, 2).T
    )


@only_cuda
def test_an_array_interface_that_cannot_be_used_is_refused(d, library):
    for changes, error, text in [
        ({"mask": object()}, TypeError, "mask"),
        ({"data": (RAMP.ctypes.data, False)}, DeviceError, "does not know"),
        ({"data": (library.upload(RAMP), True)}, ValueError, "read-only"),
    ]:
        with pytest.raises(error, match=text):
            increment(Described(library, RAMP, **changes))
    with pytest.raises(DeviceError, match="`x` is on 'cuda', but the kernel runs on 'cpu'"):
        increment.on("cpu")(Described(library, RAMP))


def test_dlpack_goes_out_in_order_with_the_consumers_stream(d, library):
    x = d.array(RAMP)
    with d.stream():
        increment(x)
    assert x.__dlpack_device__() == (library.kind, 0)
    capsule = x.__dlpack__(stream=library.ptr, max_version=(1, 0))
    arriving = library.start_download(dlpack.geometry_in(capsule).address)
    del x, capsule
    assert_holds(d.zeros(1024, f32), 0 * RAMP)  # in the same block, once their stream has done with it
    library.call("wait", library.event())
    np.testing.assert_array_equal(arriving, RAMP + 1)


@only_cuda
def test_the_array_interface_goes_out_on_the_default_stream(d, library):
    x = d.array(RAMP)
    with d.stream():
        increment(x)
        interface = x.__cuda_array_interface__
        increment(x)
    assert interface | {"data": 0} == {
        "version": 3,
        "shape": (1024,),
        "typestr": "<f4",
        "strides": None,
        "data": 0,
        "stream": 1,
    }
    assert x[::-2].__cuda_array_interface__["strides"] == (-8,)
    assert x[:0].__cuda_array_interface__["data"] == (0, False)
    library.stream = library.call("stream_at", 1)
    np.testing.assert_array_equal(library.download(interface["data"][0]), RAMP + 2)


def test_numpy_takes_pinned_memory_in_place_and_the_rest_as_a_copy(d):
    pinned, x = d.array(RAMP, memory="pinned"), d.array(RAMP)
    increment(pinned)
    np.testing.assert_array_equal(np.from_dlpack(pinned), RAMP + 1)
    np.testing.assert_array_equal(np.from_dlpack(x, device="cpu"), RAMP)


def test_their_stream_can_be_ours(d, library):
    x = d.array(RAMP)
    with d.stream(library) as stream:
        increment(x)
    assert stream.__cuda_stream__() == (0, library.ptr)
    np.testing.assert_array_equal(library.download(int(x._operand.geometry.address)), RAMP + 1)


def test_their_graph_cannot_capture_our_work(d, known):
    x, ours = Packed(known, RAMP), d.array(RAMP)
    increment(x)
    known.call("call", "StreamBeginCapture", known.stream, d._queue.driver.relaxed_capture)
    for attempt in (
        lambda: increment(x),
        d.stream(known).__enter__,
        lambda: ours.__dlpack__(stream=known.ptr),
    ):
        with pytest.raises(DeviceError, match=r"own graph\(\)"):
            attempt()
    known.call("call", "GraphDestroy", known.call("call", "StreamEndCapture", known.stream))
    assert_holds(d.array(x), RAMP + 1)


def test_an_error_is_raised_before_its_result_can_reach_their_memory(d, known):
    between = d.zeros(1024, f32)
    gather(d.array(RAMP), d.array(np.full(1024, 2000, i32)), between)
    with pytest.raises(IndexError, match="2000"):
        twice(between, Packed(known, RAMP))
