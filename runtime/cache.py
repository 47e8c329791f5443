"""The disk cache: checksummed files in one private folder, which many processes may share.

A file appears by an atomic rename, so there are no locks. A file that is missing, damaged or cannot be
written is only a miss. A library is named after its checksum, and is loaded only if it still has it.
"""

from __future__ import annotations

import atexit
import hashlib
import json
import os
import re
import shutil
import stat
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from dslc.ir.errors import DeviceError

DEFAULT_MEGABYTES = 512

# The folder may be one that the user keeps other things in, so we remove only names like ours.
_ENTRY = re.compile(r"[0-9a-f]{40}\.(json|so|cpp)")
_SCRATCH_PREFIX = "dslc-scratch-"
_ABANDONED_SECONDS = 3600
_TRIMS_PER_FILL = 32


def key_of(*parts: object) -> str:
    """A name for things whose `repr` says all about them."""
    return _checksum(ascii(parts).encode())


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:40]


class Cache:
    def __init__(self, folder: Path, limit: int) -> None:
        self.folder, self.limit = folder, limit

    def read(self, key: str) -> Any:
        """The JSON value written under `key`, or None."""
        checksum, _, text = self._read(f"{key}.json").partition(b"\n")
        return json.loads(text) if checksum == _checksum(key.encode() + text).encode() else None

    def write(self, key: str, value: Any) -> None:
        text = json.dumps(value, separators=(",", ":")).encode()
        self._publish(f"{key}.json", _checksum(key.encode() + text).encode() + b"\n" + text)

    def read_library(self, key: str) -> Path | None:
        checksum = self.read(key)
        if checksum is None or _checksum(self._read(f"{checksum}.so")) != checksum:
            return None
        return self.folder / f"{checksum}.so"

    def write_library(self, key: str, code: bytes) -> None:
        checksum = _checksum(code)
        self._publish(f"{checksum}.so", code)
        self.write(key, checksum)

    def keep_source(self, key: str, source: str) -> Path:
        """Saves a file for the user to look at."""
        self._publish(f"{key}.cpp", source.encode())
        return self.folder / f"{key}.cpp"

    def scratch_folder(self) -> Path:
        """A new folder for the caller to remove: here if possible, since /tmp may forbid execution."""
        try:
            return Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=self.folder))
        except OSError as error:
            return _new_temporary_folder(self.folder, f"cannot be written ({error.strerror})")

    def entries(self) -> list[tuple[Path, os.stat_result]]:
        """Our files, the least recently used first."""
        found = []
        for path in self.folder.glob("*"):
            if _ENTRY.fullmatch(path.name):
                with suppress(OSError):
                    found.append((path, path.stat()))
        return sorted(found, key=lambda entry: entry[1].st_mtime_ns)

    def clear(self) -> None:
        for path, _ in self.entries():
            _remove(path)
        self.trim()

    def trim(self) -> None:
        """Removes the least recently used files until the rest fit, and what killed processes left."""
        entries = self.entries()
        size = sum(status.st_size for _, status in entries)
        for path, status in entries:
            if size <= self.limit:
                break
            _remove(path)
            size -= status.st_size
        for path in self.folder.glob(f"{_SCRATCH_PREFIX}*"):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    _remove(path)

    def _read(self, name: str) -> bytes:
        try:
            data = (self.folder / name).read_bytes()
        except OSError:
            return b""
        with suppress(OSError):
            os.utime(self.folder / name)  # marks it as used
        return data

    def _publish(self, name: str, data: bytes) -> None:
        with suppress(OSError):
            handle, scratch = tempfile.mkstemp(prefix=_SCRATCH_PREFIX, dir=self.folder)
            try:
                with open(handle, "wb") as file:
                    file.write(data)
                os.replace(scratch, self.folder / name)
            except BaseException:
                _remove(Path(scratch))
                raise
        # Listing the folder is slow, so a write does it with a chance in proportion to its size.
        if int.from_bytes(os.urandom(8)) % max(self.limit // _TRIMS_PER_FILL, 1) < len(data):
            self.trim()


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def open_cache() -> Cache:
    megabytes = os.environ.get("DSLC_CACHE_MB", "").strip() or str(DEFAULT_MEGABYTES)
    if not megabytes.isdecimal() or int(megabytes) == 0:
        raise DeviceError(f"DSLC_CACHE_MB must be a positive integer, not {megabytes!r}")
    folder = preferred_folder()
    problem = _make_private(folder)
    return Cache(_fallback(folder, problem) if problem else folder, int(megabytes) << 20)


def preferred_folder() -> Path:
    if chosen := os.environ.get("DSLC_CACHE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    import platformdirs

    return platformdirs.user_cache_path("dslc")


def _make_private(folder: Path) -> str | None:
    """Creates the folder if need be. Says what is wrong with it, if we cannot keep code there."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError as error:
        return f"cannot be created ({error.strerror})"
    if status.st_uid != os.geteuid():
        return "belongs to another user"
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return "can be written by other users"
    return None if os.access(folder, os.R_OK | os.W_OK | os.X_OK) else "cannot be written"


@lru_cache(maxsize=16)
def _warn(folder: Path, problem: str) -> None:
    print(f"dslc: the cache folder {folder} {problem}, so compiled code will not be kept", file=sys.stderr)


def _fallback(folder: Path, problem: str) -> Path:
    _warn(folder, problem)
    return _temporary_cache(os.getpid(), folder, problem)


@cache
def _temporary_cache(process: int, preferred: Path, problem: str) -> Path:
    """One for each process, since a forked child may outlive its parent's."""
    folder = _new_temporary_folder(preferred, problem)

    @atexit.register
    def remove() -> None:
        if os.getpid() == process:
            _remove(folder)

    return folder


def _new_temporary_folder(preferred: Path, problem: str) -> Path:
    try:
        return Path(tempfile.mkdtemp(prefix="dslc-"))
    except OSError as error:
        raise DeviceError(
            f"the cache folder {preferred} {problem}, and no temporary folder can be made "
            f"({error.strerror}). Set DSLC_CACHE_DIR to a folder that can be written"
        ) from None
