"""What the examples use of a GPU, by the vendors' compilers."""

import re

import pytest
from example_kernels import BLOCKS, KERNELS
from gpu.compilers import installed

from dslc._report import on_gpu
from dslc.ir.hardware import describe
from dslc.ir.occupancy import occupancy
from dslc.runtime.vendors import hiprtc

COMPUTE_BOUND = ("dense", "mandelbrot", "nbody", "v1_encode")


@pytest.mark.parametrize("name", KERNELS)
def test_no_example_spills_and_the_memory_bound_fill_an_rtx4080(name):
    source, gpu = KERNELS[name].source("cuda", arch="rtx4080"), describe("cuda", "rtx4080")
    kernels = installed("cuda").compile(source, "rtx4080").kernels
    blocks = {
        entry: int(threads) for threads, entry in re.findall(r"__launch_bounds__\((\d+).*\n(\w+)", source)
    }
    assert blocks.keys() == kernels.keys()
    for entry, used in kernels.items():
        assert (used.spill_bytes, used.stack_bytes) == (0, 0)
        # A kernel for serial code has one thread in all.
        if name not in (*COMPUTE_BOUND, *BLOCKS) and blocks[entry] > 1:
            assert occupancy(gpu, blocks[entry], used.registers, used.shared_bytes).fraction >= 0.75, used


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
@pytest.mark.one_in(2)
def test_a_reports_occupancy_is_hiprtcs_own_for_every_example(arch, monkeypatch):
    gpu, logs, read = describe("hip", arch), [], hiprtc._kernels
    monkeypatch.setattr(hiprtc, "_kernels", lambda log: logs.append(log) or read(log))
    monkeypatch.setattr(on_gpu, "cached_binary", lambda _, *rest: installed("hip").compile(*rest))
    most_waves = gpu.core_threads // gpu.warp_size // gpu.core_partitions
    for name, example in KERNELS.items():
        launches = example.report("hip", arch=arch).to_dict()["launches"]
        theirs = dict(re.findall(r"Function Name: (\w+).*?waves/SIMD\]: (\d+)", logs[-1], re.DOTALL))
        ours = {each["name"]: each["figures"]["occupancy"]["value"] * most_waves for each in launches}
        assert ours == {entry: int(theirs[entry]) for entry in ours}, name
