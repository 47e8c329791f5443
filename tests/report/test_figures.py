"""A report's figures, against what can be worked out by hand or counted in full."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from example_kernels import ROOT
from gpu.compilers import installed

import dslc
from dslc import DeviceError, f16, f32, i32, kernel, parallel
from dslc.cli import main
from dslc.runtime import vendors
from saxpy import saxpy
from softmax import softmax
from warp_reduce import warp_reduce


def values(figures):
    return {name: figure["value"] for name, figure in figures.items()}


def patterns(launch):
    return {each["array"]: each["pattern"] for each in launch["accesses"] if each["space"] == "global"}


@kernel
def mixed(x, wide, table, order, out):
    for i in parallel(len(out)):
        out[i] = x[i] * table[0] + wide[16 * i] + table[order[i]]


def mixed_arguments(n):
    order = np.random.default_rng(0).permutation(n).astype(i32)
    return np.ones(n, f32), np.ones(16 * n, f32), np.ones(n, f32), order, np.full(n, 7, f32)


@pytest.mark.parametrize("target", ["cuda", "hip", "metal", "tt", "cpu"])
def test_flops_bytes_and_origins_on_every_target(target):
    x, y, out = np.ones((3, 50_000), f32)
    report = saxpy.report(target, f32(2), x, y, out).to_dict()
    (launch,) = report["launches"]
    assert (report["version"], report["target"], report["arguments"]["x"]) == (1, target, "f32[50000]")
    assert (
        values(launch["figures"]).items() >= {"flops": 100_000, "bytes": 600_000, "bound": "memory"}.items()
    )
    assert patterns(launch) == dict.fromkeys(("x", "y", "out"), "sequential")
    assert {each["origin"] for each in launch["figures"].values()} <= {
        "plan",
        "compiler",
        "simulated",
        "estimated",
    }
    assert ("registers" in launch["figures"]) == (target in ("cuda", "hip"))
    assert ("l1_bytes" in launch["figures"]) == ("vector_tiles" in launch["figures"]) == (target == "tt")
    assert json.loads(json.dumps(report, allow_nan=False)) == report
    assert (out == 1).all()


@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_patterns_and_the_check_that_remains(target):
    report = mixed.options(disable=["coalesce"]).report(target, *mixed_arguments(4096)).to_dict()
    launch = report["launches"][-1]
    assert patterns(launch).items() >= {"x": "sequential", "wide": "strided", "out": "sequential"}.items()
    assert [(each["topic"], each["at"]["code"][:6]) for each in report["checks"]] == [
        ("IndexError", "out[i]")
    ]


def test_a_small_call_is_counted_whole_and_a_large_one_sampled():
    for n, error in ((3000, 0), (300_000, 0.05)):
        report, counted = (
            mixed.report("cuda", *mixed_arguments(n)),
            mixed.on("cuda-sim").count(*mixed_arguments(n)),
        )
        moved = sum(values(launch["figures"])["moved_bytes"] for launch in report.to_dict()["launches"])
        assert moved == pytest.approx(counted.global_load_bytes + counted.global_store_bytes, rel=error)
        assert ("ran a sample" in str(report)) == bool(error)


def test_a_product_tells_its_choice_and_the_runners_up():
    x, w, b = np.zeros((2048, 1024), f16), np.zeros((1024, 512), f16), np.zeros(512, f16)
    report = kernel(lambda x, w, b: np.maximum(x @ w + b, 0)).report("cuda", x, w, b, arch="a100")
    launch = report.to_dict()["launches"][0]
    assert values(launch["figures"])["matrix_flops"] == 2 * 2048 * 1024 * 512
    assert values(launch["figures"])["bytes"] == x.nbytes + w.nbytes + b.nbytes + 2 * 2048 * 512
    assert "chosen: " in str(report) and "runner-up: " in str(report)


@kernel
def relax(u, steps):
    v = u.copy()
    for _ in range(steps):
        for i in parallel(range(1, len(u) - 1)):
            v[i] = (u[i - 1] + u[i + 1]) / 2
        u, v = v, u


def test_launches_in_a_loop_are_added_up():
    figures = values(relax.report("cuda", np.ones(100_002, f32), 500).to_dict()["figures"])
    assert (figures["launches"], figures["flops"]) == (501, 2 * 100_000 * 500)


@kernel
def until_zero(x):
    while x.sum() != 0:
        x[:] = x - x
    print("done")
    raise KeyError("at last")


def test_what_a_kernel_prints_or_raises_and_a_sample_that_would_never_end(capsys):
    assert "KeyError" in str(until_zero.report("cuda", np.ones(100, f32)))
    report = until_zero.report("cuda", np.ones(1 << 21, f32)).to_dict()
    assert "one trip" in report["caveats"][-1] and "launches" not in report["figures"]
    assert values(report["figures"])["flops"] == pytest.approx(2 << 21, rel=0.01)
    assert not capsys.readouterr().out


def test_a_loop_that_results_end_on_a_chip_that_is_not_simulated():
    @kernel
    def halve(x):
        most = f32(1)
        while most > 1e-3:
            most = f32(0)
            for i in parallel(len(x)):
                x[i] *= f32(0.5)
                most = max(most, x[i])

    report = halve.report("tt", np.ones(1 << 21, f32)).to_dict()
    assert values(report["figures"])["flops"] == 2 << 21 and "one trip" in report["caveats"][-1]


def test_a_grid_stride_loop_is_counted_once():
    report = warp_reduce[64, 256].report("cuda", np.ones(1 << 22, f32), np.zeros(1, f32)).to_dict()
    assert values(report["figures"])["flops"] == pytest.approx(1 << 22, rel=0.05)


@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_while_loops(target):
    @kernel
    def counted(x):
        i, total = 0, f32(0)
        while i < len(x):
            total += x[i]
            i += 1
        return total

    @kernel
    def searching(x):
        i = 0
        while x[i] > 0:
            i += 1
        return i

    x = np.r_[np.ones(99_999, f32), f32(0)]
    figures = values(counted.report(target, x).to_dict()["figures"])
    assert (figures["flops"], figures["bytes"]) == (100_000, 400_000)
    assert "lower bounds" in str(searching.report(target, x))


def test_a_first_row_that_is_unlike_the_rest_counts_once():
    @kernel
    def sums(starts, x, out):
        for row in parallel(len(out)):
            for k in range(starts[row], starts[row + 1]):
                out[row] += x[k]

    starts = np.r_[0, 100_000 + 10 * np.arange(1000)]
    report = sums.report("cpu", starts, np.ones(starts[-1], f32), np.zeros(1000, f32)).to_dict()
    assert values(report["figures"])["flops"] == starts[-1]


def test_the_general_version_has_its_work():
    x = np.ones(100_001, f32)
    figures = values(saxpy.report("cpu", f32(2), x[1:], x[1:], x[:-1]).to_dict()["figures"])
    assert (figures["code_version"], figures["flops"]) == ("general", 200_000)


def test_the_cpu_says_why_a_loop_is_neither_threaded_nor_vectorized():
    @kernel
    def running(x):
        for i in range(1, len(x)):
            x[i] += x[i - 1]

    (launch,) = running.report("cpu", np.ones(1000, f32)).to_dict()["launches"]
    assert values(launch["figures"]).items() >= {"threads": 1, "vectorized": False}.items()
    assert [note["topic"] for note in launch["loops"]] == ["parallelize", "scalar"]


def test_with_no_vendors_compiler_and_with_no_sizes(monkeypatch):
    def missing(target):
        raise DeviceError("there is no NVRTC")

    installed("cuda")
    unsized = softmax.report("cuda").to_dict()
    assert "registers" in unsized["launches"][0]["figures"] and "no sizes" in unsized["caveats"][0]
    monkeypatch.setattr(vendors, "vendor_compiler", missing)
    report = softmax.report("cuda", *np.ones((2, 8, 300), f32)).to_dict()
    figures = report["launches"][0]["figures"]
    assert figures["occupancy"]["origin"] == "estimated" and figures["moved_bytes"]["origin"] == "simulated"
    assert "there is no NVRTC" in report["caveats"][0]


def test_device_arrays_are_neither_copied_in_the_call_nor_changed():
    x = dslc.device("hip-sim").array(np.ones(50_000, f32))
    report = saxpy.report("cuda", f32(2), x, x, x).to_dict()
    assert values(report["figures"]).items() >= {"copied_bytes": 0, "code_version": "fast"}.items()
    assert (x.numpy() == 1).all()


def test_the_command_and_its_saved_json(tmp_path):
    call = [
        "report",
        str(ROOT / "examples" / "saxpy.py"),
        "a=f32(2)",
        *(f"{n}=f32[50000]" for n in ("x", "y", "out")),
    ]

    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)))

    text, saved = run(*call, "-t", "cuda").stdout, tmp_path / "r.json"
    assert run(*call, "-t", "cuda", "-o", saved).stdout == f"{saved}\n"
    assert json.loads(run(*call, "-t", "cuda", "--json").stdout) == json.loads(saved.read_text())
    assert run("report", saved).stdout == text and text.startswith("saxpy on cuda: sm_89")
    saved.write_text('{"version": 2}')
    for arguments, complaint in [
        (["report", saved], "has the version 2"),
        ([*call, "-t", "ir"], "no report for 'ir'"),
        ([*call, "-t", "cuda", "-o", tmp_path / "r.pdf"], ".html, .json, .txt"),
        (call, "--target"),
    ]:
        done = run(*arguments)
        assert done.exit_code and complaint in done.stderr


def test_a_report_of_the_first_version_opens():
    done = CliRunner().invoke(main, ["report", str(ROOT / "tests" / "report" / "version_1.json")])
    assert "1. scattered" in done.stdout and "occupancy" in done.stdout


def test_a_grid_that_varies_is_shown_at_its_largest():
    @kernel(block=64, disable="coalesce")
    def growing(x):
        for n in range(1, 6):
            for i in parallel(64 * min(n, 6 - n)):
                x[i] = x[i] * 2 + n

    (launch,) = growing.report("cuda", np.ones(500, f32)).to_dict()["launches"]
    figures = values(launch["figures"])
    assert (figures["grid"], figures["launches"], figures["moved_bytes"]) == ([3, 1, 1], 5, 9 * 64 * 8)
