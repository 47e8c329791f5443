"""A compile that the machine cuts short must name the true cause, leave nothing, and work the next time."""

import errno
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from dslc import DeviceError, kernel, parallel
from dslc.runtime import host
from dslc.runtime.toolchain import Build, SharedObject, find_compiler

SOURCE = 'extern "C" int answer() { return 42; }'
NO_ROOM = r"cannot write compiled code in .*cache \({}\)"

# Each is a line of shell that runs in the compiler's place.
MISHAPS = {
    "killed": ("kill -KILL $$", "was killed by SIGKILL"),
    "killed under a wrapper": ("sh -c 'kill -TERM $$'; exit $?", "was killed by SIGTERM"),
    "its child killed": ("""exec g++ -wrapper 'sh,-c,kill -KILL $$' "$@" """, "was killed"),
    "crashed": ("ulimit -c 0; kill -SEGV $$", "crashed"),
    "out of memory": (
        'ulimit -v 100000; exec g++ -include /dev/zero "$@"',
        "ran out of memory",
    ),
    "no assembler": ('PATH=/nowhere exec "$gxx" "$@"', "could not start one of its programs"),
    "a full disk": (
        "echo 'int n;' | g++ -xc++ - -S -o - >/dev/full",
        NO_ROOM.format("No space left on device"),
    ),
    "a limit on files": (
        'ulimit -c 0; ulimit -f 2; exec g++ "$@"',
        NO_ROOM.format("File size limit exceeded"),
    ),
}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DSLC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def mishap(tmp_path, monkeypatch):
    """The compiler runs this file's shell commands first, so long as it exists."""
    script, commands = tmp_path / "compiler", tmp_path / "mishap"
    script.write_text(
        f"#!/bin/sh\ngxx={shutil.which('g++')}\n"
        f'if [ -e {commands} ] && [ "$1" != --version ]; then . {commands}; exit; fi\n'
        f'exec {shlex.join(find_compiler().command)} "$@"\n'
    )
    script.chmod(0o700)
    monkeypatch.setenv("CXX", str(script))
    return commands


def scratch_in(cache):
    return list(cache.glob("dslc-scratch-*"))


def assert_builds(cache):
    assert not scratch_in(cache)
    assert Build(SOURCE, []).finish().address("answer")


@pytest.mark.parametrize(("commands", "cause"), MISHAPS.values(), ids=MISHAPS)
def test_a_compiler_that_fails_is_not_our_bug(cache, mishap, commands, cause):
    mishap.write_text(commands)
    with pytest.raises(DeviceError, match=cause) as caught:
        Build(SOURCE, []).finish()
    assert "bug in dslc" not in str(caught.value)
    mishap.unlink()
    assert_builds(cache)


def test_words_in_the_source_are_not_taken_for_the_machines(cache):
    with pytest.raises(DeviceError, match="bug in dslc"):
        Build("int f() { return oops; }  // out of memory: No space left on device", []).finish()


def test_a_disk_too_full_for_the_compilers_complaint(cache, mishap, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    mishap.write_text("exit 1")
    with pytest.raises(DeviceError, match="exit status 1"):
        Build(SOURCE, []).finish()
    monkeypatch.setattr(Path, "write_bytes", refuse)
    with pytest.raises(DeviceError, match=NO_ROOM.format(os.strerror(errno.EDQUOT))):
        Build(SOURCE, []).finish()


def increment():
    @kernel
    def increment(x):
        for i in parallel(len(x)):
            x[i] += 1

    return increment


@pytest.mark.parametrize("device", ["cpu", "cuda-sim"])
def test_a_call_outlives_its_compiler(cache, mishap, device):
    x, call = np.zeros(3), increment().on(device)
    mishap.write_text("kill -KILL $$")
    with pytest.raises(DeviceError, match="was killed by SIGKILL"):
        call(x)
    mishap.unlink()
    compiler = Path(os.environ["CXX"])
    away = compiler.rename(compiler.with_name("away"))
    with pytest.raises(DeviceError, match=r"cannot run the C\+\+ compiler .*No such file"):
        call(x)
    away.rename(compiler)
    call(x)
    assert x.tolist() == [1, 1, 1]
    assert not scratch_in(cache)


def test_ctrl_c_as_the_compiler_starts_or_an_entry_is_written(cache, monkeypatch):
    def interrupt(*_, **__):
        signal.default_int_handler(signal.SIGINT, None)

    for owner, name in [(Path, "write_text"), (subprocess, "Popen"), (os, "replace")]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, interrupt)
            with pytest.raises(KeyboardInterrupt):
                Build(SOURCE, []).finish()
        assert not scratch_in(cache)
    assert_builds(cache)


@pytest.mark.parametrize(("mode", "advice"), [(0o700, "out of memory"), (0o600, "allows execution")])
def test_code_that_cannot_be_mapped(cache, monkeypatch, mode, advice):
    def refuse(_, path, is_global):
        path.chmod(mode)  # as a folder that forbids execution shows it
        raise OSError(f"{path}: failed to map segment from shared object")

    monkeypatch.setattr(SharedObject, "__init__", refuse)
    with pytest.raises(DeviceError, match=advice):
        Build(SOURCE, []).finish()


def test_processors_that_share_a_cache_keep_their_own_code(cache, monkeypatch):
    own, built = host._cpuinfo(), []
    features = "flags" if "flags" in own else "Features"
    others = [own | {"model": "another"}, own | {features: own[features] + " another"}]
    start = Build._start
    monkeypatch.setattr(Build, "_start", lambda self: built.append(self._key) or start(self))
    increment()(np.zeros(3))  # with the native library, if this is the first call
    built.clear()
    for processor in [*others, own, *others]:
        monkeypatch.setattr(host, "_cpuinfo", lambda processor=processor: processor)
        increment()(x := np.zeros(3))
        assert x.tolist() == [1, 1, 1]
    assert len(built) == len(set(built)) == len(others)
