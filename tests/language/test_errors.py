"""Each refusal shows the user's line, the cause and a fix."""

import numpy as np
import pytest
from language.oracle import define

from dslc import Array1D, CompileError, f32, kernel, parallel, u8

# A body, in which `#!` marks the line at fault, and words that the error must have.
REFUSED = [
    ("try: #!\n  pass\nfinally:\n  pass", "`try`"),
    ("with x: #!\n  pass", "`with`"),
    ("import os #!", "top of the file"),
    ("y = [1, 2] #!", "write a tuple"),
    ("return x[[2, 1]] #!", "np.array([2, 1])"),
    ("x[None][:, [0]] = 1 #!", "np.array([0])"),
    ("return sum(x[None]) #!", "a.sum(axis=0)"),
    ("return np.linalg.norm(x) #!", "np.sqrt((a * a).sum(axis))"),
    ("return np.linalg.inv(x) #!", "cannot call `np.linalg.inv`"),
    ("return np.roll(x, 1) #!", "np.concatenate"),
    ("return sum(v for v in x) #!", "`for` loop"),
    ("return 1j #!", "complex"),
    ("return missing #!", "`missing` is not defined"),
    ("return open('a') #!", "no Python source"),
    ("return np.random.random() #!", "hash a counter"),
    ("return complex(n, n) #!", "real and imaginary"),
    ("for i in np.ndindex(3): #!\n  pass", "a loop for each axis"),
    ("return np.int32(n).bit_length() #!", "int(x).bit_length()"),
    ("y = np.zeros(3, np.int8)\nfor _ in range(n):\n  y = y + x[:3] #!\nreturn y", ".astype("),
    ("return f(x, n) #!", "cannot recurse"),
    ("return x.colour #!", "no attribute `colour`"),
    ("return x[0, 0] #!", "too many indices"),
    ("return x[0.5] #!", "needs an integer"),
    ("return x[x[0] > 0] #!", "np.where"),
    ("return x[0] << 1 #!", "needs integers"),
    ("return u8(n) + 300 #!", "300 does not fit in u8"),
    ("return n + 2**63 #!", "does not fit in i64"),
    ("return i64(n) ** -1 #!", "negative power"),
    ("return math.sin(1, 2) #!", "cannot call `sin` like this"),
    ("a, b = 1, 2, 3 #!", "3 values cannot be unpacked into 2"),
    ("z = u64(1) if n else n #!", "no integer type holds both"),
    ("if n:\n  return 1\nreturn 1, 2 #!", "same kind of value"),
    ("for i in range(n):\n  t = 1\nreturn t #!", "not assigned on every path"),
    ("y = 1\nif n:\n  y = x\nreturn y #!", "on one path"),
    ("s = 0\nfor i in range(n):\n  s += u8(i) #!\nreturn s", "would wrap"),
    ("for i in range(n): #!\n  pass\nelse:\n  pass", "`else`"),
    ("for i in parallel(1, n): #!\n  x[i] = 0", "parallel(range(1, n))"),
    ("for i in parallel(x.shape): #!\n  pass", "parallel(*x.shape)"),
    ("for i in parallel(n):\n  break #!", "argmin"),
    ("for i in parallel(n):\n  return i #!", "argmin"),
    ("for i in parallel(n):\n  last = i\nreturn last #!", "outlives"),
    ("s = 0.0\nfor i in parallel(n):\n  s += x[i]\n  x[i] = s #!", "none of them can read it"),
    ("s = 0.0\nfor i in parallel(n):\n  s += x[i]\n  s *= 2 #!\nreturn s", "two different ways"),
    ("s = 0.0\nfor i in parallel(n):\n  s = s * 2 + x[i] #!\nreturn s", "another iteration"),
    ("for i in parallel(range(1, n)):\n  x[i] = x[i - 1] #!", "another iteration"),
    (
        "t = np.empty(n)\nfor i in parallel(len(x)):\n  for j in range(n):\n    t[j] = i\n"
        "  for j in range(n):\n    x[i] += t[j] #!",
        "make the array inside the loop",
    ),
    ("atomic_add(x[0], 0, 1) #!", "atomic_add(array, index"),
    ("return x[x > 0] #!", "by a mask"),
    ("if x > 0: #!\n  pass", ".any()"),
    ("return math.exp(x) #!", "NumPy's function for arrays"),
    ("return np.sort(x) #!", "cannot call `np.sort`"),
    ("return x.sum(axis=n) #!", "axis must be a constant"),
    ("return x.sum(axis=1) #!", "out of bounds for a 1-d array"),
    ("y = x.astype(i32)\ny += 0.5 #!", "does not write in place"),
    ("x += x[:, None] #!", "gives 2 axes"),
    ("return x @ 2 #!", "multiply with `*`"),
    ("return i8(x) @ i8(x) #!", "dtype=i32"),
    ("return x.reshape(-1, -1) #!", "only one extent"),
    ("return np.concatenate((x, x[None])) #!", "same number of axes"),
    ("y = x.reshape(2, 2).T.reshape(4) #!\ny[0] = 1", "may or may not copy"),
    ("y = x.view(u8) #!\nx[0] = 1\nreturn y[0]", "another size"),
    ("atomic_add(x.view(u32), 0, 1) #!", "through a view of f32 as u32"),
    ("for i in parallel(n):\n  x[np.arange(2)] += 1 #!", "loop over the indices"),
    ("for i in parallel(n):\n  x = x + 1 #!", "another iteration"),
]


@pytest.mark.parametrize(("body", "words"), REFUSED, ids=[words for _, words in REFUSED])
def test_refusals(body, words):
    lines = ["def f(x, n):", *(f"  {line}" for line in body.splitlines())]
    (number, line), *_ = ((number, line) for number, line in enumerate(lines, 1) if "#!" in line)
    with pytest.raises(CompileError) as caught:
        kernel(define("\n".join(lines))).source("ir", np.zeros(4, f32), 3)
    message = str(caught.value)
    assert words in message
    assert all(part in message for part in (f">:{number}\n", line.strip(), "^", "fix: "))


def test_an_error_in_a_helper_shows_the_calls_that_led_there():
    def inner(v):
        return v & 1

    def outer(v):
        return inner(v) + 1

    with pytest.raises(CompileError) as caught:
        kernel(lambda v: outer(v) * 2)(0.5)
    message = str(caught.value)
    places = [message.index(text) for text in ("return v & 1", "return inner(v) + 1", "outer(v) * 2")]
    assert places == sorted(places)


@kernel
def clear(x: Array1D[f32]):
    for i in parallel(len(x)):
        x[i] = 0


@pytest.mark.parametrize(
    ("argument", "error", "words"),
    [
        ([1.0], TypeError, "np.asarray"),
        (np.ma.zeros(2, f32), TypeError, "plain array"),
        (np.zeros(2, ">f4"), TypeError, "byte order"),
        (np.zeros(2, np.complex64), TypeError, "complex64"),
        (np.zeros(2, u8), TypeError, "annotated as a 1-d array of f32"),
        (np.broadcast_to(f32(1), 2), ValueError, "read-only"),
    ],
)
def test_bad_arguments(argument, error, words):
    with pytest.raises(error, match=words):
        clear(argument)
