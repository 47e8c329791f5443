"""Kernels of any length in several shapes, as a program that writes kernels would make them."""

import itertools
import linecache
import textwrap

import numpy as np

from dslc import parallel

HELPERS = """
def blend(p, q):
    return p * 0.75 + q

def bounded(p, top):
    return min(p, top) - 1

"""

_serial = itertools.count()


def arithmetic(count):
    """Each value has a name of its own, and feeds the next two."""
    steps = [f"t{k + 2} = t{k + 1} * {1 + k % 7}.5 - t{k}" for k in range(count)]
    return in_parallel(["t0 = x[i]", "t1 = y[i]", *steps, f"out[i] = t{count + 1}"])


def accesses(count):
    """No index can be proved to be in range."""
    steps = [f"out[places[i + {k}]] = x[places[i] + {k}]" for k in range(count // 2)]
    return in_parallel([*steps, *(f"y[i + {k}] = x[2 * i - {k}]" for k in range(count // 2))], "range")


def branches(count):
    steps = [f"if t > y[i] + {k}:\n    t = t * 0.5 + {k}" for k in range(count // 2)]
    return in_parallel(["t = x[i]", *steps, "out[i] = t"])


def loops(count):
    """Each reads what its neighbours wrote in the one before, so none can be fused."""
    pairs = itertools.islice(itertools.cycle([("out", "y"), ("y", "out")]), count // 2)
    header = "for i in parallel(len(x) - 1):"
    return [f"{header}\n    {new}[i] = {old}[i + 1] + {k}" for k, (new, old) in enumerate(pairs)]


def arrays(count):
    steps = [f"a = np.abs(a) * {1 + k % 7}.5" if k % 2 else f"a = a - y + {k}" for k in range(count)]
    return ["a = x", *steps, "out[:] = a"]


def helpers(count):
    steps = [f"t = bounded(t, {k})" if k % 2 else "t = blend(t, y[i])" for k in range(count // 2)]
    return in_parallel(["t = x[i]", *steps, "out[i] = t"])


def scalars(count):
    steps = [
        f"m = (m * {2 * k + 3} + n) % 1009" if k % 2 else f"n = n ^ (m >> {k % 5})" for k in range(count)
    ]
    return ["m = len(x)", "n = int(places[0])", *steps, "return m + n"]


def in_parallel(body, over="parallel"):
    return [f"for i in {over}(len(x)):", textwrap.indent("\n".join(body), "    ")]


SHAPES = {
    shape.__name__: shape for shape in (arithmetic, accesses, branches, loops, arrays, helpers, scalars)
}


def function_of(body):
    """A new function each time, so that nothing is remembered of its syntax."""
    file = f"<long kernel {next(_serial)}>"
    text = f"{HELPERS}def long(x, y, places, out):\n{textwrap.indent(chr(10).join(body), '    ')}\n# {file}\n"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    namespace = {"np": np, "parallel": parallel}
    exec(compile(text, file, "exec"), namespace)
    return namespace["long"]


def arguments(length=4096):
    x, y, out = np.random.default_rng(0).random((3, length), np.float32)
    return x, y, np.zeros(length, np.int32), out
