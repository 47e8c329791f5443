"""The first seeds of each fuzzer, and what their long runs have found."""

from collections import Counter

import numpy as np
import pytest
from language.oracle import define

from dslc import CompileError, kernel
from dslc.ir.parser import parse_program
from robustness import wild_ir
from robustness.trials import TRIALS


@pytest.mark.parametrize(
    ("fuzzer", "seeds"), [("ir", 100), ("python", 400), ("arguments", 200), ("examples", 30)]
)
def test_only_our_own_errors_come_out(fuzzer, seeds):
    outcomes = Counter(map(TRIALS[fuzzer], range(seeds)))
    assert min(outcomes["accepted"], outcomes["refused"]) >= seeds // 10


def test_the_ir_that_is_mutated_is_valid_at_every_level():
    assert {parse_program(text).level.value for text in set(wild_ir.programs())} == {
        "logical",
        "tile",
        "lane",
    }


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("'{:c}'.format(-1)", "OverflowError"),
        ("f'{-1:c}'", "does not suit its value"),
        ("'{0.a}'.format(2)", "AttributeError"),
        ("np.dtype('f4,(')", "correct the arguments"),
        ("x.astype('f4,(')", "not an element type"),
        ("np.zeros(2, (f32, -1))", "not an element type"),
    ],
)
def test_findings_in_python(expression, words):
    with pytest.raises(CompileError, match=words) as caught:
        kernel(define(f"def f(x):\n    y = {expression}")).source("ir", np.zeros(2))
    assert caught.value.at.line == 2


def test_a_product_with_infinity():
    assert kernel(define("def f(a):\n    b = a * math.inf\n    return b"))(-2.0) == -np.inf
