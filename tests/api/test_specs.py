"""Whatever is typed as a SPEC or an option gives a value, or an error of our own."""

import io

import click
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dslc import kernel
from dslc.cli import _specs, main
from dslc.ir.types import DTYPES

pytestmark = pytest.mark.filterwarnings("error")

TYPES = st.sampled_from([*DTYPES, "f33", ""])
PIECES = [
    *"[](),:=-+._'\"\\ \0{}ej0179²٣",
    "inf",
    "nan",
    "None",
    "True",
    "1e999",
    "0x",
    "if",
    ".npy",
    "9" * 30,
]
JUMBLE = st.lists(TYPES | st.sampled_from(PIECES), max_size=6).map("".join)
NUMBERS = (st.integers() | st.floats() | st.booleans()).map(repr)
# Small or hopeless, since what lies between would be made.
EXTENTS = st.sampled_from(["0", "1", "2", ":", "", "-1", "1.5", " 2 ", "9" * 15, str(2**63), "9" * 5000])
SPECS = st.one_of(
    JUMBLE,
    NUMBERS,
    st.builds("{}({})".format, TYPES, NUMBERS | JUMBLE),
    st.builds("{}[{}]".format, TYPES, st.lists(EXTENTS, max_size=18).map(",".join)),
)
OPTIONS = st.builds(
    "-O{}={}".format,
    st.sampled_from(["float", "exact", "disable", "block", "tile", "stages", "cores", "threads", ""]),
    JUMBLE | st.lists(EXTENTS, max_size=4).map(",".join),
)


@kernel
def same(x):
    return x


def value_of(text, use=_specs.Use.RUN):
    return _specs.arguments(same, (), [f"x={text}"], use)["x"]


@settings(max_examples=200)
@given(SPECS, st.sampled_from(_specs.Use))
@example("-" * 5000 + "1", _specs.Use.RUN)
@example("1+" * 5000 + "1", _specs.Use.RUN)
@example("9" * 400 + "+1j", _specs.Use.RUN)
@example("{[]}", _specs.Use.RUN)
@example("'\\d'", _specs.Use.RUN)
def test_any_spec_gives_a_value_or_a_short_refusal(text, use):
    try:
        value_of(text, use)
    except click.ClickException as error:
        assert len(error.message) < 250


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("specs") / "fuzzed.py").write_text("def k(x=1):\n    return x * 2\n")
    return path


@settings(max_examples=60)
@given(SPECS.map("x={}".format) | OPTIONS | JUMBLE.map("--block={}".format))
def test_any_argument_gives_one_of_our_exit_statuses(file, word):
    result = CliRunner().invoke(main, [f"{file}:k", "-t", "cuda", word], catch_exceptions=False)
    assert result.exit_code in (0, 1, 2) and "Traceback" not in result.stderr
    assert bool(result.stdout) == (result.exit_code == 0) != bool(result.stderr)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1_000", 1000),
        ("-inf", -np.inf),
        ("f32(1)", np.float32(1)),
        ("f16(nan)", np.float16("nan")),
        ("i8(-128)", np.int8(-128)),
        (f"u64({2**64 - 1})", np.uint64(2**64 - 1)),
        ("i32(1e3)", np.int32(1000)),
        ("bool(1)", np.True_),
        ("'x.npy'", "x.npy"),
    ],
)
def test_a_scalar_has_its_value_and_type(text, value):
    assert repr(value_of(text)) == repr(value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "cannot hold") for text in "i8(128) u8(-1) i8(1.5) bool(2) f32(1e39) f8e4m3fn(999)".split()),  # noqa: SIM905
        *((text, "takes a number") for text in ("f32(None)", "f32('3')", "f32((1,2))")),
        ("010", "a SPEC is"),
        ("1" * 5000, "a SPEC is"),
        ("f32[100000,100000,100000]", r"would take 3.73e\+06 GiB, and this machine has"),
        (f"f32[0,{2**64}]", "at most 18 digits"),
        (f"f32[{':,' * 40}:]", "at most 16 axes"),
    ],
    ids=lambda text: text[:20],
)
def test_what_would_be_misread_or_never_fit_is_refused(text, cause):
    with pytest.raises(click.UsageError, match=cause):
        value_of(text)


def test_arrays_that_fit_only_one_at_a_time_are_refused(monkeypatch):
    monkeypatch.setattr(_specs.os, "sysconf", lambda name: 64)  # pages, and bytes in each
    pair = kernel(lambda x, y: None)
    assert len(_specs.arguments(pair, (), ["x=u8[2048]", "y=u8[2048]"], _specs.Use.RUN)) == 2
    with pytest.raises(click.UsageError, match="x, y would take"):
        _specs.arguments(pair, (), ["x=u8[2048]", "y=u8[2049]"], _specs.Use.RUN)


@pytest.mark.parametrize("shape", [(10**15,), (5,), (-1, -1)])
def test_a_file_with_less_than_its_header_promises_is_refused(tmp_path, shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    (tmp_path / "x.npy").write_bytes(header.getvalue() + bytes(16))
    with pytest.raises(click.ClickException, match="is not an array that dslc can read"):
        value_of(tmp_path / "x.npy")
