"""Files as people save them give the same results, and errors that point at the right place."""

import json
import os
import runpy
import sys
import textwrap

import numpy as np
import pytest
from click.testing import CliRunner

from dslc import CompileError, Const, kernel
from dslc.cli import main

PLAIN = """\
from dslc import Array1D, f32, kernel, parallel
# a note
@kernel
def total(x: Array1D[f32], n: int):
    '''Two
    lines.'''
    café = 0.0
    for i in parallel(len(x)):
        café += x[i] * \\
            2 + x[n]
    return café

@kernel
def wrong(n: int):
    café = 1; return {café}
"""


def declared(encoding, text=PLAIN):
    return (f"# -*- coding: {encoding} -*-\n" + text.replace("# a note\n", "")).encode(encoding)


SAVED = {
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "cr": PLAIN.replace("\n", "\r").encode(),
    "bom": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "form feeds": PLAIN.replace("# a note", "\f").replace("    for", "\f    for").encode(),
    "other line breaks": PLAIN.replace("a note", "a\u2028b\x85c\vd\x1ce").encode(),
    "tabs": PLAIN.replace("    ", "\t").encode(),
    "no last newline": PLAIN.rstrip().encode(),
    "future": PLAIN.replace("\n# a note", "")
    .replace("from", "from __future__ import annotations\nfrom")
    .encode(),
    "latin-1": declared("latin-1"),
    "cp1252": declared("cp1252", PLAIN.replace("Two", "“€”")),
    "shift_jis": declared("shift_jis", PLAIN.replace("café", "表示")),  # whose second byte is a backslash
}


@pytest.fixture
def dslc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.arange(4, dtype=np.float32))

    def invoke(*words, status=0):
        path = list(sys.path)
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]
        assert (result.exit_code, sys.path) == (status, path), result.output
        return result.stderr if status else result.stdout

    return invoke


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_same(dslc, tmp_path, form):
    (path := tmp_path / "k.py").write_bytes(SAVED[form])
    assert runpy.run_path(str(path))["total"](np.arange(4, dtype=np.float32), 1) == 16
    assert dslc("run", "k.py:total", "x=x.npy", "n=1") == "result = 16.0\n"
    assert "exact" in dslc("check", "k.py:total", "x=x.npy", "n=1", "-d", "cpu")
    assert dslc("k.py:wrong", "-t", "cuda", status=1).splitlines()[1:4] == [
        f"  {path}:15",
        "    表示 = 1; return {表示}" if form == "shift_jis" else "    café = 1; return {café}",
        "                     ^^^^^^",
    ]


@pytest.mark.parametrize(
    "folder", ['it\'s "my" $HOME; größe 数:x', os.fsdecode(b"caf\xe9")], ids=["odd", "bytes"]
)
def test_every_command_takes_any_path(dslc, tmp_path, folder):
    (tmp_path / folder).mkdir()
    (path := tmp_path / folder / f"{folder}.v2.py").write_bytes(SAVED["bom"])
    data = (tmp_path / "x.npy").rename(path.with_name("x=1.NPY"))
    call = f"{path}:total", f"x={data}", "n=1"

    assert dslc("run", *call, "-o", path.with_suffix(".npz")) == "result = 16.0\n"
    assert "exact" in dslc("check", *call, "-d", "cpu")
    assert dslc("run", *call[:2], "n=4", status=1).splitlines()[2:] == ["    2 + x[n]", "        ^^^^"]
    dslc(*call, "-t", "cuda", "-o", f"{path.parent}/")
    assert (path.parent / "total_cuda" / "total_cuda.h").exists()

    dslc("report", *call, "-t", "metal", "-o", saved := path.with_suffix(".JSON"))
    assert dslc("report", saved) == dslc("report", *call, "-t", "metal")
    assert json.loads(saved.read_bytes())["launches"][0]["at"]["line"] == 8

    printed = dslc(*call, "-t", "ir")
    (saved := path.with_suffix(".ir")).write_text(printed, encoding="utf-8-sig", newline="\r\n")
    assert dslc("opt", saved) == dslc("opt", write(tmp_path / "plain.ir", printed))


