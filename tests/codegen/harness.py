"""Compiles Lane-level programs with warnings as errors, and runs them on a runtime that keeps count."""

import ctypes
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
import threading
from ctypes import CFUNCTYPE, POINTER, c_int, c_longlong, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest

from dslc.codegen.cpu.emit import emit
from dslc.codegen.source import Sites
from dslc.ir.hardware import CPUS
from dslc.ir.nodes import Array
from dslc.ir.ops import numpy_type
from dslc.ir.parser import parse_program
from dslc.ir.verify import verify

DONE, GUARD_FAILED, FAULT = range(3)

MACHINE_FLAGS = {
    "sse": ["-march=x86-64"],
    "avx2": ["-march=haswell"],
    "avx512": ["-march=skylake-avx512"],
    "neon": [],
}
STRICT = [
    "-std=c++17",
    "-Wall",
    "-Wextra",
    "-Wshadow",
    "-Werror",
    "-fno-exceptions",
    "-fno-math-errno",
    "-g0",
]
SANITIZE = ["-O1", "-fsanitize=undefined,float-cast-overflow"]
# Under `make aarch64`, the machine's own compilers make code for another processor than Python's.
EMULATED = shlex.split(os.environ["CXX"]) if "aarch64.sh" in os.environ.get("CXX", "") else []


def host_runs(isa):
    if platform.machine() not in ("x86_64", "AMD64"):
        return isa == "neon"
    cpuinfo = Path("/proc/cpuinfo")
    features = cpuinfo.read_text().split() if cpuinfo.exists() else []
    return {"sse": True, "avx2": "avx2" in features, "avx512": "avx512bw" in features, "neon": False}[isa]


def compiler_command(compiler, isa):
    """`compiler` is "g++", "clang", or "ubsan" for g++ with its sanitizer."""
    on_x86 = host_runs("sse")
    if compiler == "clang":
        package = importlib.util.find_spec("ziglang") or pytest.skip("needs ziglang")
        command = [
            str(Path(package.origin).with_name("zig")),
            "clang",
            "-O2",
            "-Wno-unused-command-line-argument",
        ]
        foreign = (isa == "neon") == on_x86
        return command + ([f"--target={'aarch64' if on_x86 else 'x86_64'}-linux-gnu"] if foreign else [])
    if not shutil.which("g++") or (isa == "neon") == on_x86:
        pytest.skip(f"needs a g++ for {isa}")
    return [*(EMULATED or ["g++"]), *(SANITIZE if compiler == "ubsan" else ["-O2"])]


def translate(program, isa, compiler, folder, *flags):
    """Runs the compiler as far as `flags` say, and gives the path of its output."""
    verify(program)
    source = emit(program, CPUS[isa])
    path, output = Path(folder, "kernel.cpp"), Path(folder, "kernel.o")
    path.write_text(source.text)
    command = [*compiler_command(compiler, isa), *STRICT, *MACHINE_FLAGS[isa], *source.flags, "-fPIC"]
    done = subprocess.run([*command, *flags, path, "-o", output], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:4000]
    return output


def assembly(program, isa, compiler):
    with tempfile.TemporaryDirectory() as folder:
        return translate(program, isa, compiler, folder, "-S").read_text()


def build(program, isa=None, compiler="ubsan", flags=()):
    """Where this machine cannot run `isa`, it compiles the program and gives None."""
    program = parse_program(program) if isinstance(program, str) else program
    isa = isa or next(filter(host_runs, CPUS))
    with tempfile.TemporaryDirectory() as folder:
        code = translate(program, isa, compiler, folder, "-c", *flags)
        if not host_runs(isa):
            return None
        library = Path(folder, "kernel.so")
        subprocess.run(
            [*(EMULATED or ["c++"]), "-shared", *SANITIZE * (compiler == "ubsan"), code, "-o", library],
            check=True,
        )
        return Built(program, ctypes.CDLL(str(library)))


RUN = CFUNCTYPE(None, c_void_p, c_longlong, c_int)
REPORT = CFUNCTYPE(None, c_void_p, c_int, POINTER(c_uint64), c_int)


class Runtime(ctypes.Structure):
    _fields_ = (
        ("workers", c_int),
        ("failed", c_int),
        ("launch", CFUNCTYPE(None, c_void_p, c_longlong, RUN, c_void_p)),
        ("allocate", CFUNCTYPE(c_void_p, c_void_p, c_longlong)),
        ("release", CFUNCTYPE(None, c_void_p, c_void_p)),
        ("fault", REPORT),
        ("print", REPORT),
        ("lock", CFUNCTYPE(None, c_void_p, c_void_p)),
        ("unlock", CFUNCTYPE(None, c_void_p, c_void_p)),
    )


class Built:
    """After a call, its attributes tell what the code asked of the runtime."""

    WORKERS = 3
    MEMORY_LIMIT = 1 << 30

    def __init__(self, program, library):
        self.program, self.library, self.sites = program, library, Sites(program).table

    def __call__(self, *args):
        self.live, self.most_live, self.launches, self.reports, self.strays = {}, 0, [], [], []
        self.results = np.zeros(32, np.uint64)
        lock = threading.Lock()
        callbacks = (self._launch, self._allocate, self._release, self._fault, self._print)
        callbacks += (lambda *_: lock.acquire(), lambda *_: lock.release())
        kinds = [kind for _, kind in Runtime._fields_[2:]]
        self.runtime = Runtime(self.WORKERS, 0, *(kind(f) for kind, f in zip(kinds, callbacks, strict=True)))
        pairs = zip(self.program.params, args, strict=True)
        words = np.array([word % 2**64 for param, arg in pairs for word in _words(param, arg)], np.uint64)
        pointers = c_void_p(words.ctypes.data), c_void_p(self.results.ctypes.data)
        status = self.library.dslc_entry(ctypes.byref(self.runtime), *pointers)
        assert not self.strays, "released what was not allocated"
        assert not lock.locked()
        return status

    def _launch(self, _, blocks, run, closure):
        self.launches.append(blocks)
        for block in range(blocks):
            run(closure, block, block % self.WORKERS)

    def _allocate(self, _, size):
        if not 0 <= size <= self.MEMORY_LIMIT:
            self.runtime.failed = 1
            return None
        memory = np.zeros(size + 64, np.uint8)
        memory = memory[-memory.ctypes.data % 64 :]
        self.live[memory.ctypes.data] = memory
        self.most_live = max(self.most_live, len(self.live))
        return memory.ctypes.data

    def _release(self, _, address):
        if self.live.pop(address, None) is None:
            self.strays.append(address)

    def _fault(self, runtime, site, values, count):
        self.runtime.failed = 1
        self._print(runtime, site, values, count)

    def _print(self, _, site, values, count):
        self.reports.append((self.sites[site].message.template, values[:count]))


def _words(param, arg):
    if isinstance(param.symbol, Array):
        return [arg.ctypes.data, *arg.shape, *arg.strides]
    return [int.from_bytes(numpy_type(param.symbol.dtype)(arg).tobytes(), "little")]
