"""Compiles a vendor's source for the CPU, against the stand-in headers in include/."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from dslc.ir.errors import DeviceError
from dslc.runtime.compilation import Compilation, write_source
from dslc.runtime.toolchain import Compiler, find_compiler, find_zig

INCLUDE = Path(__file__).with_name("include")
FILE = "kernel.txt"  # what the compiled source is called in messages and debugging tables

# With no optimization every access of the text happens, at its own width and in its own order.
_COMMON = ("-O0", "-fPIC", "-w", "-gdwarf-4", "-fno-omit-frame-pointer", "-ffp-contract=off", f"-I{INCLUDE}")
_CPP = ("-x", "c++", "-std=c++17", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-fno-builtin")
_EXTENSIONS = (
    "-all,+cl_khr_fp16,+__opencl_c_generic_address_space,+__cl_clang_non_portable_kernel_param_types"
)
LANGUAGES = {
    "cuda": (*_CPP, "-include", "cuda_runtime.h"),
    "hip": _CPP,
    "metal": ("-x", "clcpp", "-cl-std=clc++2021", "-cl-no-stdinc", "-Xclang", f"-cl-ext={_EXTENSIONS}"),
}
_SANITIZE = "-fsanitize=thread,signed-integer-overflow,integer-divide-by-zero,shift-exponent"
_WATCH_GCC = (
    *(_SANITIZE, "-fsanitize=bounds", "-fsanitize-coverage=trace-pc"),
    "--param=tsan-instrument-func-entry-exit=0",
)
_WATCH_CLANG = (
    *(_SANITIZE, "-fsanitize=array-bounds", "-fsanitize-coverage=bb,no-prune,trace-pc"),
    *("-mllvm", "-tsan-instrument-read-before-write", "-mllvm", "-tsan-instrument-func-entry-exit=0"),
)


@dataclass(frozen=True, slots=True)
class Toolchain:
    target: str
    compiler: Compiler

    def identity(self) -> str:
        return self.compiler.identity() + _headers()

    def build(self, source: str, folder: Path, *, watched: bool) -> Path:
        """Gives the shared object. The link leaves the sanitizers' functions for the engine to supply."""
        is_clang = self.compiler.is_zig or _is_clang(self.compiler.command)
        watch = (_WATCH_CLANG if is_clang else _WATCH_GCC) if watched else ()
        self.run_compiler(
            source, folder, ["-gline-tables-only" if is_clang else "-g1", *watch, "-c", "-ok.o"]
        )
        program, *_ = command = self.compiler.command
        linker = (program, "ld.lld") if self.compiler.is_zig else (*command, "-nostdlib")
        # Or a kernel named `step` would call the function of that name in whatever the process has loaded.
        own_first = "-Bsymbolic-functions" if self.compiler.is_zig else "-Wl,-Bsymbolic-functions"
        self._run([*linker, own_first, "-shared", "k.o", "-o", "k.so"], folder)
        return folder / "k.so"

    def run_compiler(self, source: str, folder: Path, flags: Sequence[str]) -> str:
        write_source(folder / FILE, source)
        command = (self.compiler.command[0], "clang") if self.compiler.is_zig else self.compiler.command
        return self._run([*command, *_COMMON, *flags, *LANGUAGES[self.target], FILE], folder)

    def _run(self, command: Sequence[str], folder: Path) -> str:
        compilation = Compilation(command, folder, cwd=folder)
        if complaint := compilation.finish():
            raise refusal(self.target, complaint)
        return compilation.output()


def refusal(target: str, details: str) -> DeviceError:
    return DeviceError(
        f"{target}-sim cannot compile this kernel's source. Unless the C++ compiler is broken, "
        f"this is a bug in dslc: please report it with the kernel.\n{details}"
    )


def toolchain_for(target: str) -> Toolchain:
    if target != "metal":
        return Toolchain(target, find_compiler())
    clang = shutil.which("clang")
    compiler = find_zig() or (Compiler((clang,)) if clang else None)
    if compiler is None:
        raise DeviceError("metal-sim needs clang: install it, or run `pip install 'dslc[cc]'`")
    return Toolchain(target, compiler)


@cache
def _is_clang(command: tuple[str, ...]) -> bool:
    try:
        return b"clang" in subprocess.run([*command, "--version"], capture_output=True, check=False).stdout
    except OSError as error:
        raise DeviceError(f"cannot run the C++ compiler {command[0]}: {error}") from None


@cache
def _headers() -> str:
    return "".join(path.read_text(encoding="utf-8") for path in sorted(INCLUDE.rglob("*")) if path.is_file())
