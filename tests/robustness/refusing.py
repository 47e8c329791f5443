"""Compiles what is past the limits, under caps on memory and CPU time, and prints each refusal as JSON."""

import json
import resource
from dataclasses import replace
from unittest import mock

from dslc import CompileError
from dslc.ir import limits
from dslc.ir.parser import parse_program
from dslc.passes.gpu import limits as gpu_limits
from robustness import extremes

# The limit, the kernel, and figures just past it and far past it.
KERNELS = [
    ("SIZE", extremes.doubling_calls, [40]),
    ("SYNTAX_DEPTH", extremes.long_sum, [501, 2000]),
    ("SYNTAX_DEPTH", extremes.sums_through_calls, [501]),
    ("SYNTAX_DEPTH", extremes.chained_comparison, [2000]),
    ("BLOCK_DEPTH", extremes.nested_branches, [65, 95]),
    ("BLOCK_DEPTH", extremes.elif_chain, [65]),
    ("BLOCK_DEPTH", extremes.branches_on_the_host, [65]),
    ("BLOCK_DEPTH", extremes.breaks_from_a_tuple, [65, 600]),
    ("LOOP_DEPTH", extremes.nested_loops, [17, 38]),
    ("CALL_DEPTH", extremes.nested_calls, [65, 400]),
    ("TUPLE_DEPTH", extremes.nested_argument, [33, 200]),
    ("TUPLE_DEPTH", extremes.nested_display, [33]),
    ("TUPLE_DEPTH", extremes.nested_global, [33, 20_000]),
    ("TUPLE_ITEMS", extremes.repeated_tuple, [10_001, 10**9]),
    ("TUPLE_ITEMS", extremes.tuple_of_a_range, [10_001, 10**12]),
    ("TUPLE_ITEMS", extremes.doubling_tuple, [30]),
    ("INTEGER_BITS", extremes.power, [4097, 10**9]),
    ("INTEGER_BITS", extremes.shift, [4097, 10**12]),
    ("INTEGER_BITS", extremes.squares, [40]),
    ("INTEGER_BITS", extremes.rounding, [10**9]),
    ("TEXT_LENGTH", extremes.padded_text, [10_001, 10**11]),
    ("TEXT_LENGTH", extremes.wide_format, [10_001, 10**11]),
    ("TEXT_LENGTH", extremes.wide_field, [10**11]),
    ("TEXT_LENGTH", extremes.doubling_text, [50]),
    ("RANK", extremes.argument_axes, [17, 32]),
    ("RANK", extremes.new_axes, [17, 100]),
    ("RANK", extremes.made_axes, [17, 5000]),
    ("RANK", extremes.grid_axes, [17]),
    ("NUMBERS", extremes.many_numbers, [257, 9000]),
    ("ARRAYS", extremes.many_arrays, [65, 9000]),
]
# To come to the real figure takes seconds, so these meet a hundredth of it.
SCALED = [
    ("SIZE", extremes.lines_of_constants, [2001]),
    ("SIZE", extremes.unrolled_loops, [12]),
    ("SIZE", extremes.widening_loops, [16]),
    ("LAUNCH_BYTES", extremes.launch_arguments, [336]),
]
TEXTS = [
    ("IR_LENGTH", extremes.ir_of_length, [(1 << 24) + 1]),
    ("IR_DEPTH", extremes.ir_sum, [501, 3000]),
    ("IR_DEPTH", extremes.ir_blocks, [501]),
    ("IR_DEPTH", extremes.ir_results, [501]),
    ("IR_DEPTH", extremes.ir_callers, [501]),
    ("RANK", extremes.ir_axes, [17]),
]


def scaled(name):
    limit = getattr(limits, name)
    holder = gpu_limits if name == "LAUNCH_BYTES" else limits
    return mock.patch.object(holder, name, replace(limit, most=limit.most // 100))


def _refusal(attempt, marked):
    try:
        attempt()
    except CompileError as error:
        return {"cause": error.cause, "is_marked": error.at.line in marked}
    return None


def _of_kernel(_, make, figure):
    kernel, arguments, marked = extremes.built(make(figure))
    return _refusal(lambda: kernel.source("cuda", *arguments), marked)


def _of_scaled(name, make, figure):
    with scaled(name):
        return _of_kernel(name, make, figure)


def _of_text(_, make, figure):
    return _refusal(lambda: parse_program(make(figure)), [2])


CASES = {
    f"{make.__name__}-{figure}": (run, name, make, figure)
    for run, table in ((_of_kernel, KERNELS), (_of_scaled, SCALED), (_of_text, TEXTS))
    for name, make, figures in table
    for figure in figures
}

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
    for label, (run, *case) in CASES.items():
        print(json.dumps([label, run(*case)]), flush=True)
