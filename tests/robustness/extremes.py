"""For each limit, kernels that come to a given figure. `#!` marks the lines at which a refusal may point."""

import functools

import numpy as np
from language.oracle import define

from dslc import kernel

X = np.arange(1, 9, dtype=np.float32)


def _indented(lines, depth=1):
    return ["    " * depth + line for line in lines]


def _kernel(*body, before=(), parameters="x, out", arguments=None, **constants):
    text = "\n".join([*before, f"def f({parameters}):", *_indented(body)])
    return text, constants, arguments or (X, np.zeros_like(X))


def _for_each(*body, **others):
    return _kernel("for i in parallel(len(x)):", *_indented(body), **others)


def _nested(headers, last):
    return [*("    " * n + header for n, header in enumerate(headers)), "    " * len(headers) + last]


def _helpers(count, template):
    lines = [f"def h{n}(v): return {template.format(f'h{n - 1}')} #!" for n in range(1, count)]
    return ["def h0(v): return v + 1 #!", *lines]


def _wrapped(depth, kind=tuple):
    return functools.reduce(lambda inner, _: kind([inner]), range(depth), 2.0)


def doubling_calls(levels):
    return _for_each(f"out[i] = h{levels - 1}(x[i])", before=_helpers(levels, "{0}(v) - {0}(-v)"))


def unrolled_loops(levels):
    headers = [f"for c{n} in (1, 2, 3, 4, 5, 6, 7, 8, 9, 10): #!" for n in range(levels)]
    return _kernel("s = 0", *_nested(headers, "s += 1 #!"), "return s")


def widening_loops(levels):
    """Each loop is translated again when its sum turns out to be a float."""
    lines = ["s0 = 0"]
    for n in range(levels):
        lines += _indented([f"for i{n} in range(1 + ({n} < 2)): #!", f"    s{n + 1} = 0 #!"], n)
    lines += _indented([f"s{levels} = x[0] #!"], levels)
    lines += ("    " * (n + 1) + f"s{n} += s{n + 1} #!" for n in reversed(range(levels)))
    return _kernel(*lines, "return s0")


def long_sum(depth):
    return _for_each("v = x[i]", "out[i] = " + " - ".join(["v"] * (depth - 2)) + " #!")


def chained_comparison(depth):
    return _kernel("n = len(x)", "return " + " <= ".join(["n"] * (depth - 1)) + " #!")


