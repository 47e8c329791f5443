"""Compiling takes work in proportion to a kernel's length, counted in calls and not in seconds."""

import cProfile

import numpy as np
import pytest

from compile_time import compiled
from dslc import kernel
from dslc.codegen import printer
from dslc.passes import dependence
from dslc.passes.fusion import stretches
from dslc.passes.independence import footprints
from long_kernels import SHAPES, arguments, function_of, in_parallel

SHORT, FACTOR = 12, 4


@pytest.fixture
def small_windows(monkeypatch):
    """Within its window, a pass may weigh all pairs. With small ones, short kernels stand for long."""
    monkeypatch.setattr(stretches, "_MOST_LOOPS", 3)
    monkeypatch.setattr(footprints, "_MOST_APART", 2)
    monkeypatch.setattr(dependence, "_MOST_SIGHTINGS", 2)
    monkeypatch.setattr(printer, "_MOST_ALIKE", 2)


def calls_in(function, target):
    with cProfile.Profile() as profile:
        compiled(function, target)
    return {entry.code: entry.callcount for entry in profile.getstats() if not isinstance(entry.code, str)}


@pytest.mark.usefixtures("small_windows")
@pytest.mark.parametrize(("shape", "target"), list(zip(SHAPES, ("cpu", "cuda") * 4, strict=False)))
def test_no_function_is_called_quadratically_often(shape, target, monkeypatch):
    monkeypatch.delenv("DSLC_VERIFY")
    compiled(function_of(SHAPES[shape](2)), target)  # for its imports
    short, long = (calls_in(function_of(SHAPES[shape](n)), target) for n in (SHORT, SHORT * FACTOR))
    # The square would be sixteen times as many.
    steep = {
        f"{code.co_filename}: {code.co_qualname}": (short[code], count)
        for code, count in long.items()
        if code in short and count > 10 * short[code] and count > 10 * SHORT * FACTOR
    }
    assert not steep


def assert_agrees(body):
    function, ours, theirs = function_of(body), arguments(96), arguments(96)
    np.testing.assert_allclose(kernel(function)(*ours) or 0, function(*theirs) or 0, rtol=1e-5)
    for mine, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, wanted, rtol=1e-5)
    return kernel(function)


@pytest.mark.usefixtures("small_windows")
def test_a_temporary_outlives_its_stretch():
    body = [
        "a = x * 2",
        "v = (y + 1)[::-1]",
        "b = a[::-1] + y",
        "out[:] = b",
        "c = b - b.sum()",
        "y[:] = c * v + a + b",
    ]
    assert_agrees(body)


@pytest.mark.usefixtures("small_windows")
@pytest.mark.parametrize(("last", "is_parallel"), [(3, True), (4, False)])
def test_touches_that_are_weighed_together(last, is_parallel):
    body = [
        "for i in range(len(x) // 4 - 1):",
        *(f"    out[4 * i + {k}] = x[i] + {k}" for k in (1, last, 0, 2)),
    ]
    source = kernel(function_of(body)).source("ir", *arguments(1 << 20))
    assert ("parallel i in" in source) == is_parallel


CHAINS = {
    "an index that doubles": in_parallel(
        ["j = i", *["j = (j + j) % 77"] * 40, "for k in range(j): out[i] += x[k]"]
    ),
    "an extent that doubles": ["m = len(x)", *["m = (m + m) // 2"] * 40, "out[:m] = np.ones(m) + x[:m]"],
    "a condition that doubles": in_parallel(
        ["b = i > 3", *["b = b & b & (i < 90)"] * 40, "if b: out[i] = x[i]"]
    ),
}


@pytest.mark.parametrize("name", CHAINS)
def test_definitions_are_not_written_out_without_end(name):
    assert "__global__" in assert_agrees(CHAINS[name]).source("cuda", *arguments(96))
