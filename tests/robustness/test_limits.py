"""Past a limit comes a refusal that names the line and the figure. At the limit, a kernel works."""

import copy
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gpu.compilers import compile_cuda
from language.oracle import define

from dslc import CompileError, kernel
from dslc.ir import limits
from dslc.ir.parser import parse_program
from dslc.ir.printer import print_program
from robustness import extremes, refusing

TESTS = Path(__file__).parent.parent
LIMITS = {name: limit for name, limit in vars(limits).items() if isinstance(limit, limits.Limit)}


def test_the_manual_has_the_same_figures():
    manual = (TESTS.parent / "docs/limits.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| [A-Z][^|]* \| ([\d,]+) \|", manual, re.MULTILINE)
    assert rows == [f"{limit.most:,}" for limit in LIMITS.values()]


def test_what_is_past_a_limit_is_refused():
    path = os.pathsep.join([str(TESTS), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "robustness.refusing"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-200:] + done.stderr[-2000:]
    expected = {}
    for label, (_, name, make, figure) in refusing.CASES.items():
        most = LIMITS[name].most // (100 if (name, make, [figure]) in refusing.SCALED else 1)
        cause = LIMITS[name].excess.format(f"{most:,}") + ", which is the limit"
        expected[label] = {"cause": cause, "is_marked": True}
    assert dict(map(json.loads, done.stdout.splitlines())) == expected
    assert {name for _, name, *_ in refusing.CASES.values()} == LIMITS.keys()


def assert_works(case):
    compiled, arguments, _ = extremes.built(case)
    theirs = copy.deepcopy(arguments)
    np.testing.assert_equal((compiled(*arguments), arguments), (compiled.__wrapped__(*theirs), theirs))
    compile_cuda(compiled.source("cuda", *arguments))


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("SYNTAX_DEPTH", extremes.long_sum),
        ("BLOCK_DEPTH", extremes.nested_branches),
        ("LOOP_DEPTH", extremes.nested_loops),
        ("CALL_DEPTH", extremes.nested_calls),
        ("TUPLE_DEPTH", extremes.nested_argument),
        ("TUPLE_ITEMS", extremes.repeated_tuple),
        ("INTEGER_BITS", extremes.power),
        ("TEXT_LENGTH", extremes.padded_text),
        ("RANK", extremes.made_axes),
        ("NUMBERS", extremes.many_numbers),
        ("ARRAYS", extremes.many_arrays),
    ],
)
def test_a_kernel_at_the_limit_works(name, make, monkeypatch):
    monkeypatch.delenv("DSLC_VERIFY")
    assert_works(make(LIMITS[name].most))


@pytest.mark.parametrize(
    ("name", "case"),
    [("SIZE", extremes.lines_of_constants(2000)), ("LAUNCH_BYTES", extremes.launch_arguments(320))],
)
def test_a_kernel_at_a_scaled_limit_works(name, case):
    with refusing.scaled(name):
        assert_works(case)


def test_the_deepest_plan_runs(monkeypatch):
    monkeypatch.delenv("DSLC_VERIFY")
    compiled, (x, out), _ = extremes.built(extremes.branches_on_the_host(limits.BLOCK_DEPTH.most))
    compiled.on("cuda-sim")(x, out)
    assert out.tolist() == x.tolist()


@pytest.mark.parametrize(
    "make", [extremes.ir_sum, extremes.ir_blocks, extremes.ir_results, extremes.ir_callers]
)
def test_ir_at_the_limit_reads_back(make):
    text = print_program(parse_program(make(limits.IR_DEPTH.most)), positions=True)
    assert print_program(parse_program(text), positions=True) == text


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(CompileError, match="tuples nest more than 32 deep"):
        kernel(define("def f(): return np.array(T)", T=endless))()


def test_an_argument_deeper_than_pythons_stack_is_refused():
    deep = ()
    for _ in range(5000):
        deep = (deep,)
    with pytest.raises(CompileError, match="tuples nest more than 32 deep"):
        kernel(lambda argument: 1)(deep)


def test_powers_that_stay_small_are_folded():
    assert kernel(define("def f(): return 1 ** 10**30, (-1) ** (10**9 + 1), 0 ** 10**9"))() == (1, -1, 0)


def test_a_caller_needs_little_stack_and_keeps_its_limit():
    compiled, arguments, _ = extremes.built(extremes.nested_calls(limits.CALL_DEPTH.most))
    compiled.source("ir", *arguments)  # for its imports
    usual, low = sys.getrecursionlimit(), len(inspect.stack(0)) + 100
    sys.setrecursionlimit(low)
    try:
        assert "out[i] = " in compiled.source("ir", *arguments)
        assert sys.getrecursionlimit() == low
    finally:
        sys.setrecursionlimit(usual)
