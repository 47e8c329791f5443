"""Texts that are nearly IR, or not at all: mutations of valid programs, token soup and odd bytes."""

import functools
import re

from example_kernels import BLOCKS, KERNELS, ROOT

from dslc._source import example_call
from dslc._translate import translate, with_examples
from dslc.codegen.targets import lower
from dslc.ir.artifact import Version
from dslc.ir.hardware import describe
from dslc.ir.ops import OPS
from dslc.ir.printer import print_program
from dslc.ir.types import DTYPES

_LONGEST = 3000  # a longer text takes longer to parse, and has nothing new
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|[%$]?\w+(?:\.\d+)?|\.\.|->|[-+*/<>=!&|^]+|\s+|.')
_ODD = (
    *(
        "\0",
        "\ufeff",
        "\ud800",
        "\x85",
        "\u2028",
        "\r",
        "\f",
        "\t",
        "é",
        "²",
        "٣",
        "\\",
        '"',
        "$",
        "#",
        ";",
        "\n",
    ),
    *('""', '"\\u12"', '"\\ud800"', '"{"', '"{0!z}"', '"{} {} {}"', '"{a.b}"', '$""', '$"\\x"', "%%", "x.٣"),
    *(
        "0",
        "-1",
        "00",
        "1e999",
        "1e-999",
        "1.5",
        "9" * 19,
        "9" * 25,
        "9" * 5000,
        "1_",
        "1_x",
        "1_i8",
        "300_u8",
    ),
    *(
        "1_f32x0",
        "1_f32x1",
        "1_boolx8",
        "true_i32",
        "nan_i32",
        "-inf",
        "-true",
        "1e5_i64",
        "i64x9999",
        "none",
    ),
)
_VERSIONS = [
    "",
    "1 1",
    "9" * 5000,
    *["0", "2", "01", "1.0", "1e0", "-1", "one", "\u0663", "1_i32", '"1"', "1;", "1#"],
]
_EVERY_FORM = """version 1
options exact=true, disable=("fuse"), block=(64), fidelity="tf32", stages=2
logical all(x: f32[n] like [8], m: strided f32[h, w] strides [p, q] like skewed [8, 3] from 5,
            y: f32[k] like [8] is x, r: i8[u, v] like [8, 32] in (2, 1, 34, 2),
            a: f32) -> (float, f32[:], none) {
  guard disjoint_or_same(x, y); guard small(m); guard n > 1
  alloc t: f32[h, h] laid_out; carry c: f32[:]; bind c = x
  view row: strided f32[w, 1] = m[0, 0] along (1 by -1, new by 0)
  contract t[i, j] = m[i, l] * m[j, l] over i in 0..h, j in 0..h, l in 0..w giving s: max(s, 0)
  var total = 0.0_f32 @ "k.py":3:4..9 from "main.py":10
  parallel i in 0..n { total max= x[i]; y[i, continues=true] += a; let o = atomic cas(x[i], a, expected=a) }
  for i: i32 in 9..0 step -1 unroll 4 { if &x[i] & 15 == 0 { break } else { continue } }
  while bitcast.u32(a) > 1 { check n < 2 else captured[3]("{} {}", n, a as float) }
  print("{}\\n", i32!(n +! 1))
  return f64(total), c
}
remark licm "hoisted" @ "k.py":1
"""
_TILES = """tile total(x: f32[n], out: f32[m]) -> int {
  launch part[(n + 255) // 256](x, out, n)
  return n
}
kernel part(x: f32[:], out: f32[:], n: i64) block [256] {
  alloc s: shared f32[256]
  lanes i in 0..256 width 32 groups 2 { s[i] = x[block_idx_x.i64() * 256 + i] }
  barrier; call push(s, 1) "a note"; print IndexError("index {}", n)
  for j in 0..n by n { atomic add(out[0], s[j]) }
}
"""


@functools.cache
def programs():
    """Valid ones, at each level."""
    texts = [path.read_text(encoding="utf-8") for path in sorted((ROOT / "tests/golden/ir").iterdir())]
    for name, target in (("saxpy", "cpu"), ("saxpy", "tt"), ("dot", "cuda"), ("histogram", "cuda")):
        assert name not in BLOCKS
        function = KERNELS[name].__wrapped__
        program, captures = translate(function, example_call(function, (), {})[0], KERNELS[name]._options)
        lowered = lower(
            with_examples(program, captures.values), target, Version.CHECKED, describe(target, None)
        )
        texts.append(print_program(lowered))
    short = [text for text in texts if len(text) <= _LONGEST]
    return (*short, *[_EVERY_FORM, _TILES] * (len(short) // 3))


@functools.cache
def _vocabulary():
    grammar = (ROOT / "ir/grammar.lark").read_text(encoding="utf-8")
    used = {token for text in programs() for token in _TOKEN.findall(text)}
    return sorted({*re.findall(r'"([^"\s]+)"', grammar), *OPS, *DTYPES, *used})


def _kind(token):
    return "number" if token[0].isdigit() else "word" if token[0].isalpha() or token[0] in "%$_" else token[0]


def _mutated(random, text):
    tokens = _TOKEN.findall(text)
    place = random.choice([n for n, token in enumerate(tokens) if not token.isspace()])
    old, start = tokens[place], random.randrange(len(tokens))
    alike = [token for token in tokens if _kind(token) == _kind(old)]
    known = [token for token in _vocabulary() if _kind(token) == _kind(old)] or alike
    operation = random.choice(sorted(OPS)) + random.choice(("", "", ".i32", ".f32x8"))
    tokens[place] = random.choice(
        (
            *(random.choice(alike), random.choice(alike), random.choice(known), random.choice(known)),
            *(
                random.choice(_ODD),
                old + random.choice(_ODD),
                random.choice(_vocabulary()),
                "",
                f"{old}, {old}",
            ),
            "".join(tokens[start : start + random.randrange(12)]),
            f"{operation}({', '.join([old] * (start % 4))})",
        )
    )
    return "".join(tokens)


def _with_foreign_line(random, text):
    lines = text.split("\n")
    place, line = random.randrange(len(lines)), random.choice(random.choice((text, *programs())).split("\n"))
    return "\n".join([*lines[:place], *[line] * random.randrange(2), *lines[place + random.randrange(2) :]])


def text_of(random):
    text, chance = random.choice(programs()), random.random()
    if chance < 0.7:
        text = _mutated(random, text)
        return _mutated(random, text) if chance < 0.15 else text
    if chance < 0.85:
        return _with_foreign_line(random, text)
    if chance < 0.92:
        soup = " ".join(random.choices((*_vocabulary(), *_ODD), k=random.randrange(12)))
        return random.choice((soup, f"logical f(x: f32[n]) {{ {soup} }}"))
    if chance < 0.97:
        place, noise = random.randrange(len(text)), random.randbytes(random.randrange(9))
        return text[:place] + noise.decode(errors="surrogateescape") + random.choice(("", text[place:]))
    return text.replace("version 1", f"version {random.choice(_VERSIONS)}")
