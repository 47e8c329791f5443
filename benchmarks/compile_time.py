"""How compile time grows with length: CPU time for each statement, against that in the shortest kernel."""

import argparse
import os
import resource
import tempfile
import time

from dslc._translate import translate, with_examples
from dslc.codegen.targets import compile_program
from dslc.ir.artifact import Version
from dslc.ir.hardware import describe
from dslc.ir.options import Options
from dslc.runtime.cpu import CpuDevice
from dslc.runtime.toolchain import Build
from dslc.runtime.vendors import vendor_compiler
from long_kernels import SHAPES, arguments, function_of

SHORT = 200  # a kernel of no more statements takes the least of three times


def hardware_of(target):
    return CpuDevice().hardware if target == "cpu" else describe(target, None)


def compiled(function, target):
    """What a first call does, from the syntax tree to the source of the fast version."""
    options = Options(float="f32" if target in ("metal", "tt") else None)
    program, captures = translate(function, arguments(), options)
    program = with_examples(program, captures.values, captures.reads)
    return compile_program(program, target, Version.FAST, hardware_of(target))


def cpu_seconds():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(action, *operands):
    start = cpu_seconds()
    result = action(*operands)
    return cpu_seconds() - start, result


def build(artifact):
    if artifact.target == "cpu":
        Build(artifact.source, (*CpuDevice()._flags, *artifact.flags)).finish()
    else:
        vendor_compiler(artifact.target).compile(
            artifact.source, hardware_of(artifact.target).name, artifact.flags
        )


def measured(shape, length, target):
    """The seconds, and the artifact."""
    functions = (function_of(SHAPES[shape](length)) for _ in range(3 if length <= SHORT else 1))
    return min((timed(compiled, function, target) for function in functions), key=lambda run: run[0])


def cells(seconds, lengths):
    each = [time / length for time, length in zip(seconds, lengths, strict=False)]
    return [f"{time:.2f} s ({own / each[0]:.1f})" for time, own in zip(seconds, each, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=["cpu", "cuda"])
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES), choices=SHAPES)
    parser.add_argument("--lengths", nargs="+", type=int, default=[100, 1000, 10_000])
    parser.add_argument("--build-up-to", type=int, default=1000, help="the longest for the C++ compiler")
    options = parser.parse_args()
    for target in options.targets:
        can_build = target in ("cpu", "cuda", "hip")
        built = [length for length in options.lengths if can_build and length <= options.build_up_to]
        _, warm_up = timed(compiled, function_of(SHAPES["arrays"](4)), target)
        if built:
            build(warm_up)
        titles = [*(f"dslc, {n:,}" for n in options.lengths), *(f"C++, {n:,}" for n in built)]
        print(f"\n| `{target}` | {' | '.join(titles)} |\n|{'---|' * (len(titles) + 1)}")
        for shape in options.shapes:
            runs = {length: measured(shape, length, target) for length in options.lengths}
            own = cells([seconds for seconds, _ in runs.values()], options.lengths)
            theirs = cells([timed(build, runs[length][1])[0] for length in built], built)
            print(f"| {shape} | {' | '.join(own + theirs)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DSLC_CACHE_DIR"] = cache
        main()
