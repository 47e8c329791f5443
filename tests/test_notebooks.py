"""The tutorial, and what people do in cells, on a real IPython kernel."""

import re
import sys
from textwrap import dedent

import nbformat
import pytest
from example_kernels import ROOT
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpec
from nbclient import NotebookClient

TUTORIAL = ROOT / "examples" / "tutorial.ipynb"
INLINE_HELP = "--InteractiveShell.display_page=True"


class ThisPython(AsyncKernelManager):
    """Whichever kernels the machine has registered."""

    kernel_spec = KernelSpec(
        argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", INLINE_HELP]
    )


class Session:
    def __init__(self, client):
        self._client, self._cells = client, client.nb.cells

    def run(self, source):
        """Gives all that the cell shows."""
        self._cells.append(cell := nbformat.v4.new_code_cell(dedent(source).lstrip("\n")))
        self.number = self._client.execute_cell(cell, len(self._cells) - 1).execution_count
        self.outputs = cell.outputs
        return "".join(map(text_of, cell.outputs))


def text_of(output):
    match output.output_type:
        case "stream":
            return output.text
        case "error":
            return f"{output.ename}: {output.evalue}"
    return output.data["text/plain"]


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jupyter")
    manager = ThisPython(transport="ipc", ip=str(folder / "socket"))
    client = NotebookClient(nbformat.v4.new_notebook(), km=manager, timeout=200, allow_errors=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder))
        with client.setup_kernel(cwd=folder, cleanup_kc=True):
            (session := Session(client)).run("import numpy as np\nfrom dslc import kernel")
            yield session


def test_the_tutorial_is_stored_without_outputs():
    nbformat.validate(notebook := nbformat.read(TUTORIAL, as_version=4))
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_the_tutorial_runs_and_shows_what_it_says(session):
    shown = ""
    for cell in nbformat.read(TUTORIAL, as_version=4).cells:
        if cell.cell_type == "code":
            shown += session.run(cell.source) + "\n"
            assert not [each for each in session.outputs if each.get("name") == "stderr" or "ename" in each]
    before, after = re.findall(r"array\(\[(.*)\]", shown)
    assert [float(n) for n in before.split(",")] == [0, 12.5, 87.5, 100]
    assert [float(n) for n in after.split(",")] == [0, 0, 100, 100]  # a helper was defined anew
    assert re.search(r"out of bounds for axis 0 of out.*\n  Cell In\[\d+\], line 9\n    out\[y, x\] =", shown)
    assert "per loop" in shown and "__global__" in shown
    assert re.search(r"# In\[\d+\].*def spread", session.outputs[0].data["text/html"], re.DOTALL)


@pytest.mark.parametrize("magic", ["", "%%time\n"])
def test_running_a_changed_cell_recompiles(session, magic):
    def define(text):
        session.run(magic + text)

    define("def helper(n):\n    return n + 1")
    define("@kernel\ndef k(n):\n    return helper(n) * 2")
    assert session.run("k(10)") == "22"
    define("def helper(n):\n    return n + 2")
    assert session.run("old = k\nk(10)") == "24"
    define("@kernel\ndef k(n):\n    return helper(n) * 3")
    assert session.run("k(10), old(10)") == "(36, 24)"


@pytest.mark.parametrize(
    "start",
    [
        "%%time\n",
        "%%capture\n%%time\n\nimport math",
        "%timeit -n1 -r1 -q pass\n!true",
        "import asyncio\nawait asyncio.sleep(0)",
    ],
    ids=["time", "two magics", "line magics", "await"],
)
def test_an_error_shows_its_cell_and_line(session, start):
    session.run(f"{start}\n@kernel\ndef k(n):\n    inner = lambda: {{n}}\n    return inner()")
    cell, line = f"Cell In[{session.number}]", start.count("\n") + 4
    assert session.run("k(1)").splitlines()[1:5] == [
        f"  {cell}, line {line}",
        "    inner = lambda: {n}",
        "                    ^^^",
        f"  called from {cell}, line {line + 1}",
    ]


def test_a_kernel_runs_and_fails_within_the_timed_cell_that_defines_it(session):
    shown = session.run("%%time\n@kernel\ndef k(n):\n    return 6 // n\nprint(k(2))\nk(0)")
    assert shown.startswith("3\n") and "ZeroDivisionError" in shown
    assert f"Cell In[{session.number}], line 4\n    return 6 // n" in shown


@pytest.mark.parametrize("magic", ["%time", "%timeit -n1 -r1"])
def test_a_kernel_made_on_a_magics_line_names_the_remedy(session, magic):
    assert "define it outside the magic" in session.run(f"{magic} kernel(lambda n: n)(1)")


def test_help_shows_the_functions_own_signature_and_source(session):
    session.run("@kernel\ndef k(n: int, /, *, by=2) -> int:\n    'Scales it.'\n    return n * by")
    session.run("other = k.on('python').options(exact=True)")
    for asked, text in [("k?", "Scales it."), ("other??", "return n * by"), ("help(other)", "Scales it.")]:
        shown = re.sub(r"\x1b\[[\d;]*m", "", session.run(asked))
        assert "(n: int, /, *, by=2) -> int" in shown and text in shown
