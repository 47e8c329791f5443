"""Signals that come while a kernel runs. A script, since it needs a main thread and a pool of its own."""

import contextlib
import ctypes
import io
import mmap
import os
import signal
import sys
import threading
import time
import traceback
import warnings

import numpy as np
import pytest

from dslc import atomic_add, barrier, kernel, parallel, shared, thread_idx
from dslc.runtime import library

THREADS = 4
FOREVER = 10**18
ITERATIONS = 4096  # enough for every thread to have a share
GIGABYTE = 1 << 30

# A kernel counts `started` up as it begins. Another process then signals, as a terminal would.
started = np.frombuffer(mmap.mmap(-1, 8), np.int64)
go = np.zeros(1, np.int64)


@contextlib.contextmanager
def signalled(number=signal.SIGINT):
    started[0] = go[0] = 0
    parent = os.getpid()
    if (sender := os.fork()) == 0:
        while not started[0] and os.getppid() == parent:
            time.sleep(0.001)
        if started[0]:
            os.kill(parent, number)
        os._exit(0)
    try:
        yield
    finally:
        os.kill(sender, signal.SIGKILL)
        os.waitpid(sender, 0)


@contextlib.contextmanager
def handling(handler, number=signal.SIGINT):
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)


def assert_stops(call, *arguments):
    with signalled(), pytest.raises(KeyboardInterrupt):
        call(*arguments)
    assert_pool_works()


@kernel
def meeting(arrived, size):
    """Ends only if `size` threads are in it at once."""
    for _ in parallel(ITERATIONS):
        atomic_add(arrived, 0, 1)
        while atomic_add(arrived, 0, 0) < size:
            pass


def assert_pool_works():
    arrived = np.zeros(1, np.int64)
    meeting(arrived, THREADS)
    assert arrived[0] == ITERATIONS


def address_space():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[0]) * mmap.PAGESIZE


@kernel
def endless():
    atomic_add(started, 0, 1)
    while True:
        pass


def an_endless_loop():
    assert_stops(endless)


def a_long_serial_loop():
    @kernel
    def churn(n):
        atomic_add(started, 0, 1)
        state = 1
        for i in range(n):
            state = state * state + i
        return state

    assert_stops(churn, FOREVER)
    assert churn(4) == 39


def a_huge_parallel_loop():
    @kernel
    def roots(n):
        atomic_add(started, 0, 1)
        total = 0.0
        for i in parallel(n):
            total += np.sqrt(i)
        return total

    assert_stops(roots, FOREVER)
    assert roots(2) == 1


def an_endless_lane():
    @kernel
    def halvings(x, out):
        atomic_add(started, 0, 1)
        for i in parallel(len(x)):
            value, steps = x[i], 0
            while value > 1:
                value, steps = value / 2, steps + 1
            out[i] = steps

    x, out = np.full(100_003, 8, np.float32), np.zeros(100_003, np.int32)
    assert "any_boolx" in halvings.source("cpu", x, out)
    x[77_777] = np.inf
    assert_stops(halvings, x, out)
    x[77_777] = 8
    halvings(x, out)
    assert (out == 3).all()


@kernel
def stuck_worker(first, last, size):
    """The caller takes the first iteration, and leaves it only when a worker is in the last."""
    own = np.empty(size, np.uint8)
    own[go[0]] = 1
    for i in parallel(ITERATIONS):
        while i == 0 and atomic_add(last, 0, 0) == 0:
            pass
        if i == 0:
            atomic_add(started, first, 1)
        if i == ITERATIONS - 1:
            private = np.empty(size, np.uint8)
            private[go[0]] = 1
            while atomic_add(go, 0, 0) == 0:
                atomic_add(last, 0, private[go[0]] * own[go[0]])


def an_endless_iteration_on_a_worker_and_its_memory():
    assert_stops(stuck_worker, 0, np.zeros(1, np.int64), 1)
    before = address_space()
    assert_stops(stuck_worker, 0, np.zeros(1, np.int64), GIGABYTE)
    assert address_space() - before < GIGABYTE // 2


def a_fault_before_an_endless_iteration():
    go[0] = 0
    with pytest.raises(IndexError, match="started"):
        stuck_worker(1, np.zeros(1, np.int64), 1)
    assert_pool_works()


def a_thread_level_kernel():
    @kernel
    def passing(out):
        ring = shared(64, np.int64)
        ring[thread_idx.x] = atomic_add(started, 0, 1)
        while go[0] == 0:
            barrier()
            value = ring[(thread_idx.x + 1) % 64]
            barrier()
            ring[thread_idx.x] = value
        out[thread_idx.x] = ring[thread_idx.x]

    assert_stops(passing[64, 64], np.zeros(64, np.int64))


def a_huge_product():
    @kernel
    def product(a, b):
        atomic_add(started, 0, 1)
        return a @ b

    side = 1 << 14
    a = np.broadcast_to(np.ones((side, 1), np.float32), (side, 1 << 30))
    with signalled(), pytest.raises(KeyboardInterrupt):
        product(a, a.T)
    before = address_space()
    assert_stops(product, a, a.T)
    assert address_space() - before < GIGABYTE // 2


def a_loop_that_lives_in_the_runtime():
    """Most nudges find it allocating, or holding the lock for unaligned atomics."""

    @kernel
    def busy(counts, n):
        for i in parallel(n):
            atomic_add(started, 0, 1)
            private = np.empty(1 + i % 3, np.int64)
            private[go[0]] = 1
            for _ in range(9):
                atomic_add(counts, 0, private[go[0]])

    counts = np.zeros(9, np.uint8)[1:].view(np.int64)
    assert "->lock(" in busy.source("cpu", counts, 1)
    for _ in range(3):
        assert_stops(busy, counts, FOREVER)
    counts[0] = 0
    busy(counts, 100_000)
    assert counts[0] == 900_000


