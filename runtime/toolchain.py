"""Finds a C++ compiler, and turns source into loaded code by way of the cache."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import shlex
import shutil
import sys
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from dslc.ir.errors import DeviceError
from dslc.runtime import host
from dslc.runtime.cache import key_of, open_cache
from dslc.runtime.compilation import Compilation, write_source

FLAGS = (
    *("-std=c++17", "-shared", "-fPIC", "-g0", "-pipe", "-w", "-fno-math-errno", "-fno-exceptions"),
    *("-fno-rtti", "-fno-threadsafe-statics", "-fno-stack-protector"),
)
_dlclose = ctypes.CDLL(None).dlclose


@dataclass(frozen=True, slots=True)
class Compiler:
    command: tuple[str, ...]
    is_zig: bool = False

    def identity(self) -> str:
        """The size and time of each program in the command, which may be `ccache g++`."""
        programs = [os.stat(path) for path in map(shutil.which, self.command) if path]
        return repr([self.command, [(program.st_size, program.st_mtime_ns) for program in programs]])

    def spelt(self, flags: Sequence[str]) -> tuple[str, ...]:
        """zig has its own names for the levels of x86-64, and unless told otherwise it sanitizes at -O0."""
        if not self.is_zig:
            return tuple(flags)
        return "-fno-sanitize=undefined", *(
            flag.replace("-march=x86-64-", "-march=x86_64_") for flag in flags
        )

    def libraries(self) -> tuple[str, ...]:
        """No C++ library is linked. What stays undefined is found in the running process."""
        if sys.platform == "darwin":
            return ("-nostdlib++", "-undefined", "dynamic_lookup")
        return ("-nostdlib",) if self.is_zig else ("-nostdlib", "-lm", "-lc", "-lgcc")


def find_compiler() -> Compiler:
    return _find_compiler(os.environ.get("CXX", "").strip(), os.environ.get("PATH"))


@lru_cache(maxsize=4)
def _find_compiler(requested: str, search_path: str | None) -> Compiler:
    if requested:
        return _requested_compiler(requested, search_path)
    for name in ("g++", "clang++", "c++"):
        if program := shutil.which(name, path=search_path):
            return Compiler((os.path.abspath(program),))
    if zig := find_zig():
        return zig
    raise DeviceError(
        "running a kernel needs a C++ compiler, and none was found. "
        "Install one with `pip install 'dslc[cc]'`, or name one in the environment variable CXX"
    )


def find_zig() -> Compiler | None:
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        return None
    return Compiler((str(Path(package.origin).with_name("zig")), "c++"), is_zig=True)


def _requested_compiler(command: str, search_path: str | None) -> Compiler:
    try:
        name, *arguments = shlex.split(command)
    except ValueError:
        name, arguments = command, []
    program = shutil.which(name, path=search_path)
    if program is None:
        raise DeviceError(f"the environment variable CXX is {command!r}, but there is no such program")
    return Compiler((os.path.abspath(program), *arguments), is_zig=Path(program).name == "zig")


class SharedObject:
    """Loaded code, which is unloaded with this object."""

    def __init__(self, path: Path, is_global: bool = False) -> None:
        """Code loaded later can use the symbols of a global one."""
        self._library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL if is_global else ctypes.RTLD_LOCAL)
        unload = weakref.finalize(self, _dlclose, ctypes.c_void_p(self._library._handle))
        unload.atexit = False  # other threads may still be running it

    def address(self, symbol: str) -> int:
        return ctypes.cast(self._library[symbol], ctypes.c_void_p).value or 0


def load_failure(path: Path, error: OSError) -> DeviceError:
    """The loader has the same words for a folder that forbids execution as for a lack of memory."""
    allows_execution = os.access(path, os.X_OK) and "not permitted" not in str(error).lower()
    advice = "Set DSLC_CACHE_DIR to a folder that allows execution"
    if allows_execution:
        advice = "The process may be out of memory, or at a limit on its address space or open files"
    return DeviceError(f"cannot load compiled code: {error}. {advice}")


class Build:
    """Starts the compiler on `source`, unless the cache holds the result. `finish` or `cancel` follows."""

    def __init__(self, source: str, flags: Sequence[str], *, is_global: bool = False) -> None:
        self._source, self._is_global = source, is_global
        self._cache = open_cache()
        self._compiler = find_compiler()
        self._flags = self._compiler.spelt((*FLAGS, *flags))
        self._key = key_of(source, self._flags, self._compiler.identity(), host.identity())
        self._code = self._recall()
        self._cleanup = ExitStack()
        try:
            if self._code is None:
                self._start()
        except BaseException:
            self.cancel()
            raise

    def finish(self) -> SharedObject:
        if self._code is None:
            try:
                self._code = self._collect()
            finally:
                self.cancel()
        return self._code

    def cancel(self) -> None:
        """Leaves no compiler running, and no scratch folder."""
        self._cleanup.close()

    def _recall(self) -> SharedObject | None:
        path = self._cache.read_library(self._key)
        try:
            return SharedObject(path, self._is_global) if path else None
        except OSError:  # another process has just evicted it
            return None

    def _start(self) -> None:
        self._folder = self._cache.scratch_folder()
        self._cleanup.callback(shutil.rmtree, self._folder, ignore_errors=True)
        source, output = self._folder / "source.cpp", self._folder / "code.so"
        write_source(source, self._source)
        command = [*self._compiler.command, *self._flags, str(source), "-o", str(output)]
        self._compilation = Compilation([*command, *self._compiler.libraries()], self._folder)
        self._cleanup.callback(self._compilation.cancel)

    def _collect(self) -> SharedObject:
        output = self._folder / "code.so"
        if complaint := self._compilation.finish(output):
            raise self._failure(f"{shlex.join(self._compiler.command)} could not compile it", complaint)
        try:
            code = SharedObject(output, self._is_global)
        except OSError as error:
            if "symbol" in str(error):
                raise self._failure("it could not be loaded", str(error)) from None
            raise load_failure(output, error) from None
        self._cache.write_library(self._key, output.read_bytes())
        return code

    def _failure(self, what: str, log: str) -> DeviceError:
        path = self._cache.keep_source(self._key, self._source)
        details = log.replace(str(self._folder / "source.cpp"), str(path))
        return DeviceError(
            f"dslc emitted {path}, but {what}. Unless that compiler is broken, "
            f"this is a bug in dslc: please report it with that file.\n{details}"
        )
