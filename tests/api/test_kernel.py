"""The decorator, and the methods of a kernel."""

import copy
import inspect
import pickle

import numpy as np
import pytest

import dslc
from dslc import Array1D, Const, DeviceError, f32, f64, kernel, parallel
from dslc.ir.options import Options


@kernel
def affine(x, scale=2, *, shift=10):
    """Scales and shifts."""
    return x * scale + shift


@kernel
def scale(a: f32, x: Array1D[f32], out: Array1D[f32]) -> None:
    for i in parallel(len(x)):
        out[i] = a * x[i]


def test_a_kernel_looks_like_its_function():
    assert (affine.__name__, affine.__doc__, affine.__module__) == ("affine", "Scales and shifts.", __name__)
    assert str(inspect.signature(affine)) == "(x, scale=2, *, shift=10)"
    assert inspect.isfunction(affine.on("python").options(exact=True).__wrapped__)
    assert repr(affine.on("cpu")) == "<kernel affine on cpu>"


def test_every_public_name_exists():
    assert all(hasattr(dslc, name) for name in dslc.__all__)
    assert np.dtype(dslc.bf16).name == "bfloat16"
    assert not hasattr(dslc, "f128")


def test_keywords_and_defaults(slow_calls):
    assert affine(1) == 12
    slow_calls.clear()
    assert [affine(1, 3), affine(scale=5, x=2), affine(1, shift=0)] == [13, 20, 2]
    assert not slow_calls


def test_a_changed_default_is_seen():
    @kernel
    def add(x, y=1):
        return x + y

    assert add(1) == 2
    add.__wrapped__.__defaults__ = (5,)
    assert add(1) == 6


@pytest.mark.parametrize(("args", "kwargs"), [((), {}), ((1, 2, 3), {}), ((1,), {"x": 1}), ((1,), {"z": 1})])
def test_a_wrong_call_gives_pythons_own_error(args, kwargs):
    affine(1)
    with pytest.raises(TypeError) as expected:
        affine.__wrapped__(*args, **kwargs)
    with pytest.raises(TypeError) as found:
        affine(*args, **kwargs)
    assert str(found.value) == str(expected.value)


def test_kernels_in_classes_bind_as_functions_do():
    class Model:
        gain = 3

        @kernel
        def apply(self: Const[object], x):
            return self.gain * x

        @staticmethod
        @kernel
        def halve(x):
            return x // 2

    first, second = Model(), Model()
    second.gain = 4
    assert [first.apply(2), second.apply(2), Model.apply(first, 1), first.halve(9)] == [6, 8, 3, 4]


def test_a_kernel_of_an_installed_package_pickles_by_name(monkeypatch):
    monkeypatch.setattr("dslc._pickling._is_installed", lambda name: True)
    for sent in (affine, affine.options(exact=True).on("python")):
        assert pickle.loads(pickle.dumps(sent)) is sent
        assert copy.deepcopy(sent) is sent


@pytest.mark.parametrize("thing", [len, np.add, int, None, "name"])
def test_only_a_function_can_be_a_kernel(thing):
    with pytest.raises(TypeError, match="Python function"):
        kernel(thing)


def test_options_add_up_and_leave_the_original_alone():
    changed = affine.options(float=f32, disable=["pad", "fuse"]).options(block=64, tile=[4, 8], exact=True)
    assert changed._options == Options("f32", True, disable=("fuse", "pad"), block=(64,), tile=(4, 8))
    assert affine._options == Options()
    assert affine.options(float=f64) is affine.options(float="f64") is kernel(float=np.dtype(f64))(affine)


def test_options_reach_the_compiler():
    @kernel(float=f32)
    def third(x):
        return x / 3

    assert float(third(1.0)) == float(f32(1) / f32(3))
    assert third.options(float=None)(1.0) == 1 / 3


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"fastmath": True}, TypeError, "no option 'fastmath'.*fast_math"),
        ({"exact": "no"}, TypeError, "True or False"),
        ({"float": np.float16}, ValueError, "f32 or f64"),
        ({"fidelity": "best"}, ValueError, "full, tf32"),
        ({"disable": ["cse"]}, ValueError, "cannot disable 'cse'"),
        ({"disable": 3}, TypeError, "list of passes"),
        ({"block": 0}, ValueError, "positive"),
        ({"tile": (1, 2, 3, 4)}, ValueError, "up to three"),
        ({"cores": 1.5}, TypeError, "positive integer"),
    ],
)
def test_bad_options(options, error, text):
    with pytest.raises(error, match=text):
        kernel(**options)
    with pytest.raises(error, match=text):
        affine.options(**options)


def test_the_python_device_is_the_interpreter(monkeypatch):
    def anything(x):
        return sorted(x)

    assert kernel(anything).on("python")("ba") == ["a", "b"]
    monkeypatch.setenv("DSLC_DEVICE", "python")
    assert kernel(anything)("ba") == ["a", "b"]
    with pytest.raises(dslc.CompileError):
        kernel(anything).on("cpu")(1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metal:99", "metal-sim|the last one is"),
        ("cuda:99", "NVIDIA.*cuda-sim|the last one is"),
        ("cuda:sm_90", "use 'cuda-sim:sm_90'"),
        ("hip:99", "hip-sim|the last one is"),
        ("tt:wormhole", "to simulate wormhole, use 'tt-sim:wormhole'"),
        ("tt-sim:grayskull", "dropped"),
        ("gpu", "no device"),
    ],
)
def test_a_missing_device_is_named(name, text, monkeypatch):
    with pytest.raises(DeviceError, match=text):
        affine.on(name)
    monkeypatch.setenv("DSLC_DEVICE", name)
    with pytest.raises(DeviceError, match=text):
        kernel(affine.__wrapped__)(1)


@pytest.mark.parametrize("target", ["cpu", "cuda", "hip", "metal", "ir"])
def test_annotations_stand_in_for_arguments(target):
    x, out = np.ones(9, f32), np.ones(9, f32)
    by_example = scale.source(target, f32(2), x, out=out).replace(" like [9]", "")
    assert scale.source(target) == by_example == scale.source(target, f32(2))


def test_source_is_the_version_that_the_arguments_would_run():
    x = np.ones(9, f32)
    assert "__restrict__" in scale.source("cuda", f32(2), x, x.copy())
    assert "__restrict__" not in scale.source("cuda", f32(2), x[1:], x[:-1])


def test_source_says_what_it_lacks():
    @kernel
    def repeat(n: Const[int]):
        return n

    with pytest.raises(TypeError, match="`x` needs an example argument"):
        affine.source("cuda")
    with pytest.raises(TypeError, match="`n` is a compile-time constant"):
        repeat.source("cuda")
    with pytest.raises(DeviceError, match="vulkan"):
        scale.source("vulkan")
    with pytest.raises(DeviceError, match="sm_1"):
        scale.source("cuda", arch="sm_1")
