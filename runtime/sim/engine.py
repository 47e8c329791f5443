"""Builds and calls the native engine in native/, whose `state.h` these structures mirror."""

from __future__ import annotations

import ctypes
import os
import platform
import re
import sys
import threading
from enum import IntEnum
from functools import cache
from pathlib import Path

from dslc.ir.errors import DeviceError
from dslc.runtime.toolchain import Build, SharedObject

_PARTS = (
    *("state.h", "signals.h", "fibers.h", "habits.h", "counters.h", "watch.h", "halves.h", "schedule.h"),
    *("../include/matrix_abi.h", "lane_maps.h", "matrices.h", "movement.h"),
)
_FLAGS = ("-O2", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-fno-semantic-interposition")
_I64, _U64, _POINTER = ctypes.c_int64, ctypes.c_uint64, ctypes.c_void_p

COUNTERS = (
    "requested_bytes",
    "global_load_bytes",
    "global_store_bytes",
    "bank_conflicts",
    "divergent_branches",
    "matrix_multiply_adds",
)
ACCESSES = ("reads", "writes", "atomically updates")


class Space(IntEnum):
    READ_ONLY = 0
    WRITABLE = 1
    SHARED = 2


class FaultKind(IntEnum):
    NONE = 0
    OUT_OF_BOUNDS = 1
    MISALIGNED = 2
    READ_ONLY_WRITTEN = 3
    RACE = 4
    UNWRITTEN = 5
    MISSED_BARRIER = 6
    MISSED_WARP = 7
    UNDEFINED_BEHAVIOUR = 8
    LOCAL_OUT_OF_BOUNDS = 9
    OUT_OF_MEMORY = 10
    COPY_UNDER_WAY = 11
    SHORT_WARP = 12
    UNEQUAL_HALVES = 13
    INTERRUPTED = 14


class Region(ctypes.Structure):
    _fields_ = (("begin", _U64), ("end", _U64), ("space", _I64), ("granule", _I64))


class Witness(ctypes.Structure):
    _fields_ = (("block", _I64), ("thread", _I64), ("line", _I64), ("access", _I64))


class Fault(ctypes.Structure):
    _fields_ = (
        *(("kind", _I64), ("region", _I64), ("address", _U64), ("size", _I64)),
        *(("here", Witness), ("other", Witness)),
    )


class Launch(ctypes.Structure):
    _fields_ = (
        *(("entry", _POINTER), ("slots", _POINTER), ("grid", _I64 * 3), ("block", _I64 * 3)),
        *(("warp_size", _I64), ("banks", _I64), ("sector_bytes", _I64), ("crosses_wide_reads", _I64)),
        *(("regions", _POINTER), ("region_count", _I64)),
        *(("code_begin", _U64), ("code_end", _U64), ("constants_end", _U64), ("lines", _POINTER)),
        *(("stores_may_collide", _I64), ("schedule", _U64), ("counters", _POINTER)),
        *(("multiply_adds_by_block", _POINTER), ("dynamic_shared", _POINTER), ("fault", Fault)),
        *(("habits", _POINTER), ("budget", _I64), ("thread_budget", _I64), ("spent", _I64)),
        *(("blocks_run", _I64), ("was_cut", _I64), ("main_thread_state", _POINTER)),
    )


_busy = threading.Lock()  # the engine, like a module's shared memory, serves one launch at a time


@cache
def load() -> SharedObject:
    """Kernels find its functions by name, so it comes before them and stays."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise DeviceError("the simulators run only on x86-64 Linux")
    text = "".join((Path(__file__).with_name("native") / part).read_text(encoding="utf-8") for part in _PARTS)
    return Build(re.sub(r"(?m)^#(include|pragma once).*\n", "", text), _FLAGS, is_global=True).finish()


def run(launch: Launch, *, watched: bool) -> None:
    function = ctypes.PYFUNCTYPE(None, _POINTER, ctypes.c_int, ctypes.c_int)(load().address("sim_run"))
    with _busy:
        function(ctypes.addressof(launch), watched, threading.current_thread() is threading.main_thread())


def _renew_lock() -> None:
    global _busy
    _busy = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)