def the_first_prints_are_shown():
    @kernel
    def chatter(n):
        for i in range(n):
            print(i)
        atomic_add(started, 0, 1)
        while True:
            pass

    for n in (3, 5000):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            assert_stops(chatter, n)
        assert output.getvalue().split() == list(map(str, range(min(n, 1000))))


@kernel
def waiting(x):
    """Each thread waits for `go` with a sum half made."""
    total = 0.0
    for i in parallel(len(x)):
        if i % 1000 == 500:
            atomic_add(started, 0, 1)
            while atomic_add(go, 0, 0) == 0:
                pass
        total += x[i]
    print("done")
    return total, 2 * x


def assert_waits(size=100_000):
    x = np.arange(size, dtype=float)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        total, doubled = waiting(x)
    assert (total, output.getvalue()) == (x.sum(), "done\n")
    assert (doubled == 2 * x).all()


def let_go(*_):
    go[0] = 1


def a_handler_that_returns():
    for size in (600, 100_000):  # with the GIL and without
        with handling(let_go), signalled():
            assert_waits(size)


def a_handler_that_calls_kernels():
    def handler(*_):
        meeting(np.zeros(1, np.int64), 1)
        assert_stops_again()
        let_go()
        assert_waits()

    def assert_stops_again():
        with handling(signal.default_int_handler, signal.SIGALRM), pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            endless()

    with handling(handler), signalled():
        assert_waits()


def a_handlers_kernel_leaves_prints_in_order():
    @kernel
    def pausing(x):
        for i in parallel(len(x)):
            x[i] += 1
        print("before")
        atomic_add(started, 0, 1)
        while atomic_add(go, 0, 0) == 0:
            pass
        print("after")

    def handler(*_):
        kernel(lambda: atomic_add(go, 0, 1))()

    with contextlib.redirect_stdout(io.StringIO()) as output, handling(handler), signalled():
        pausing(np.zeros(1 << 20))
    assert output.getvalue() == "before\nafter\n"


def a_handler_that_forks():
    def handler(*_):
        children.append(os.fork())
        let_go()

    children, parent = [], os.getpid()
    with handling(handler), signalled():
        try:
            assert_waits()
        except RuntimeError as error:
            os._exit(7 if "forked" in str(error) else 1)
        finally:
            if os.getpid() != parent:
                os._exit(2)
    assert os.waitstatus_to_exitcode(os.waitpid(children[0], 0)[1]) == 7


def another_signal_with_its_own_exception():
    with (
        handling(lambda *_: sys.exit(3), signal.SIGTERM),
        signalled(signal.SIGTERM),
        pytest.raises(SystemExit, match="3"),
    ):
        endless()


def an_ignored_signal():
    with handling(signal.SIG_IGN), handling(let_go, signal.SIGALRM), signalled():
        signal.setitimer(signal.ITIMER_REAL, 0.35)
        assert_waits()
        assert signal.getsignal(signal.SIGINT) is signal.SIG_IGN


def a_handler_installed_for_each_cell():
    with handling(signal.SIG_IGN):
        for _ in range(2):
            with handling(signal.default_int_handler):
                assert_stops(endless)


def a_kernel_on_another_thread():
    """That one has the pool, whose workers get the nudges."""

    def call():
        assert_waits()
        done.append(True)

    started[0] = go[0] = 0
    done, other = [], threading.Thread(target=call)
    other.start()
    while started[0] < THREADS:
        time.sleep(0.001)
    with signalled(), pytest.raises(KeyboardInterrupt):
        endless()
    let_go()
    other.join()
    assert done


def the_child_of_a_fork():
    def fork():
        if (child := os.fork()) == 0:
            try:
                with signalled(), pytest.raises(KeyboardInterrupt):
                    endless()
                os._exit(7)
            finally:
                os._exit(1)
        statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

    statuses, other = [], threading.Thread(target=fork)
    fork()
    other.start()
    other.join()
    assert statuses == [7, 7]


def the_rounding_mode():
    libm, one, tiny = ctypes.CDLL(None), 1.0, 1e-30
    upward = 0x800 if os.uname().machine == "x86_64" else 0x400000
    libm.fesetround(upward)
    try:
        assert_stops(endless)
        assert one + tiny > one
    finally:
        libm.fesetround(0)


def a_program_that_uses_our_signal():
    """Its handler stays, and is not called. Then a call stops only between launches."""

    @kernel
    def sweeps(x):
        atomic_add(started, 0, 1)
        while True:
            for i in parallel(len(x)):
                x[i] += 1

    calls = []
    with handling(lambda *_: calls.append(1), signal.SIGURG):
        assert_stops(sweeps, np.zeros(1 << 20))
        signal.raise_signal(signal.SIGURG)
    assert calls == [1]
    assert_stops(endless)


def a_simulator():
    """Its arrays are copies, so it cannot say that it has started."""

    @kernel
    def collatz(x):
        for i in parallel(len(x)):
            while x[i] != 1:
                x[i] = x[i] * 3 + 1 if x[i] % 2 else x[i] // 2

    def handler(*_):
        calls.append(1)
        if len(calls) == 3:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    simulated, calls, x = collatz.on("cuda-sim"), [], np.array([6, 7])
    simulated(x)
    with handling(handler, signal.SIGALRM), pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        simulated(np.array([6, 0]))
    simulated(x := np.array([27, 3]))
    assert x.tolist() == [1, 1]


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of forking with threads, and of serial loops on a GPU
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background inherits SIG_IGN
    library.load().configure(THREADS)
    for name in sys.argv[1:]:
        try:
            globals()[name]()
            print(f"passed {name}", flush=True)
        except BaseException:
            traceback.print_exc()
