import re
import sys
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from devices import THREADED
from example_kernels import ROOT
from planting import plant

from dslc.cli import main
from dslc.codegen import targets
from dslc.runtime.devices import usable_devices

KERNELS = """
    import numpy as np
    from dslc import *

    CALLS = np.zeros(1, np.int32)

    @kernel
    def add(x, y, out):
        for i in parallel(len(x)):
            out[i] = x[i] + y[i]

    @kernel
    def dot(x, y):
        total = 0.0
        for i in parallel(len(x)):
            total += x[i] * y[i]
        return total

    @kernel
    def follow(a, places):
        for i in parallel(len(a)):
            seen = a[places[i]]
            a[i] = seen + 1

    @kernel
    def tickets(count, out):
        for i in parallel(len(out)):
            out[i] = atomic_add(count, 0, 1)

    @kernel
    def shifted(x, out):
        out[thread_idx.x] = shuffle_down(x[thread_idx.x], 1)

    @kernel
    def counted(n):
        print("called")
        CALLS[0] += n
        return CALLS[0]

    @kernel
    def wrong(n):
        return {n}

    @kernel
    def lanes(x, out):
        out[thread_idx.x] = warp_sum(x[thread_idx.x]) + f32(ballot(thread_idx.x % warp_size < 3))

    @kernel
    def unfenced(out):
        tile = shared(64, i32)
        tile[thread_idx.x] = thread_idx.x
        out[thread_idx.x] = tile[63 - thread_idx.x]

    @kernel
    def divided(out):
        if thread_idx.x < out[0] % 2 + 1:
            barrier()
        out[thread_idx.x + 1] = 1
"""
ADD = "add x=f32[300] y=f32[300] out=f32[300]"
PLAIN = "-O disable=coalesce"  # an element for each thread: simple text to plant faults in
TICKETS = "tickets count=i32[1] out=i32[600]"


@pytest.fixture
def check(project, monkeypatch):
    project.write("checked.py", KERNELS)
    monkeypatch.chdir(project.folder)

    def invoke(line, status=0):
        """The table's rows: for each device, its result and its details."""
        result = CliRunner().invoke(main, f"check checked.py:{line}".split(), catch_exceptions=False)
        sys.modules.pop("checked", None)
        assert result.exit_code == status, result.output
        rows = re.findall(r"(?m)^(\S+) +(\S+) *(.*(?:\n .*)*)", result.stdout)
        return {device: (verdict, details) for device, verdict, details in rows[1:]} or result.stderr

    return invoke


def test_every_usable_device_gets_a_row(check):
    assert check(ADD) == dict.fromkeys(usable_devices(), ("exact", ""))


def test_a_regrouped_sum_agrees(check):
    rows = check("dot x=f32[5000] y=f32[5000] -d cpu -d cuda-sim")
    assert rows == {"cpu": ("agrees", ""), "cuda-sim": ("agrees", "")}


def test_a_planted_wrong_value_shows_its_index_and_both_values(check, monkeypatch, tmp_path):
    np.save("x.npy", np.arange(300, dtype=np.float32))
    plant(monkeypatch, tmp_path, "cuda", r"x\[i\] \+ y\[i\]", "x[i] + y[i < 257 ? i : 0]")
    rows = check(f"add x=x.npy y=x.npy out=f32[300] {PLAIN} -d cpu -d cuda-sim", status=1)
    assert rows["cpu"] == ("exact", "")
    assert rows["cuda-sim"] == ("FAILED", "out[257] is 257.0; Python gives 514.0 (43 of 300 elements differ)")


def test_a_term_lost_from_a_long_sum_is_found(check, monkeypatch, tmp_path):
    plant(monkeypatch, tmp_path, "cuda", r"x\[i\] \* y\[i\]", "(i == 77 ? 0.0f : x[i] * y[i])")
    np.save("x.npy", np.random.default_rng(0).random(5000, np.float32) + np.float32(0.5))
    [(verdict, details)] = check(f"dot x=x.npy y=x.npy {PLAIN} -d cuda-sim", status=1).values()
    assert verdict == "FAILED" and re.fullmatch(r"result is \S+; Python gives \S+ ± \S+", details)


def test_a_planted_overrun_and_text_that_does_not_compile_both_fail(check, monkeypatch, tmp_path):
    plant(monkeypatch, tmp_path, "cuda", "i < x_len", "i <= x_len")
    plant(monkeypatch, tmp_path, "hip", r"y\[i\]", "z[i]")
    rows = check(f"{ADD} {PLAIN} -d cuda-sim -d hip-sim", status=1)
    assert rows["cuda-sim"][0] == "FAILED" and "IndexError" in rows["cuda-sim"][1]
    assert rows["hip-sim"][0] == "FAILED" and "cannot compile" in rows["hip-sim"][1]


def test_a_dependence_through_data_fails(check):
    np.save("places.npy", np.array([0, 1, 2, 1]))
    [(verdict, details)] = check("follow a=f32[4] places=places.npy", status=1).values()
    assert verdict == "FAILED"
    assert re.search(
        r"i = 1 writes a\[1\]\s+\S+:23\s+a\[i\] = seen \+ 1\s+i = 3 reads a\[1\]\s+\S+:22", details
    )


def test_the_same_error_on_both_sides_is_agreement(check):
    rows = check("add x=f32[9] y=f32[8] out=f32[9] -d cpu -d hip-sim")
    assert rows["python"][0] == "raises" and "out[i] = x[i] + y[i]" in rows["python"][1]
    assert rows["cpu"] == rows["hip-sim"] == ("exact", "raises IndexError, as Python does")


