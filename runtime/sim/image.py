"""A vendor's source, compiled for the CPU and loaded, by way of the cache."""

from __future__ import annotations

import ctypes
import shutil
from pathlib import Path

import numpy as np

from dslc.runtime import host
from dslc.runtime.cache import key_of, open_cache
from dslc.runtime.sim import cuda_text, engine, metal_text
from dslc.runtime.sim.compilers import Toolchain, refusal, toolchain_for
from dslc.runtime.sim.layout import Layout, read_layout
from dslc.runtime.sim.text import element_bytes, statement_lines
from dslc.runtime.toolchain import SharedObject, load_failure

_MOST_SLOTS = 4096


class Image:
    def __init__(self, target: str, source: str, *, watched: bool) -> None:
        language = metal_text if target == "metal" else cuda_text
        self.entries = language.entries(source)
        engine.load()
        self._code, layout = _obtain(toolchain_for(target), language.runnable(source), watched)
        self.begin = self._code.address(layout.anchor[0]) - layout.anchor[1]
        self.code_end, self.constants_end = self.begin + layout.code_end, self.begin + layout.constants_end
        self._source, self._shared = source, layout.shared
        statements = statement_lines(source)
        self.line_count = len(statements)
        self.lines = np.zeros(layout.code_end, np.uint32)
        for start, end, line in layout.lines:
            self.lines[start:end] = statements[line] if line < len(statements) else 0

    def entry(self, kernel: str) -> int:
        return self._code.address(f"sim_enter_{kernel}")

    def slot_sizes(self, kernel: str) -> list[int]:
        """Of the kernel's parameters, as its text declares them."""
        sizes = np.zeros(_MOST_SLOTS, np.int32)
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._code.address(f"sim_sizes_{kernel}"))(sizes.ctypes.data)
        return [int(size) for size in np.trim_zeros(sizes, "b")]

    def shared_arrays(self, kernel: str) -> list[tuple[str, int, int, int]]:
        """The name, address, size and element's size of each that the kernel or a helper declares."""
        return [
            (name, self.begin + address, size, element_bytes(self._source, name, size))
            for function, name, address, size in self._shared
            if function == kernel or function not in self.entries
        ]


def _obtain(toolchain: Toolchain, text: str, watched: bool) -> tuple[SharedObject, Layout]:
    cache = open_cache()
    key = key_of(text, watched, toolchain.target, toolchain.identity(), host.identity())
    path, layout = cache.read_library(key), cache.read(key_of(key, "layout"))
    if path and layout:
        try:
            return SharedObject(path), Layout(*layout)
        except OSError:  # another process has just evicted it
            pass
    folder = cache.scratch_folder()
    try:
        path = _build(toolchain, text, folder, watched)
        try:
            code = SharedObject(path)
        except OSError as error:
            if "symbol" in str(error):
                raise refusal(toolchain.target, str(error)) from None
            raise load_failure(path, error) from None
        layout = read_layout(path)
        cache.write_library(key, path.read_bytes())
        cache.write(key_of(key, "layout"), layout)
        return code, layout
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _build(toolchain: Toolchain, text: str, folder: Path, watched: bool) -> Path:
    if toolchain.target == "metal":
        flags = ["-fsyntax-only", "-fno-color-diagnostics", "-Xclang", "-ast-dump"]
        metal_text.refuse_generic_pointers(toolchain.run_compiler(text, folder, flags))
    return toolchain.build(text, folder, watched=watched)
