import sys

import numpy as np
import pytest
from click.testing import CliRunner

from dslc.cli import main

KERNELS = """
    import numpy as np
    from dslc import Array1D, Const, f32, kernel, parallel
    from neighbour import TWO

    print("imported")

    @kernel
    def scale(a: f32, x: Array1D[f32], out: Array1D[f32]):
        for i in parallel(len(x)):
            out[i] = a * x[i]

    @kernel
    def pick(x, /, n=0):
        return x[n] * TWO, n / 3

    @kernel
    def wrong(n: int):
        return {n}

    def idle():
        print(0)

    if __name__ == "__main__":
        raise SystemExit("ran as a script")
"""


@pytest.fixture
def dslc(project, monkeypatch):
    project.write("some.py", KERNELS)
    project.write("neighbour.py", "TWO = 2")
    project.write("broken.py", "def f(:")
    project.write("raises.py", "x = 1\nx / 0")
    project.write("exits.py", "import sys; sys.exit(0)")
    project.write("damaged.npy", "not an array")
    project.write("bad.ir", "logical f( {")
    np.save(project.folder / "x.npy", np.arange(4, dtype=np.float32))
    monkeypatch.chdir(project.folder)

    def invoke(line, status=0, stdin=None):
        result = CliRunner().invoke(main, line.split(), input=stdin, catch_exceptions=False)
        for name in ("some", "neighbour", "scale", "broken", "raises", "exits"):
            sys.modules.pop(name, None)
        assert result.exit_code == status, result.output
        return result

    return invoke


def test_compile_is_the_default_and_needs_only_annotations(dslc, project):
    result = dslc("some.py:scale -t cuda")
    assert "__global__" in result.stdout
    assert (result.stderr, "imported" in result.stdout) == ("imported\n", False)
    assert dslc("compile some.py:scale x=f32[:] a=2.0 -t cuda --arch sm_89 -o k.cu").stdout == ""
    assert "__global__" in (project.folder / "k.cu").read_text()
    assert dslc("-t cuda some.py:scale x=f32[:] a=f32(2)").stdout == result.stdout


def test_a_file_names_its_only_kernel_or_its_namesake(dslc, project):
    project.write("scale.py", KERNELS)
    assert "scale(" in dslc("scale.py -t ir").stdout
    project.write("json.py", "from dslc import kernel\n@kernel\ndef only(n: int):\n    return n\n")
    assert "only(" in dslc("json.py -t ir").stdout
    assert hasattr(sys.modules["json"], "loads")


def test_run_prints_what_changed_and_saves_everything(dslc):
    assert dslc("run some.py:scale a=2 x=x.npy out=f32[4] -o o.npz").stdout == "out: f32[4] = [0. 2. 4. 6.]\n"
    with np.load("o.npz") as saved:
        assert {name: saved[name].tolist() for name in saved} == {"x": [0, 1, 2, 3], "out": [0, 2, 4, 6]}


def test_a_thread_level_kernel_takes_its_launch(dslc, project):
    project.write(
        "scale.py",
        """
        from dslc import Array1D, block_dim, block_idx, i32, kernel, thread_idx

        @kernel
        def scale(out: Array1D[i32]):
            out[block_idx.x * block_dim.x + thread_idx.x] = 10 * block_idx.x + thread_idx.x
        """,
    )
    assert "__launch_bounds__(96)" in dslc("scale.py -t cuda --block 96").stdout
    for device in ("cpu", "python"):
        shown = dslc(f"run scale.py out=i32[4] --grid 2 --block 2 -d {device}").stdout
        assert shown == "out: i32[4] = [ 0  1 10 11]\n"


def test_run_prints_results_and_takes_options(dslc):
    assert dslc("run some.py:pick x=x.npy n=1").stdout == "result_0 = 2.0\nresult_1 = 0.3333333333333333\n"
    assert "result_1 = 0.333333" in (
        narrow := dslc("run some.py:pick x=x.npy n=1 -O float=f32 -O exact").stdout
    )
    assert "0.3333333333333333" not in narrow


