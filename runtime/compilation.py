"""One run of a compiler, which can be cancelled, and which tells the machine's faults from the source's."""

from __future__ import annotations

import errno
import os
import re
import shlex
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dslc.ir.errors import DeviceError
from dslc.runtime.host import read_text

_PRIVATE_FOLDERS = ("TMPDIR", "ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR")
_PROBE_BYTES = 4 << 20  # more than a compiler writes for any kernel

# In the words of g++, clang and zig, and of their assemblers and linkers.
_NO_ROOM = re.compile(
    "No space left on device|Disk quota exceeded|File too large|File size limit exceeded"
    "|NoSpaceLeft|DiskQuota|FileTooBig"
)
_NO_MEMORY = re.compile(
    "memory exhausted|out of memory|Cannot allocate memory|failed to map segment|OutOfMemory|bad_alloc"
)
_KILLED = re.compile(
    r"(Killed|Terminated|Interrupt|Hangup|CPU time limit exceeded) signal terminated"
    r"|unable to execute command: (Killed|Terminated)|terminated with signal (9|15)"
)
_NOT_STARTED = re.compile("cannot execute|cannot find '?ld|error while loading shared|fork: ")
_AT_A_LINE = re.compile(r":\d+:\d+: error: ")
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGXCPU)


def write_source(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise _no_room(path.parent, str(error.strerror)) from None


class Compilation:
    """Starts `command`, which may write in the scratch folder `folder`. `finish` or `cancel` must follow."""

    def __init__(self, command: Sequence[str], folder: Path, *, cwd: Path | None = None) -> None:
        self._program, self._folder = shlex.quote(command[0]), folder
        environment = os.environ | dict.fromkeys(_PRIVATE_FOLDERS, str(folder)) | {"LC_ALL": "C"}
        try:
            # Not pipes, whose ends a process forked meanwhile could hold open.
            with (folder / "output").open("wb") as output, (folder / "log").open("wb") as log:
                # In a group of its own, it is spared a Ctrl-C that Python does not act on.
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=log,
                    cwd=cwd,
                    env=environment,
                    process_group=0,
                )
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _no_room(folder, str(error.strerror)) from None
            raise DeviceError(f"cannot run the C++ compiler {self._program}: {error}") from None

    def finish(self, product: Path | None = None) -> str | None:
        """The compiler's complaint, if it refused the source. A fault of the machine is an error."""
        try:
            status = self._process.wait()
        except BaseException:
            self.cancel()
            raise
        if status == 0 and (product is None or product.exists()):
            return None
        self._end_group()  # a driver that was killed leaves its children running
        log = "\n".join((read_text(self._folder / "log") or self.output()).splitlines()[:20])
        if error := self._machines_fault(status, log):
            raise error
        return log or f"exit status {status}"

    def output(self) -> str:
        return read_text(self._folder / "output")

    def cancel(self) -> None:
        if self._process.returncode is None:
            self._end_group()
            self._process.wait()

    def _end_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _machines_fault(self, status: int, log: str) -> DeviceError | None:
        compiler = f"the C++ compiler {self._program}"
        # An excerpt of the source may hold any words.
        said = "\n".join(line for line in log.splitlines() if not line.startswith(" "))
        if found := _NO_ROOM.search(said):
            return _no_room(self._folder, found[0])
        if _NO_MEMORY.search(said):
            return DeviceError(f"{compiler} ran out of memory\n{log}")
        # A shell that wraps the compiler reports a signal as 128 more than its number.
        number = -status if status < 0 else status - 128
        if number in _FROM_OUTSIDE or _KILLED.search(said):
            name = f" by {signal.Signals(number).name}" if number in _FROM_OUTSIDE else ""
            advice = "If nobody stopped it, the machine may be short of memory"
            return DeviceError(f"{compiler} was killed{name}. {advice}\n{log}".strip())
        if _NOT_STARTED.search(said) or status in (126, 127):
            return DeviceError(f"{compiler} could not start one of its programs\n{log}".strip())
        if not _AT_A_LINE.search(said):  # a full disk has no room for the complaint either
            try:
                (self._folder / "probe").write_bytes(os.urandom(_PROBE_BYTES))
            except OSError as error:
                return _no_room(self._folder, str(error.strerror))
        if status < 0 or "signal terminated" in said:
            advice = "It may be short of memory. If not, name another in the environment variable CXX"
            return DeviceError(f"{compiler} crashed. {advice}\n{log}".strip())
        return None


def _no_room(scratch: Path, reason: str) -> DeviceError:
    return DeviceError(
        f"cannot write compiled code in {scratch.parent} ({reason}). "
        "Make room there, or set DSLC_CACHE_DIR to another folder"
    )
