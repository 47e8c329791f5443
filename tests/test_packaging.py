"""The wheel holds every file of the package, under the one name `dslc`, and runs where it is installed."""

import os
import shutil
import subprocess
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest
from build import ProjectBuilder

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def test_the_wheel_holds_every_source_and_data_file(tmp_path):
    project, expected = tmp_path / "project", set()
    for package, folder in PROJECT["tool"]["setuptools"]["package-dir"].items():
        copy = shutil.copytree(
            ROOT / folder, project / folder, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
        files = [path.relative_to(copy) for path in copy.rglob("*") if path.is_file()]
        expected |= {Path(*package.split("."), file).as_posix() for file in files}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, project)

    with zipfile.ZipFile(ProjectBuilder(project).build("wheel", tmp_path / "dist")) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == expected
    assert {"dslc/py.typed", "dslc/ir/grammar.lark", "dslc/ir/cpu_abi.h"} <= packed


@pytest.mark.installs
@pytest.mark.parametrize("extra", ["", "[cc]"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readmes_first_example_in_a_new_environment(source, extra, tmp_path):
    """Of the last commit. With the extra, no other compiler is on the path."""
    url = "git+" + ROOT.as_uri().replace("://", "://localhost")  # older pips want a host
    if source == "wheel":
        subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
        url = Path(ProjectBuilder(tmp_path / "clone").build("wheel", tmp_path / "dist")).as_uri()
    venv.create(tmp_path / "env", with_pip=True)
    programs = tmp_path / "env" / "bin"
    environment = {name: value for name, value in os.environ.items() if name not in ("CXX", "PYTHONPATH")}
    subprocess.run(
        [programs / "pip", "install", "--quiet", f"dslc{extra} @ {url}"], env=environment, check=True
    )

    example = (ROOT / "README.md").read_text(encoding="utf-8").split("```python")[1].split("```")[0]
    (tmp_path / "first.py").write_text(example)
    environment |= {"DSLC_CACHE_DIR": str(tmp_path / "cache")} | ({"PATH": str(programs)} if extra else {})
    for command, expected in [(["python", "first.py"], "__global__"), (["dslc", "devices"], "cuda-sim")]:
        program, *arguments = command
        done = subprocess.run(
            [programs / program, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert (done.returncode, expected in done.stdout) == (0, True), done.stderr
