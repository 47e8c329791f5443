"""Builds and loads the native library in native/, once for the process."""

from __future__ import annotations

import builtins
import ctypes
import importlib
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from dslc.ir import artifact
from dslc.ir.errors import DeviceError
from dslc.runtime import threads
from dslc.runtime.lock import compiling
from dslc.runtime.toolchain import Build, SharedObject

_PARTS = (
    "system.h",
    "python.h",
    "memory.h",
    "pool.h",
    "services.h",
    "interrupts.h",
    "invoke.h",
    "dispatch.h",
)
# -O2 takes half as long again to compile, and saves a call only a few nanoseconds.
_FLAGS = ("-O1", "-fno-plt", "-falign-functions=64")

_Maker = Callable[[tuple[object, ...]], Callable[..., Any]]


class Library:
    def __init__(self, code: SharedObject) -> None:
        self._code = code
        maker = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)
        self.invoker: _Maker = maker(code.address("dslc_invoker"))
        self.dispatcher: _Maker = maker(code.address("dslc_dispatcher"))
        self.release: Callable[[int], None] = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(
            code.address("dslc_release")
        )
        self.note_recordings: Callable[[int], None] = ctypes.PYFUNCTYPE(None, ctypes.c_int)(
            code.address("dslc_note_recordings")
        )
        self._configure = ctypes.PYFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
            code.address("dslc_configure")
        )
        self.note_main_thread: Callable[[int | None], None] = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(
            code.address("dslc_note_main_thread")
        )
        ctypes.PYFUNCTYPE(None, ctypes.py_object)(code.address("dslc_meet_numpy"))(_numpy_functions())
        self._first_siblings = threads.first_siblings(threads.allowed_cpus())

    def configure(self, thread_count: int) -> None:
        """Only for a process whose pool has no threads: a new one, or the child of a fork."""
        cores = len(self._first_siblings)
        self._configure(thread_count, (ctypes.c_int * cores)(*self._first_siblings), cores)


def _numpy_functions() -> object:
    """The capsule through which every extension module reaches NumPy's C functions."""
    package = "_core" if int(np.__version__.partition(".")[0]) >= 2 else "core"
    return importlib.import_module(f"numpy.{package}._multiarray_umath")._ARRAY_API


_library: Library | None = None
_build: Build | None = None
_recordings = 0


def source() -> str:
    """All the parts as one text, which is then all that the cache needs to know."""
    paths = [Path(artifact.__file__).with_name("cpu_abi.h")]
    paths += [Path(__file__).with_name("native") / part for part in _PARTS]
    text = "".join(path.read_text(encoding="utf-8") for path in paths)
    return re.sub(r"(?m)^#(include|pragma once).*\n", "", text)


def _flags() -> tuple[str, ...]:
    """With where this interpreter keeps what a warm call reads. Zero means that it must be asked for."""
    word = ctypes.sizeof(ctypes.c_void_p)
    fields = list((ctypes.c_size_t * (type(load).__basicsize__ // word)).from_address(id(load)))
    wanted = id(vars(builtins))
    places = {
        "OBJECT_HEADER_BYTES": object.__basicsize__,
        "TUPLE_HEADER_BYTES": tuple.__basicsize__,
        "BYTES_HEADER_BYTES": bytes.__basicsize__ - 1,
        "FUNCTION_BUILTINS_AT": word * fields.index(wanted) if fields.count(wanted) == 1 else 0,
    }
    return (*_FLAGS, *(f"-D{name}={value}" for name, value in places.items()))


def load() -> Library:
    global _library, _build
    if _library is not None:
        return _library
    with compiling():
        if _library is None:
            build, _build = _build or Build(source(), _flags()), None
            library = Library(build.finish())
            library.configure(threads.count())
            library.note_main_thread(threading.main_thread().ident)
            library.note_recordings(_recordings)
            _library = library
        return _library


def count_recordings(change: int) -> None:
    """While any thread records a graph, calls leave the native shortcut, which knows nothing of graphs."""
    global _recordings
    with compiling():
        _recordings += change
        if _library is not None:
            _library.note_recordings(_recordings)


@contextmanager
def building() -> Iterator[None]:
    """Lets the C++ compiler work on the library while the body translates and builds a kernel."""
    global _build
    with compiling():
        try:
            if _library is None and _build is None:
                _build = Build(source(), _flags())
            yield
        except Exception:
            if _build is not None:  # the next call will want it, but the body's error is the one to report
                with suppress(DeviceError):
                    load()
            raise
        finally:
            if _build is not None:
                build, _build = _build, None
                build.cancel()


def _restart_after_fork() -> None:
    global _build
    _build = None
    if _library is not None:
        _library.note_main_thread(threading.get_ident())
        _library.configure(1)  # in case counting raises
        _library.configure(threads.count())


os.register_at_fork(after_in_child=_restart_after_fork)
