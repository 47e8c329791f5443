"""Random Python with no regard for types or for what a kernel may use, and mutations of the examples."""

import ast
import collections
import contextlib
import copy
import enum
import functools
import inspect
import itertools
import linecache
import math
import re
import types
import warnings

import numpy as np
from example_kernels import BLOCKS, KERNELS
from language.oracle import NAMES

from dslc._source import example_call
from dslc.dsl.calls import _INTRINSICS
from dslc.dsl.methods import ARRAY_METHODS, NUMBER_METHODS
from dslc.ir.options import Options

RECORD = np.dtype([("d", np.float16), ("qs", np.int8, (4,))])
Point = collections.namedtuple("Point", "a b")
Colour = enum.Enum("Colour", "RED GREEN")


def helper(p, q=2, *rest, scale=1.0):
    return p * scale + q


class Thing:
    size = 3

    def __call__(self, p):
        return p

    @property
    def broken(self):
        raise RuntimeError("a property of the user's")


ARGUMENTS = {
    "x": np.zeros(5, np.float32),
    "m": np.zeros((3, 4)),
    "c": np.zeros((2, 3, 4), np.float16)[:, ::2],
    "p": np.zeros(5, np.int32),
    "u": np.zeros((2, 6), np.uint8),
    "k": np.zeros(5, bool),
    "z": np.zeros((), np.int64),
    "r": np.zeros(3, RECORD),
    "n": 3,
    "a": 0.5,
    "h": np.float16(1),
    "w": np.uint64(1),
    "b": True,
    "t": (1, 2.0),
    "g": np.exp,
}
ODD_ARGUMENTS = (
    *(
        [1],
        {},
        1j,
        2**70,
        "text",
        b"bytes",
        None,
        (),
        ((), (1, ([],))),
        Point(1, "a"),
        Colour.RED,
        object(),
        int,
    ),
    *(
        np.str_("a"),
        np.datetime64(1, "s"),
        np.longdouble(1),
        np.zeros(1, RECORD)[0],
        np.ma.zeros(2),
        range(3),
    ),
    *(
        np.zeros(2, dtype)
        for dtype in (">f4", "c8", "O", "U2", "V4", [], [("d", "O")], [("d", [("qs", "f4")])])
    ),
    *(np.zeros((0, 3)), np.zeros((1,) * 9), np.zeros(2, [("d", "f4"), ("qs", "c8")]), np.zeros((), RECORD)),
)
GLOBALS = {
    "TABLE": np.arange(4),
    "LIST": [1, [2, 3]],
    "PAIRS": ((1, 2), (3, 4)),
    "DICT": {"a": 1, 2: (3,), "array": np.ones(2)},
    "SET": {1},
    "POINT": Point(1, 2.5),
    "RECORD": RECORD,
    "Colour": Colour,
    "helper": helper,
    "thing": Thing(),
    "fixed": functools.partial(helper, 1, scale=2),
    "kernel_of_helper": NAMES["kernel"](helper),
}
_CONSTANTS = (
    "0 1 1 2 3 -1 -2 7 300 2**31 2**63 -2**63 2**64 10**30 10**400 0.0 -0.0 0.5 -1.5 1e308 1e999 math.nan "
    "True False None ... 1j () (1,) (0,1) (2,-1) (1,0,2) [] [1,2] '' 'a' 'qs' 'd' 'f4' 'f4,(' "
    "'(2,)f4' (f32,-1) '{}' '{' b'x' f32 f64 f16 bf16 i8 i32 u8 u64 bool int float str np.float32(2) u8(3) "
    "np.newaxis np.floating np.complex64 "
    "np math Colour.RED thing.size thing.broken thread_idx thread_idx.x block_dim.y warp_size ValueError "
    "x[0] p[0] k[0] u[0,0] r[0] m[0] m.T x[1:] x[None] len(x) x.shape x.dtype range(n) range(3) parallel(n)"
)
_LOCALS = ("v", "s", "i", "j")
_ATOMS = (*_CONSTANTS.split(), *ARGUMENTS, *ARGUMENTS, *GLOBALS, *_LOCALS)
_LIKELY = ("x", "m", "p", "u", "c", "n", "a", "0", "1", "2", "-1", "x[0]", "p[1]", "f32", "(0,1)", "v", "s")
_OPERATORS = ("+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "@")
_RELATIONS = ("==", "!=", "<", ">=", "in", "not in", "is", "is not", "and", "or")
_KEYWORDS = (
    "axis keepdims dtype out ddof shape where start strict sep end step min max decimals order q scale"
)
_ATTRIBUTES = (
    "shape size ndim dtype T itemsize real imag start step a x name names fields eps value __class__"
)
_TEXT_METHODS = ("format", "join", "split", "center", "upper", "encode", "format_map", "maketrans", "__mod__")
_TEXTS = ("'a b'", "'{}'", "'{0.a}'", "'{0[1]}'", "'{q:{}}'", "'{:c}'", "'{:5.2f}'", "'%d'")
_METHODS = (*ARRAY_METHODS, *ARRAY_METHODS, *NUMBER_METHODS, *_TEXT_METHODS)


def _spelt_intrinsics():
    spaces = {"": __builtins__ | NAMES, "math.": vars(math), "np.": vars(np)}
    known = {id(function): meaning for function, meaning in _INTRINSICS.items()}
    spelt = ((at + name, id(space[name])) for at, space in spaces.items() for name in sorted(space))
    return {name: known[identity] for name, identity in spelt if identity in known}


_KNOWN = _spelt_intrinsics()
_UFUNCS = {f"np.{name}" for name, value in vars(np).items() if isinstance(value, np.ufunc)}
_FUNCTIONS = (
    *_KNOWN,
    *(name for name in _KNOWN if name not in _UFUNCS and not name.startswith("math.")),
    *[
        "f32",
        "f16",
        "i8",
        "u64",
        "np.bool_",
        "np.dtype",
        "np.finfo",
        "np.iinfo",
        "np.result_type",
        "np.promote_types",
        "np.issubdtype",
    ],
    *[
        "str",
        "list",
        "sorted",
        "type",
        "helper",
        "thing",
        "fixed",
        "kernel_of_helper",
        "g",
        "Point",
        "np.add.reduce",
        "np.random.rand",
    ],
)
_EXPRESSIONS = (
    *["{call}"] * 60,
    *["{array}.{method_call}"] * 20,
    *["{f}({args})", "({e}).{method}({args})", "{text}.{text_method}({args})"] * 5,
    *["({e} {op} {e})"] * 16,
    *["({e})[{index}]", "{array}[{index}]"] * 8,
    *["({e} {rel} {e})", "({e}).{attribute}", "({e}, {e})"] * 6,
    *("({e} {rel} {e} {rel} {e})", "(-{e})", "(~{e})", "(not {e})", "({e} if {e} else {e})", "({e})({args})"),
    *(
        "(*{e}, {e})",
        "[{e}, {e}]",
        "(lambda q=1: {e})",
        "(lambda q: {e})({e})",
        "f'{{{v}}} {{{v}!r:>{{{v}}}}}'",
    ),
    *("f'{{{v}:.2f}}'", "[{e} for i in {e}]", "({v} := {e})", "{{{e}: {e}}}", "{f}(**{e})"),
)
_SIMPLE = (
    *["{v} = {e}"] * 8,
    *["{target} = {e}", "{target} {op}= {e}"] * 3,
    *("{e}", "return {e}", "return", "print({args})", "assert {e}", "assert {e}, {e}", "raise {e}", "pass"),
    *("{v} = {v} = {e}", "{v}: int = {e}", "{v} = max({v}, {e})", "raise ValueError({e})"),
)
_COMPOUND = (
    *["if {e}:", "for {v} in parallel(n):", "for {v} in range(n):", "for {target} in {e}:", "if b:"] * 3,
    *("while {e}:", "for i, j in parallel({e}, {e}):", "for {v} in range({args}):", "def {v}(q={e}, *rest):"),
)
_RARE = ("del {v}", "global G", "import os", "yield {e}", "with {e}:", "class C:", "async def co():", "raise")
_TARGETS = (
    *_LOCALS,
    "x",
    "x[{index}]",
    "m[{index}]",
    "({e})[{index}]",
    "{v}, {v}",
    "{v}, *s",
    "({e}).a",
    "()",
)
_INDICES = ("{e}", "{e}", ":", "{e}:", ":{e}", "{e}:{e}:{e}", "::{e}", "None", "...", "0", "i")
_OPTIONS = (*[Options()] * 4, Options(float="f32"), Options(unchecked=True), Options(threads=(32, 1, 1)))
_serial = itertools.count()


class Writer:
    """Fills the fields of the templates above, as `str.format_map` asks for them."""

    def __init__(self, random, atoms=_ATOMS, likely=_LIKELY):
        self.random, self.atoms, self.likely, self.room = random, atoms, likely, 1

    def fill(self, templates):
        return self.random.choice(templates).format_map(self)

    def __getitem__(self, field):
        pick, chance = self.random.choice, self.random.random()
        match field:
            case "e":
                self.room -= 1
                is_compound = self.room >= 0 and chance < 0.85
                return self.fill(_EXPRESSIONS) if is_compound else self._atom()
            case "args":
                given = [self["e"] for _ in range(pick((0, 1, 1, 1, 1, 2, 2, 2, 3, 4)))]
                return ", ".join(given + [f"{pick(_KEYWORDS.split())}={self['e']}"] * (chance < 0.25))
            case "call":
                name = pick(_FUNCTIONS)
                return f"{name}({self._suitable(_KNOWN[name], 1) if name in _KNOWN else self['args']})"
            case "method_call":
                name, meaning = pick(list(ARRAY_METHODS.items()))
                return f"{name}({self._suitable(meaning, 2)})"
            case "index":
                return ", ".join(self.fill(_INDICES) for _ in range(pick((1, 1, 1, 2, 2, 3))))
            case "target":
                return self.fill(_TARGETS)
        words = {"v": _LOCALS, "f": _FUNCTIONS, "op": _OPERATORS, "rel": _RELATIONS, "method": _METHODS}
        words |= {"array": "xmcpukzr", "text": _TEXTS, "text_method": _TEXT_METHODS}
        return pick(words.get(field) or _ATTRIBUTES.split())

    def _suitable(self, meaning, skipped):
        """As many arguments as it takes, so that their types are what gets tested."""
        given, keywords = [], []
        for parameter in list(inspect.signature(meaning).parameters.values())[skipped:]:
            if parameter.kind is parameter.VAR_POSITIONAL:
                given += [self["e"] for _ in range(self.random.choice((0, 1, 1, 2, 2, 3)))]
            elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD:
                given.append(self["e"])
            elif self.random.random() < 0.35:
                is_named = parameter.kind is not parameter.POSITIONAL_ONLY
                (keywords if is_named else given).append(f"{parameter.name}=" * is_named + self["e"])
        return ", ".join(given + keywords)

    def _atom(self):
        return self.random.choice(self.likely if self.random.random() < 0.5 else self.atoms)

    def block(self, depth=0):
        lines = []
        for _ in range(self.random.choice((1, 1, 1, 1, 1, 2, 3))):
            self.room, chance = self.random.choice((0, 1, 1, 1, 1, 2, 3)), self.random.random()
            line = self.fill(
                _RARE if chance < 0.01 else _COMPOUND if chance < 0.25 and depth < 3 else _SIMPLE
            )
            line = self.random.choice(("break", "continue")) if depth > 1 and chance > 0.85 else line
            lines.append(line)
            if line.endswith(":"):
                lines += (f"    {inner}" for inner in self.block(depth + 1))
            if line.startswith(("if ", "for ")) and chance < (0.1 if line.startswith("if") else 0.015):
                lines += ["else:", *(f"    {inner}" for inner in self.block(depth + 1))]
        return lines


def _compiled(text, name, namespace):
    """None for what Python itself refuses."""
    file = f"<wild {next(_serial) % 16}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    with contextlib.suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
        (code,) = (c for c in compile(text, file, "exec").co_consts if getattr(c, "co_name", "") == name)
        return types.FunctionType(code, namespace)
    return None


def invented(random):
    """The text, the function, its arguments and its options."""
    lines = [*Writer(random).block(), *["return v"] * (random.random() < 0.3)]
    used = set(re.findall(r"\w+", "\n".join(lines)))
    starts = [f"{name} = {random.choice(_LIKELY[:-2])}" for name in _LOCALS if name in used]
    body = "\n    ".join([*starts, *lines])
    names = [name for name in ARGUMENTS if re.search(rf"\b{name}\b", body)]
    text = f"def f({', '.join(names)}):\n    {body}\n"
    options = random.choice(_OPTIONS)
    arguments = (*map(ARGUMENTS.get, names), *(1, 1, 1) * bool(options.threads))
    return text, _compiled(text, "f", NAMES | GLOBALS | {"Point": Point}), arguments, options


def misused(random):
    """Likewise, with an argument of a kind that the kernel may not be able to take."""
    text, function, arguments, options = invented(random)
    if function is None or not function.__code__.co_argcount:
        return text, function, arguments, options
    place, odd = random.randrange(function.__code__.co_argcount), random.choice(ODD_ARGUMENTS)
    return (
        f"{text}# argument {place}: {odd!r}",
        function,
        (*arguments[:place], odd, *arguments[place + 1 :]),
        options,
    )


@functools.cache
def _example(name):
    kernel = getattr(KERNELS[name], "_kernel", KERNELS[name])
    function = kernel.__wrapped__
    module = ast.parse("".join(linecache.getlines(function.__code__.co_filename)))
    (tree,) = (node for node in module.body if getattr(node, "name", "") == function.__name__)
    tree.decorator_list = []
    arguments, _ = example_call(function, (), {})
    return function, tree, (*arguments, *(1, 1, 1) * (name in BLOCKS)), kernel._options


def mutated(random):
    """Likewise, for an example in which an expression or a statement has given way to another."""
    original, tree, arguments, options = _example(random.choice(sorted(KERNELS)))
    tree = copy.deepcopy(tree)
    nodes = [node for stmt in tree.body for node in ast.walk(stmt)]
    names = sorted({node.id for node in nodes if isinstance(node, ast.Name)})
    old = random.choice([node for node in nodes if isinstance(node, ast.expr | ast.stmt)])
    if isinstance(old, ast.stmt) or random.random() < 0.4:
        kind = ast.stmt if isinstance(old, ast.stmt) else ast.expr
        new = copy.deepcopy(random.choice([node for node in nodes if isinstance(node, kind)]))
    else:
        new = ast.Name(f"({Writer(random, (*names, *_CONSTANTS.split()), [*names, ast.unparse(old)])['e']})")

    class Replacing(ast.NodeTransformer):
        def visit(self, node):
            return new if node is old else self.generic_visit(node)

    text = ast.unparse(Replacing().visit(tree)) + "\n"
    return text, _compiled(text, tree.name, NAMES | GLOBALS | original.__globals__), arguments, options
