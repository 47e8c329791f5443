"""Tries one seed of a fuzzer. For two minutes of one:

PYTHONPATH=tests:examples python -m robustness.trials ir 120
"""

import argparse
import itertools
import re
import time
import traceback
import warnings
from collections import Counter
from random import Random

from dslc import CompileError
from dslc._translate import translate
from dslc.codegen.targets import compile_program
from dslc.ir.artifact import Version
from dslc.ir.hardware import describe
from dslc.ir.parser import parse_program
from dslc.ir.printer import print_program
from dslc.ir.verify import verify
from robustness import wild_ir, wild_python


def try_ir(seed):
    """Whatever is read must print, and read back as the same text."""
    text = wild_ir.text_of(Random(seed))
    try:
        try:
            program = parse_program(text)
        except CompileError as error:
            assert 1 <= error.at.line <= text.count("\n") + 1 and error.cause in str(error)
            return "refused"
        printed = print_program(program, positions=True)
        assert print_program(parse_program(printed), positions=True) == printed
    except Exception as error:
        error.add_note(f"seed {seed}:\n{text!a}")
        raise
    return "accepted"


def _try_python(make, seed):
    """The only errors are a `CompileError` with a line and a fix, and one that names an odd argument."""
    random = Random(seed)
    text, function, arguments, options = make(random)
    if function is None:
        return "not Python"
    target = random.choice(("cpu", "cuda", None, None, None, None))
    try:
        with warnings.catch_warnings(action="ignore"):  # such as NumPy gives for an old name of a dtype
            warnings.simplefilter("error", RuntimeWarning)
            try:
                program, _ = translate(function, arguments, options)
                verify(program)
                if target:
                    compile_program(program, target, random.choice(list(Version)), describe(target, None))
            except CompileError as error:
                assert error.at and error.fix and error.cause in str(error)
                return "refused"
            except TypeError as error:
                if make is not wild_python.misused or not re.match(r"(argument )?`\w+` ", str(error)):
                    raise
                return "refused"
    except Exception as error:
        error.add_note(f"seed {seed}, for {target}:\n{text}")
        raise
    return "accepted"


TRIALS = {
    "ir": try_ir,
    "python": lambda seed: _try_python(wild_python.invented, seed),
    "arguments": lambda seed: _try_python(wild_python.misused, seed),
    "examples": lambda seed: _try_python(wild_python.mutated, seed),
}


def main():
    parser = argparse.ArgumentParser(description="Prints the first finding at each place in the compiler.")
    parser.add_argument("fuzzer", choices=TRIALS)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--seed", type=int, default=0, help="the first one")
    options = parser.parse_args()
    outcomes, places, end = Counter(), set(), time.monotonic() + options.seconds
    for seed in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(options.seed)):
        try:
            outcomes[TRIALS[options.fuzzer](seed)] += 1
        except Exception as error:
            outcomes["failed"] += 1
            frames = [
                frame for frame in traceback.extract_tb(error.__traceback__) if "dslc" in frame.filename
            ]
            place = " < ".join(f"{f.filename.rpartition('dslc/')[2]}:{f.lineno}" for f in frames[:-4:-1])
            if (key := (type(error), place or str(error))) not in places:
                places.add(key)
                print(place, "".join(traceback.format_exception_only(error)), flush=True)
    print(dict(outcomes))
    return bool(places)


if __name__ == "__main__":
    raise SystemExit(main())