def test_an_unchecked_fault_is_not_run(check):
    rows = check("add x=f32[9] y=f32[8] out=f32[9] -O unchecked -d cpu", status=1)
    assert rows["cpu"][1].startswith("not run, since Python raises IndexError")


def test_a_documented_refusal_is_no_failure(check):
    [(verdict, details)] = check("add x=f64[4] y=f64[4] out=f64[4] -d metal-sim").values()
    assert verdict == "refused" and "f64" in details


def test_a_missing_toolchain_is_no_failure(check, monkeypatch, tmp_path):
    monkeypatch.setenv("DSLC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CXX", "no-such-compiler")
    rows = check(f"{ADD} -d cpu -d cuda-sim")
    assert [verdict for verdict, details in rows.values() if "CXX" in details] == ["unavailable"] * 2


def test_outputs_that_depend_on_the_order_of_atomics_are_named(check):
    [row] = check(f"{TICKETS} -d cuda-sim").values()
    assert row == ("agrees", "out depends on the order of atomics or colliding stores")


def test_deterministic_is_tested_by_shuffling(check, monkeypatch, tmp_path):
    assert "the same bits in 4 runs" in check(f"{TICKETS} -d cuda-sim -O deterministic")["cuda-sim"][1]
    compile_program = targets.compile_program

    def careless(program, *others):
        return compile_program(
            replace(program, options=replace(program.options, deterministic=False)), *others
        )

    monkeypatch.setenv("DSLC_CACHE_DIR", str(tmp_path / "planted"))
    monkeypatch.setattr(targets, "compile_program", careless)
    rows = check(f"{TICKETS} -d cuda-sim -O deterministic", status=1)
    assert rows["cuda-sim"] == ("FAILED", "out changed from run to run, despite deterministic=True")


def test_each_device_starts_from_the_same_globals_and_prints_nothing(check):
    assert check("counted n=2 -d cpu -d cuda-sim") == {"cpu": ("exact", ""), "cuda-sim": ("exact", "")}


def test_a_thread_level_kernel_is_checked_with_each_devices_warps(check):
    rows = check("lanes x=f32[128] out=f32[128] --grid 1 --block 128")
    assert [rows.pop(device) for device in THREADED] == [("exact", "")] * len(THREADED)
    assert rows["tt-sim"][0] == "refused" and "no threads" in rows["tt-sim"][1]


def test_a_shuffle_from_a_missing_lane_is_named(check):
    [(verdict, details)] = check("shifted x=f32[40] out=f32[40] --grid 1 --block 40 -d cuda-sim").values()
    assert verdict == "agrees" and "1 of 40 elements of out" in details


def test_much_that_cannot_be_judged_is_no_agreement(check):
    [(verdict, details)] = check("shifted x=f32[4] out=f32[4] --grid 1 --block 4 -d cuda-sim").values()
    assert verdict == "unsure" and "1 of 4 elements of out" in details


def test_a_missing_barrier_and_one_that_some_threads_skip_both_fail(check):
    [(verdict, details)] = check("unfenced out=i32[64] --grid 1 --block 64 -d cuda-sim", status=1).values()
    assert verdict == "FAILED" and "RaceError" in details
    [(verdict, details)] = check("divided out=i32[9] --grid 1 --block 8 -d cpu", status=1).values()
    assert verdict == "FAILED" and re.search(r"waits at a barrier\s+\S+checked.py:\d+\s+barrier\(\)", details)


@pytest.mark.parametrize(
    ("name", "specs"),
    [
        ("transpose", "src=f32[40,33] dst=f32[33,40] --grid 2,2 --block 32,32"),
        ("warp_reduce", "x=f32[999] total=f32[1] --grid 2 --block 128"),
        ("block_scan", "x=i32[200] out=i32[200] --grid 2 --block 128"),
        ("mandelbrot", "re=f32[9] im=f32[9] out=i32[9,9]"),
        ("nbody", "position=f32[3,20] mass=f32[20] acceleration=f32[3,20]"),
        ("rmsnorm", "x=f32[3,100] weight=f32[100] out=f32[3,100]"),
    ],
)
@pytest.mark.one_in(3)
def test_the_examples_pass(name, specs):
    result = CliRunner().invoke(main, ["check", str(ROOT / "examples" / f"{name}.py"), *specs.split()])
    assert result.exit_code == 0, result.output
    passed = re.findall(r"(?m)^(\S+) +(?:exact|agrees)", result.stdout)
    assert set(passed) == set(THREADED if "--grid" in specs else usable_devices())


@pytest.mark.parametrize(
    ("line", "status", "text"),
    [
        ("wrong n=1", 1, "return {n}"),
        (f"{ADD} -d vulkan", 2, "no device 'vulkan'"),
        (f"{ADD} -d python", 2, "compared with"),
        ("lanes x=f32[8] out=f32[8]", 1, "for thread-level kernels"),
        ("lanes x=f32[8] out=f32[8] --block 8", 2, "both --grid and --block"),
        ("lanes x=f32[8] out=f32[8] --grid 1 --block 8,wide", 2, "a block is an integer"),
        ("lanes x=f32[8] out=f32[8] --grid 1 --block 2048", 2, "1024 threads"),
        ("add x=f32[3]", 2, "needs y=SPEC"),
    ],
)
def test_a_mistake_prints_no_table(check, line, status, text):
    assert text in check(line, status)
