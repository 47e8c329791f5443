"""A type checker sees through `@kernel`, and accepts the examples."""

import re
import subprocess
import sys

from example_kernels import ROOT

# Each comment is the error that mypy must give for its line.
CALLS = """
from typing import assert_type

import numpy as np

from dslc import Array1D, Array2D, Const, atomic_add, bf16, f32, i32, kernel, parallel, shuffle, thread_idx


@kernel
def total(x: Array1D[f32], /, times: Const[int] = 1) -> f32:
    for i in parallel(len(x)):
        assert_type(i, int)
        assert_type(atomic_add(x, i, 1), f32)
    return f32(x.sum() * times)


@kernel(exact=True)
def fill(out: Array2D[bf16], value: f32) -> None:
    out[thread_idx.y, thread_idx.x] = assert_type(shuffle(value, 0), f32)


class Scale:
    @staticmethod
    @kernel
    def double(n: int) -> int:
        return 2 * n


x, table = np.zeros(4, f32), np.zeros((4, 4), bf16)
counts, square = np.zeros(4, i32), np.zeros((2, 2), f32)

assert_type(total(x), f32)
assert_type(total.on("cuda-sim").options(exact=True)(x, times=2), f32)
assert_type(total.source("cuda", x), str)
assert_type(total.bench(x).median, float)
assert_type(Scale().double(1), int)
fill[1, (4, 4)](table, f32(1))
fill.on("hip-sim")[1, 4].options(exact=False).on("cpu")(table, value=f32(1))

total()  # call-arg
total(x, 1, 2)  # call-arg
total(x, "2")  # arg-type
total(square)  # arg-type
total.on("cpu")(counts)  # arg-type
total.options(exact=True)(x, time=2)  # call-arg
total.bench(x, 0.5)  # arg-type
total.on(0)  # arg-type
text: str = total(x)  # assignment
fill(table)  # call-arg
fill[1, 4](table, "1")  # arg-type
fill[1, 4].on("cuda-sim").count(table)  # call-arg
fill[4](table, f32(1))  # index
Scale.double("1")  # arg-type
"""


def test_mypy_refuses_the_wrong_calls_and_nothing_else(tmp_path):
    (path := tmp_path / "calls.py").write_text(CALLS)
    # In the project's folder, whose settings are strict, and whose cache `make lint` has filled.
    command = sys.executable, "-m", "mypy", path, "examples"
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    found = re.findall(r"(\w+)\.py:(\d+): error: .*\[([\w-]+)\]", done.stdout)
    lines = enumerate(CALLS.split("\n"), 1)
    wanted = [("calls", str(number), line.partition("# ")[2]) for number, line in lines if "# " in line]
    assert list(dict.fromkeys(found)) == wanted, done.stdout + done.stderr
    assert 'Missing positional argument "value" in call to "__call__"' in done.stdout