def sums_through_calls(depth):
    terms = " + 1" * (depth // 2 - 2)
    return _kernel(
        f"return h(x[0]){terms}{' + 1' * (depth % 2)} #!", before=[f"def h(v): return v{terms} #!"]
    )


def nested_branches(depth):
    headers = [f"if x[i] > {n / 16}: #!" for n in range(depth - 1)]
    return _for_each(*_nested(headers, "out[i] = 1"))


def elif_chain(depth):
    arms = [f"elif x[i] == {n}: out[i] = {n * n} #!" for n in range(1, depth - 1)]
    return _for_each("if x[i] == 0: out[i] = 1", *arms)


def branches_on_the_host(depth):
    """With as many loops as may be, since a GPU's plan is Python, which has limits of its own."""
    loops = [f"for j{n} in range(int(x[0])):" for n in range(15)]
    branches = [f"if j14 != {n + 9}: #!" for n in range(depth - 16)]
    lines = _nested([*loops, *branches], "out += x #!")
    lines += ("    " * (15 + n) + "else: print(j0)" for n in reversed(range(len(branches))))
    return _kernel(*lines)


def breaks_from_a_tuple(depth):
    body = ["    if x[i] < c: break #!", "    out[i] = c #!"]
    return _for_each("for c in TABLE: #!", *body, TABLE=tuple(range(depth - 1)))


def nested_loops(depth):
    """Through a call, since Python takes no more than twenty in one function."""
    headers = [f"for j{n} in range(len(x) // 8): #!" for n in range(depth // 2)]
    helper = ["def h(x, out):", *_indented(_nested(headers[: (depth - 1) // 2], "out += x #!"))]
    return _kernel(*_nested(headers, "h(x, out)"), before=helper)


def nested_calls(depth):
    return _for_each(f"out[i] = h{depth - 1}(x[i])", before=_helpers(depth, "{}(v) - 1"))


def nested_argument(depth):
    return _kernel(f"return t{'[0]' * min(depth, 40)}", parameters="t #!\n", arguments=(_wrapped(depth),))


def nested_display(depth):
    return _kernel("t = x[0]", *["t = (t,) #!"] * depth, f"return t{'[0]' * min(depth, 40)}")


def nested_global(depth):
    return _kernel("return len(str(T)) #!", T=_wrapped(depth, list))


def repeated_tuple(count):
    return _kernel(f"return len((len(x),) * {count}) #!")


def tuple_of_a_range(count):
    return _kernel(f"return len(tuple(range({count}))) #!")


def doubling_tuple(levels):
    return _kernel("t = (1, 2)", *["t = (t, t) #!"] * levels, "return len(t)")


def power(bits):
    return _kernel(f"return 2 ** {bits - 1} % 1009 #!")


def shift(bits):
    return _kernel(f"return (1 << {bits - 1}) % 1009 #!")


def squares(levels):
    return _kernel("c = 3", *["c = c * c #!"] * levels, "return c % 1009")


def rounding(digits):
    return _kernel(f"return round(7, -{digits}) #!")


def padded_text(length):
    return _kernel(f"return len('a'.ljust({length})) #!")


def wide_format(length):
    return _kernel(f"return len(f'{{1:{length}}}') #!")


def wide_field(length):
    return _kernel(f"return len('{{:{{}}}}'.format(1, {length})) #!")


def doubling_text(levels):
    return _kernel("t = 'a'", *["t = t + t #!"] * levels, "return len(t)")


def argument_axes(rank):
    x = X.reshape(2, *[1] * (rank - 3), 2, 2)
    return _kernel("return x * 2 + x.sum(axis=0)", parameters="x #!\n", arguments=(x,))


def new_axes(rank):
    return _kernel(f"return x[{'None, ' * (rank - 1)}:] + 1 #!")


def made_axes(rank):
    return _kernel(f"return np.ones((len(x) // 8,) * {rank}) #!")


def grid_axes(rank):
    return _kernel(f"for at in parallel(*(len(x) // 8,) * {rank}): #!", "    out[sum(at)] = 1")


def many_numbers(count):
    numbers = tuple(map(np.float32, range(count)))
    body = ["for i in parallel(len(out)):", "    out[i] = sum(t) + i"]
    return _kernel(*body, parameters="out, t #!\n", arguments=(np.zeros(8), numbers))


def many_arrays(count):
    body = ["for i in parallel(len(out)):", "    s = 0.0", "    for a in t: s += a[i]", "    out[i] = s"]
    arrays = tuple(X + n for n in range(count - 1))
    return _kernel(*body, parameters="out, t #!\n", arguments=(np.zeros(8), arrays))


def launch_arguments(size):
    """The host works out each scalar, and passes it."""
    count = (size - 24) // 8
    scalars = [f"c{n} = a * {n}.5" for n in range(count)]
    terms = [f"    s += c{n} #!" for n in range(count)]
    body = ["for i in parallel(len(out)): #!", "    s = out[i] #!", *terms, "    out[i] = s"]
    return _kernel(*scalars, *body, parameters="a, out", arguments=(1.0, np.zeros(8)))


def lines_of_constants(size):
    """An assignment and its value are two."""
    return _kernel(*["pass #!"] * (size % 2), *["c = 7 #!"] * (size // 2 - 1), "return c #!")


def built(case):
    """The kernel, its arguments, and the lines that are marked."""
    text, constants, arguments = case
    marked = {number for number, line in enumerate(text.split("\n"), 1) if "#!" in line}
    return kernel(define(text, **constants)), arguments, marked


# Texts of IR, whose second line is the one at fault


def ir_of_length(length):
    return "logical f() {}\n#".ljust(length, "-")


def ir_sum(depth):
    return f"logical f(a: f32) -> f32 {{\nreturn a{' * a' * depth} }}"


def ir_blocks(depth):
    return f"logical f(c: bool, x: f32[n]) {{\n{'while c { ' * depth}break{' }' * depth} }}"


def ir_results(depth):
    return f"\nlogical f() -> {'(' * depth}none{')' * depth} {{}}"


def ir_callers(depth):
    places = " from ".join(['"k.py":1'] * depth)
    return f"logical f() {{\nreturn @ {places} }}"


def ir_axes(rank):
    return f"logical f() {{\nalloc a: f32[{', '.join('1' * rank)}] }}"