@pytest.mark.parametrize("spec", ["f64[3]", "bf16[3]", "u8[3]", "bool[3]"])
def test_random_data_is_the_same_on_each_run_and_device(dslc, spec):
    line = f"run some.py:pick x={spec} n=2 -o o.npz"
    assert dslc(line).stdout == dslc(f"{line} -d python").stdout
    with np.load("o.npz") as saved:
        assert saved["result_0"] == saved["x"][2] * 2


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("absent.py -t cuda", "cannot read absent.py"),
        ("some.py -t cuda", "scale, pick, wrong; choose one"),
        ("some.py:nope -t cuda", "no kernel 'nope'"),
        ("neighbour.py -t cuda", "has no kernel"),
        ("some.py:scale", "--target"),
        ("some.py:scale -t vulkan", "vulkan"),
        ("some.py:scale -t cuda --arch m2", "unknown architecture"),
        ("some.py:scale -t ir -o out/", "cannot export"),
        ("some.py:scale -t cuda -o no/such/file.cu", "cannot write"),
        ("some.py:scale -t cuda -O speed=9", "no option 'speed'"),
        ("some.py:scale -t cuda -O block=8,0", "positive"),
        ("some.py:scale -t cuda z=1", "no parameter 'z'"),
        ("some.py:scale -t cuda 1.5", "NAME=SPEC"),
        ("some.py:scale -t cuda a=1 a=2", "twice"),
        ("some.py:scale -t cuda a=one", "a SPEC is"),
        ("some.py:scale -t cuda x=f33[4]", "no type 'f33'"),
        ("some.py:scale -t cuda x=f32[-4]", "whole number"),
        ("some.py:pick -t cuda", "`x` needs an example"),
        ("run some.py:pick", "needs x=SPEC"),
        ("run some.py:pick x=f32[:]", "has no size"),
        ("run some.py:pick x=absent.npy", "cannot read absent.npy"),
        ("run some.py:pick x=x.npy -d hip:gfx942", "use 'hip-sim:gfx942'"),
        ("opt bad.ir --passes nope", "no pass named 'nope'"),
        ("opt absent.ir", "absent.ir"),
        ("cache shred", "shred"),
    ],
)
def test_a_wrong_call_exits_with_2(dslc, line, text):
    result = dslc(line, status=2)
    assert text in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("line", "texts"),
    [
        ("some.py:wrong -t cuda", ["CompileError", "return {n}"]),
        ("run some.py:pick x=x.npy n=9", ["IndexError", "return x[n] * TWO"]),
        ("run some.py:pick x=x.npy n=9 -d python", ["IndexError", "return x[n] * TWO"]),
        ("run some.py:scale a=1 x=f64[4] out=x.npy", ["TypeError", "`x`"]),
        (f"run some.py:pick x=x.npy n={2**70}", ["OverflowError"]),
        ("run some.py:pick x=damaged.npy", ["damaged.npy is not an array"]),
        ("broken.py -t cuda", ["SyntaxError", "def f(:"]),
        ("raises.py -t cuda", ["ZeroDivisionError", "line 2"]),
        ("exits.py -t cuda", ["exits when imported"]),
        ("opt bad.ir", ["bad.ir:1"]),
        ("run some.py:idle --grid 1,99999 --block 1 -d cuda-sim", ["the limit is 65535"]),
    ],
)
def test_a_fault_exits_with_1_and_shows_no_frame_of_ours(dslc, project, line, texts):
    errors = dslc(line, status=1).stderr
    assert all(text in errors for text in texts), errors
    assert all(str(project.folder) in line for line in errors.splitlines() if line.startswith("  File"))


def test_opt_runs_the_named_passes(dslc):
    text = "logical f(x: i64[n]) { parallel i in 0..n { x[i] = x[i] * (2 + 3) } }"
    assert "* 5" in dslc("opt - --passes simplify,dce", stdin=text).stdout
    printed = dslc("some.py:scale -t ir").stdout
    assert dslc("opt -", stdin=printed).stdout == printed


def test_cache_shows_and_clears(dslc, project, monkeypatch):
    monkeypatch.setenv("DSLC_CACHE_DIR", str(project.folder))
    (project.folder / f"{'a' * 40}.so").write_bytes(bytes(1 << 20))
    assert dslc("cache").stdout == f"folder: {project.folder}\nfiles:  1\nsize:   1.0 of 512 MiB\n"
    assert "files:  0" in dslc("cache clear").stdout
    assert (project.folder / "some.py").exists()


def test_the_package_runs_as_a_module(project):
    assert project.run("-m", "dslc", "--version").startswith("dslc 0.")
