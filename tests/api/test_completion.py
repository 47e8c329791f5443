"""Completion offers the right words, and runs none of the user's code."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from dslc.cli import main

KERNELS = """
    import dslc
    from dslc import kernel as jit

    open("ran", "w")

    @dslc.kernel(exact=True)
    def scale(alpha, x, *, out): ...

    def helper(): ...

    class Filters:
        @staticmethod
        @jit
        def blur(image): ...

    shift = jit(helper)

    if __name__ == "__main__":
        @jit
        def unreachable(): ...
"""


@pytest.fixture(autouse=True)
def folder(project, monkeypatch):
    (project.folder / "my work").mkdir()
    project.write("some.py", KERNELS)
    project.write("my work/it's.py", "@kernel\ndef only(größe): ...")
    for name in ("broken.py", "data.npy", "dot.ir", ".hidden.py"):
        project.write(name, "def (")
    monkeypatch.chdir(project.folder)
    yield
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "bench cache check compile devices opt report run broken.py my_work/ some.py"),
        ("b", "bench broken.py"),
        ("--", "--version --help --grid --block --target --arch --output"),
        ("so", "some.py:scale some.py:Filters.blur some.py:shift"),
        ("run some.py:s", "some.py:scale some.py:shift"),
        ("run broken.py:", ""),
        ("run absent/", ""),
        ("some.py:scale -t ", "cpu cuda hip metal tt ir"),
        ("-t c", "cpu cuda"),
        ("report some.py --target=", "--target=cpu --target=cuda --target=hip --target=metal --target=tt"),
        ("some.py -t tt --arch ", "wormhole blackhole"),
        ("some.py --arch h10", "h100 h100pcie"),
        ("some.py -t hip --arch sm", ""),
        ("run some.py -d cu", "cuda cuda-sim"),
        ("check some.py -d tt-sim:", "tt-sim:wormhole tt-sim:blackhole"),
        ("check some.py -d py", ""),
        ("some.py -O f", "float= fast_math fidelity="),
        ("some.py -O exact=", "exact=true exact=false"),
        ("some.py -O disable=fuse,pa", "disable=fuse,pad disable=fuse,parallelize"),
        ("bench some.py --without f", "fuse"),
        ("run some.py:scale x=1 -d cpu ", "alpha= out="),
        ("run some.py:Filters.blur ", "image="),
        ('run "my work/it\'s.py" ', "größe="),
        ("some.py:scale x=d", "x=data.npy"),
        ("some.py:scale -o d", "data.npy dot.ir"),
        ("opt d", "dot.ir"),
        ("opt dot.ir --passes dce,simp", "dce,simplify"),
        ("cache ", "info clear"),
    ],
)
def test_the_words_on_offer(line, words):
    environment = {"_DSLC_COMPLETE": "fish_complete", "DSLC_LINE": f"dslc {line}"}
    result = CliRunner().invoke(main, prog_name="dslc", env=environment, catch_exceptions=False)
    offered = [reply.partition("\t")[0].replace(" ", "_") for reply in result.output.splitlines()]
    assert " ".join(offered) == words


def test_bash_completes_across_colons_signs_and_spaces():
    """Typed at an interactive bash, since only that splits words as a user's does."""
    lines = {
        "dslc some.py:F\t--target=cu\ti\td\t": "dslc some.py:Filters.blur --target=cuda image=data.npy ",
        "dslc run my\t\t": r"dslc run my\ work/it\'s.py ",
        'dslc run "my work/i\t': 'dslc run "my work/it\'s.py"',
    }
    show_line = r"""bind -x '"\C-t": printf "%s|\n" "$READLINE_LINE"; READLINE_LINE='"""
    keys = f'eval "$(_DSLC_COMPLETE=bash_source dslc)"\n{show_line}\n' + "".join(
        f"{each}\x14" for each in lines
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "--norc", "-i"],
        input=keys,
        env=os.environ | {"PATH": path, "INPUTRC": os.devnull, "HISTFILE": os.devnull, "TERM": "dumb"},
        capture_output=True,
        text=True,
        timeout=120,
        start_new_session=True,
    )
    assert done.stdout.split("|\n")[:-1] == list(lines.values()), done.stderr
