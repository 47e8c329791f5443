"""Public promises that no one layer owns, and hard cases that other files try on only some devices."""

import os
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from devices import WITH_ONE_WAVE
from numpy.lib.stride_tricks import as_strided

import dslc
from dslc import (
    Array3D,
    Array4D,
    atomic_and,
    atomic_min,
    atomic_or,
    bf16,
    f8e4m3fn,
    f16,
    f32,
    i32,
    kernel,
    parallel,
    u8,
)

SIMULATORS = [name for name in WITH_ONE_WAVE if name.endswith("-sim")]
on_every_device = pytest.mark.parametrize("device", WITH_ONE_WAVE)


def output_of(*arguments, folder, **environment):
    done = subprocess.run(
        [sys.executable, "-B", *arguments],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert not done.stderr
    return done.stdout


@on_every_device
def test_overlapping_slices_narrow_means_and_empty_maps(device):
    @kernel
    def mixed(a, halves, brains, line, plane, point):
        a[0, 2:5] = a[0, 1:4]
        line += 1
        plane += 1
        point[()] = 2
        return halves.mean(), brains.sum(), a[0] // a[0, 0]

    a, around, point = np.arange(5)[None], np.zeros((3, 4), f32), np.zeros((), f32)
    narrow = np.full(5000, 60, f16), np.array([1, np.nan], bf16)
    mean, total, by_zero = mixed.on(device)(a, *narrow, around[0, :0], around[:, :0], point)
    assert (a.tolist(), mean, point) == ([[0, 1, 1, 2, 3]], 60, 2)
    assert np.isnan(total) and not by_zero.any() and not around.any()


@on_every_device
def test_what_iterations_may_share(device):
    @kernel
    def share(x, debts, tops, cells):
        for i in parallel(len(x)):
            debts[i % 2] -= x[i]
            if x[i] > tops[i % 2]:
                tops[i % 2] = x[i]
            atomic_or(cells, 0, 1 << i % 4)
        return atomic_and(cells, 0, 6), atomic_min(cells, 0, 4), atomic_or(cells, 0, 1)

    x = np.r_[2, 6, np.ones(78)].astype(f8e4m3fn)
    (debts, tops), cells = np.zeros((2, 2), f8e4m3fn), np.zeros(1, i32)
    assert share.on(device)(x, debts, tops, cells) == (15, 6, 4)
    assert debts.astype(f32).tolist() == [-40, -44]  # -41 and -45, rounded once; by steps they stop at -16
    assert (tops.astype(f32).tolist(), cells[0]) == ([2, 6], 5)


@on_every_device
def test_awkward_arguments(device):
    @kernel
    def add(x, n, out):
        for i in parallel(len(out)):
            out[i] += x[i] + n

    add, one = add.on(device), np.zeros(1, i32)
    unaligned = np.zeros(13, u8)[1:].view(i32)[::-1]
    add(np.broadcast_to(u8(2), 3), 1, unaligned)
    add(np.broadcast_to(u8(2), 300), 1, as_strided(one, [300], [0]))
    assert (unaligned.tolist(), one[0]) == ([3, 3, 3], 900)
    with pytest.raises(OverflowError, match="300 out of bounds for uint8"):
        add(np.broadcast_to(u8(2), 3), 300, unaligned)
    unaligned.flags.writeable = False
    with pytest.raises(ValueError, match="`out`, which is read-only"):
        add(np.broadcast_to(u8(2), 3), 1, unaligned)


@kernel
def gather(x, places, out):
    for i in parallel(len(out)):
        out[i] = x[places[i]]


@on_every_device
def test_unchecked_drops_the_check_but_a_negative_index_still_wraps(device, loaded):
    x, out = np.arange(5, dtype=i32), np.zeros(2, i32)
    gather.options(unchecked=True).on(device)(x[:3], np.array([-1, 1]), out)
    assert out.tolist() == [2, 1]
    if device == "cpu":
        gather.options(unchecked=True)(x[:3], np.array([4, 3]), out)  # beyond the view, inside its base
        assert out.tolist() == [4, 3]
    else:
        assert [artifact.sites for artifact, _ in loaded] == [()]


def test_a_broken_promise_touches_no_other_memory():
    @kernel
    def spoil(places, out):
        for i in parallel(len(places)):
            other = i * 7 % len(places)
            if places[other] < len(out):
                places[i] = 6  # perhaps between another iteration's test and its store
                out[places[other]] = 1

    memory = np.zeros(8, i32)
    with suppress(IndexError):
        spoil(np.zeros(100_001, i32), memory[:4])
    assert not memory[4:].any()


def test_each_lower_fidelity_loses_more_but_keeps_its_bound():
    product = kernel(lambda a, b: a @ b).on("tt-sim")
    a, b = np.random.default_rng(0).random((2, 32, 32), f32)
    high, middle, low = (
        abs(product.options(fidelity=name)(a, b) / (a @ b) - 1).max() for name in ("hifi3", "hifi2", "lofi")
    )
    assert 2**-20 < high < middle < 2**-5 and high < 2**-6 and middle < low < 2**-3


def test_our_errors_have_one_base():
    assert {dslc.CompileError, dslc.DeviceError, dslc.RaceError} <= set(dslc.Error.__subclasses__())


def test_annotations_of_three_and_four_axes():
    @kernel
    def ranks(a: Array3D[f32], b: Array4D[bf16]):
        return a.ndim, b.ndim

    assert "return 3, 4" in ranks.source("ir")
    with pytest.raises(TypeError, match="`b`"):
        ranks(np.ones((1, 1, 1), f32), np.ones((1, 1, 1), bf16))


SUMS = """
import numpy as np
from dslc import kernel, parallel

@kernel
def sums(x):
    total = 0.0
    for i in parallel(len(x)):
        total += x[i]
    return total, x.sum()

print(*(float(total).hex() for total in sums(np.random.default_rng(0).standard_normal(3_000_001, "f4"))))
"""


def test_a_reduction_has_the_same_bits_for_any_number_of_threads(tmp_path):
    (tmp_path / "sums.py").write_text(SUMS)
    alone, shared = (output_of("sums.py", folder=tmp_path, DSLC_NUM_THREADS=count) for count in "12")
    assert alone == shared and alone.count("0x") == 2


EDITED = """
import os, sys
import numpy as np
from dslc import kernel
from settings import K, digit

@kernel
def store(out):
    out[0] = 10 * K + digit()

def show():
    for device in sys.argv[1:]:
        store.on(device)(out := np.zeros(1, np.int32))
        print(out[0], flush=True)

show()
if os.fork():
    os.wait()
else:
    K = 7
    show()
"""


def test_the_simulators_see_edits_and_rebound_globals_and_work_after_a_fork(tmp_path):
    (tmp_path / "edited.py").write_text(EDITED)
    for k, digit in [(7, 3), (5, 4)]:
        (tmp_path / "settings.py").write_text(f"K = {k}\ndef digit():\n    return {digit}\n")
        shown = output_of("edited.py", *SIMULATORS, folder=tmp_path).split()
        assert shown == [f"{tens}{digit}" for tens in (k, 7) for _ in SIMULATORS]
