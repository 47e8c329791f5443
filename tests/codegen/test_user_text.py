"""No name, string or path of the user's becomes code. The tests of exports and of the page have their own."""

import re
import runpy
import subprocess

import numpy as np
import pytest
from gpu.compilers import assert_source_accepted

from dslc import kernel, parallel
from dslc.codegen.gpu.reserved import is_reserved_on_gpus
from dslc.codegen.names import identifier, is_reserved_in_cpp
from dslc.codegen.syntax import comment
from dslc.ir.parser import parse_program
from dslc.ir.printer import print_program
from dslc.runtime.toolchain import find_compiler

# Each would fail to compile if it got out, or mislead a simulator, or split the source for `tt`.
FILE = (
    'asm("trap;"); extern __shared__ int s[]; kernel void k() {\n#error "\r#line 0 \u2028\udce9\u202e'
    + "long " * 9
    + "{{ %s {0} ??= \\\n"
)
FIELD = '*/ " {0} %n \0 ??/\n#error \u2028\n// ==== a.cpp ====\n/* \\'
SOURCE = f"""
from dslc import kernel, parallel

def 補助(ｘ):
    {FIELD!r}
    return ｘ + 1

@kernel
def größe_数(größe, groesse, grosse, ñ, n, at):
    {FIELD!r}
    for ι in parallel(len(größe)):
        π, pi = ñ[{FIELD!r}][ι + at], n["é"][ι]
        assert π >= 0, {FIELD!r}
        größe[ι] = 補助(π) + 10 * pi + 100 * groesse + 1000 * grosse
"""  # noqa: RUF001


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    (path := tmp_path_factory.mktemp("text") / f"{FILE}.py\\").write_text(SOURCE, encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def awkward(path):
    return runpy.run_path(str(path))["größe_数"]


def arguments(first=1, at=0):
    fields = np.array([(first,), (2,)], [(FIELD, "i4")]), np.array([(3,), (4,)], [("é", "i4")])
    return np.zeros(2, np.int32), 5, 6, *fields, at


@pytest.mark.parametrize("device", ["cpu", "cuda-sim", "hip-sim", "metal-sim", "tt-sim"])
def test_the_answer_and_the_messages_are_pythons(awkward, path, device):
    awkward.on(device)(*(call := arguments()))
    assert call[0].tolist() == [6532, 6543]
    with pytest.raises(AssertionError) as caught:
        awkward.on(device)(*arguments(first=-1))
    assert str(caught.value).startswith(f"{FIELD}\n  {path}:13\n")


def test_an_index_error_names_any_field(awkward):
    with pytest.raises(IndexError, match=re.escape(f"index 2 is out of bounds for axis 0 of ñ[{FIELD!r}],")):
        awkward(*arguments(at=1))


@pytest.mark.parametrize("target", ["cpu", "cuda", "hip", "metal", "tt"])
def test_the_source_is_plain_whatever_the_compilers_settings(awkward, target):
    source = awkward.source(target, *arguments())
    assert re.fullmatch(r"[ -~\n]*", source) and "??" not in source
    assert not [line for line in source.splitlines() if "//" in line and line.endswith("\\")]
    assert not re.search(r"trap|#error|#line|==== a", re.sub(r"//(?! ====).*", "", source))
    if arch := {"cuda": "sm_89", "hip": "gfx942"}.get(target):
        assert assert_source_accepted(target, arch, source) == {"grosse_u6570"}


def test_the_ir_reads_back(awkward):
    text = awkward.source("ir", *arguments())
    assert print_program(parse_program(text)) == text


def test_names_and_comments_stay_readable():
    names = {"größe": "grosse", "Łódź": "Lodz", "særø": "saero", "Δt": "deltat", "数": "u6570"}
    assert {name: identifier(name) for name in names} == names
    assert comment("Größe, “π”? Why??/") == "// Grosse, _pi_? Why?_/"


def test_no_name_is_a_macro_of_the_c_headers_that_nvcc_includes():
    text = "".join(f"#include <{name}.h>\n" for name in ("assert", "limits", "math", "stdio", "stdlib"))
    command = *find_compiler().command, "-dM", "-E", "-xc++", "-"
    listed = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    macros = [name for name, value in re.findall(r"(?m)^#define ([A-Za-z]\w*) (.*)", listed) if name != value]
    assert "M_PI" in macros
    assert [name for name in macros if not (is_reserved_in_cpp(name) or is_reserved_on_gpus(name))] == []


@pytest.mark.parametrize("device", ["cuda-sim", "hip-sim", "metal-sim"])
def test_a_kernel_may_be_named_as_a_function_that_the_process_has(device):
    @kernel
    def advance(x):  # glibc keeps one for old programs, and no header declares it
        for i in parallel(len(x)):
            x[i] += 1

    advance.on(device)(x := np.arange(2, dtype=np.int32))
    assert x.tolist() == [1, 2]