@pytest.mark.parametrize(
    ("data", "line"),
    [(PLAIN.encode("latin-1"), 7), (PLAIN.encode("utf-16"), 1), (PLAIN.encode("utf-16-le"), 7)],
)
def test_a_file_that_python_cannot_decode_names_the_remedy(dslc, tmp_path, data, line):
    (tmp_path / "k.py").write_bytes(data)
    message = dslc("k.py", "-t", "ir", status=1)
    assert f"k.py:{line} cannot be read as text" in message and "save it as UTF-8" in message


def test_a_kernel_whose_file_cannot_be_decoded_names_the_remedy(tmp_path):
    """Python's `import` overlooks such a byte in a comment."""
    (path := tmp_path / "k.py").write_bytes(b"def k(): return 1\n\n# caf\xe9")
    exec(compile("def k(): return 1", path, "exec"), names := {})
    with pytest.raises(CompileError, match="save it as UTF-8"):
        kernel(names["k"])()


@pytest.mark.parametrize(
    ("code", "shown", "carets"),
    [
        ("n\t+\t{n,\t1}", "return n    +   {n, 1}", "                ^^^^^^"),
        ("数 + {数}", "return 数 + {数}", "            ^^^^"),
        ("e\u0301 + {e\u0301}", "return e\u0301 + {e\u0301}", "           ^^^"),
        ("n +\f{n}", "return n + {n}", "           ^^^"),
    ],
)
def test_carets_stand_under_the_place_in_a_terminal(tmp_path, code, shown, carets):
    path = write(tmp_path / "k.py", f"def k(n, 数, é):\n\treturn {code}\n")
    with pytest.raises(CompileError) as caught:
        kernel(runpy.run_path(str(path))["k"])(1, 2, 3)
    assert str(caught.value).splitlines()[2:4] == [f"    {shown}", f"    {carets}"]


def test_names_are_normalized_as_python_does(dslc, tmp_path):
    micro, ligature, decomposed = "\N{MICRO SIGN}", "\N{LATIN SMALL LIGATURE FI}", "e\u0301"
    source = f"""
        from dslc import kernel
        @kernel
        def {ligature}lter({micro}, é):
            {decomposed}["größe"] += \N{GREEK SMALL LETTER MU}
        other = kernel(lambda: 0)
    """
    write(tmp_path / "k.py", source)
    np.save("r.npy", np.array([(1,), (2,)], [("größe", "i8")]))
    shown = dslc("run", f"k.py:{ligature}lter", f"{micro}=10", f"{decomposed}=r.npy")
    assert shown.startswith("é: ") and shown.endswith("[(11,) (12,)]\n")


def test_a_name_that_the_terminal_lacks_is_escaped(project):
    write(project.folder / "k.py", "def k(数):\n    数[0] = 7\n")
    project.environment["PYTHONIOENCODING"] = "cp1252"
    assert project.run("-m", "dslc", "run", "k.py:k", "数=i8[1]", "-d", "python") == "\\u6570: i8[1] = [7]"


@pytest.mark.parametrize("dtype", [">f4", "<f4", [("a", ">f4", 2)]], ids=str)
@pytest.mark.parametrize("order", "CF")
def test_an_array_loads_in_any_order_of_axes_and_bytes(dslc, tmp_path, dtype, order):
    write(tmp_path / "k.py", "def plain(x): return x[0, 1]\ndef record(x): return x['a'][0, 1, 1]")
    np.save("x.npy", np.arange(6).reshape(2, 3).astype(dtype, order=order))
    assert (
        dslc("run", "k.py:plain" if isinstance(dtype, str) else "k.py:record", "x=x.npy") == "result = 1.0\n"
    )


@pytest.mark.parametrize("place", ["top/sub/k.py", "top/sub/__init__.py:k", "link.py"])
def test_a_file_in_a_package_imports_as_python_would(dslc, tmp_path, place):
    write(tmp_path / "top/__init__.py", "from .sub.k import k")
    write(tmp_path / "top/sub/__init__.py", "from .k import k")
    write(tmp_path / "top/sub/colorsys.py", "raise SystemExit")
    for name, number in {
        "top/above": 1,
        "top/sub/beside": 20,
        "top/sub/script": 300,
        "outside": 4000,
    }.items():
        write(tmp_path / f"{name}.py", f"N = {number}")
    source = """
        import colorsys, outside, script
        from dslc import kernel
        from .. import above
        from .beside import N
        k = kernel(lambda: above.N + N + script.N + outside.N)
    """
    (tmp_path / "link.py").symlink_to(write(tmp_path / "top/sub/k.py", source))
    assert dslc("run", place, "-d", "python") == "result = 4321\n"


def test_a_fault_in_a_package_shows_only_the_users_frames(dslc, tmp_path):
    write(tmp_path / "top/__init__.py", "")
    write(tmp_path / "top/k.py", "from .absent import N")
    assert dslc("top/k.py", "-t", "ir", status=1).splitlines() == [
        f'  File "{tmp_path}/top/k.py", line 1, in <module>',
        "    from .absent import N",
        "ModuleNotFoundError: No module named 'top.absent'",
    ]


CLASSES = """
    from dslc import Const, kernel

    class Scale:
        factor = 2

        def __init__(self, factor):
            self.factor = factor

        @kernel
        def apply(self: Const["Scale"], x):
            return self.factor * x

        @classmethod
        @kernel
        def usual(cls: Const[type], x):
            return cls.factor * x

        class Inner:
            @staticmethod
            @kernel
            def negate(x):
                return -x

    def make(n):
        @kernel
        def shifted(x):
            return x + n
        return shifted

    triple, shift = Scale(3), make(100)
"""


def test_the_command_line_finds_kernels_in_classes_and_closures(dslc, tmp_path):
    write(tmp_path / "k.py", CLASSES)
    for name, result in {
        "triple.apply": 15,
        "Scale.usual": 10,
        "Scale.Inner.negate": -5,
        "shift": 105,
    }.items():
        assert dslc("run", f"k.py:{name}", "x=5") == f"result = {result}\n"
        assert "exact" in dslc("check", f"k.py:{name}", "x=5", "-d", "cpu")
    assert "Scale.apply, Scale.usual, Scale.Inner.negate, shift" in dslc("run", "k.py:Scale.no", status=2)
    assert "as in k.py:INSTANCE.apply" in dslc("run", "k.py:Scale.apply", "x=5", status=2)


__hidden, _Outer__hidden, _Inner__hidden = 1, 20, 300


class _Outer:
    def __init__(self):
        self.__own = 4000
        vars(self)["__own"] = 5

    def __helper(self, __step=50_000, *, __more=600_000):
        def __nested(__x):
            return __x + __more

        return __nested(__step)

    @kernel
    def method(self: Const[object], __x: np.int32):
        __local = __x + __hidden + self.__own
        _Outer__local += self.__helper(_Outer__more=700_000)  # noqa: F821
        return __local

    class Inner:
        plain = staticmethod(kernel(lambda __x: __x + __hidden))

    class __:
        plain = staticmethod(kernel(lambda __x: __x + __hidden))


def test_private_names_are_mangled_as_python_does():
    found = [_Outer().method(3), _Outer.Inner.plain(3), _Outer.__.plain(3)]
    assert repr(found) == repr([np.int32(754_023), 303, 4])
    assert _Outer.method.__wrapped__(_Outer(), 3) == 754_023


outer = _Outer()


def test_the_oracle_mangles_private_names_too(dslc):
    assert "exact" in dslc("check", f"{__file__}:outer.method", "_Outer__x=3", "-d", "cpu")
