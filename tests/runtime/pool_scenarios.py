"""Drives the pool through cpu_abi.h. A script, since it needs a pool of its own: larger than the machine."""

import os
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from dslc.ir import artifact
from dslc.ir.artifact import Artifact, Message, Result, Site, Slot, Version
from dslc.runtime import library
from dslc.runtime.cpu import CpuDevice

THREADS = 7

# Each block counts its visit and notes its worker. It faults where `plan` is 1, and prints where it is 2.
SOURCE = """
struct Closure {
  Runtime* runtime;
  const long long* plan;
  long long *visits, *workers;
  int busy[64], clashes;
};

static void block(void* data, long long n, int worker) {
  Closure& c = *static_cast<Closure*>(data);
  if (worker >= c.runtime->workers) c.clashes = 1;
  if (__atomic_exchange_n(&c.busy[worker], 1, __ATOMIC_SEQ_CST)) c.clashes = 1;
  for (volatile int spin = 0; spin < 2000; spin = spin + 1) {}
  __atomic_fetch_add(&c.visits[n], 1, __ATOMIC_RELAXED);
  c.workers[n] = worker;
  const Word value = n;
  if (c.plan[n] == 1) c.runtime->fault(c.runtime, 0, &value, 1);
  if (c.plan[n] == 2) c.runtime->print(c.runtime, 1, &value, 1);
  __atomic_store_n(&c.busy[worker], 0, __ATOMIC_SEQ_CST);
}

extern "C" int dslc_entry(Runtime* runtime, const Word* words, Word* results) {
  Closure c = {runtime, (const long long*)words[0], (long long*)words[3], (long long*)words[6]};
  runtime->launch(runtime, words[1], block, &c);
  results[0] = c.clashes;
  return runtime->failed ? status_fault : status_done;
}
"""


def load():
    sites = Site(Message("block {}", ("int",), "IndexError"), None), Site(Message("{} ", ("int",)), None)
    slots = tuple(Slot("array", n, "i64", 1, "contiguous", written=n > 0) for n in range(3))
    source = Path(artifact.__file__).with_name("cpu_abi.h").read_text() + SOURCE
    blocks = Artifact("blocks", "cpu", Version.GENERAL, source, (), "", slots, Result("int"), sites)
    return CpuDevice().load(blocks, [np.zeros(0, np.int64)] * 3)


def launch(plan):
    """Gives the worker of each block."""
    visits, workers = np.zeros_like(plan), np.zeros_like(plan)
    assert executable.run([plan, visits, workers]) == 0, "two threads had one number"
    assert (visits == 1).all()
    return workers


def quiet(blocks):
    return np.zeros(blocks, np.int64)


def count_threads():
    return len(os.listdir("/proc/self/task"))


def starts_on_first_need():
    launch(quiet(0))  # which starts the watchdog
    before = count_threads()
    assert launch(quiet(1)).tolist() == [0]
    assert count_threads() == before
    launch(quiet(2))
    assert count_threads() == before + THREADS - 1


def runs_each_block_once():
    for blocks in [*range(40), 999, 1024] * 5:
        assert (launch(quiet(blocks)) < min(blocks, THREADS)).all()


def shares_in_long_runs():
    workers = next(w for w in (launch(quiet(20000)) for _ in range(100)) if len(set(w)) > 1)
    assert np.count_nonzero(np.diff(workers)) < 1000


def serves_several_callers():
    done = []

    def call():
        for blocks in range(100):
            launch(quiet(blocks))
        done.append(True)

    callers = [threading.Thread(target=call) for _ in range(4)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert len(done) == 4


def reports_the_lowest_fault():
    for first in range(300, 1000, 35):
        plan = quiet(1000)
        plan[first:] = 1
        with pytest.raises(IndexError, match=f"^block {first}$"):
            launch(plan)
    launch(quiet(1000))


def survives_fork_during_a_launch():
    stop = threading.Event()

    def keep_busy():
        while not stop.is_set():
            launch(quiet(500))

    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        for _ in range(3):
            if (child := os.fork()) == 0:
                try:
                    launch(quiet(500))
                    os._exit(count_threads() - 1)  # but for the watchdog
                finally:
                    os._exit(0)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == library.threads.count()
    finally:
        stop.set()
        busy.join()


def prints_in_order_up_to_a_fault():
    plan = np.full(1000, 2)
    plan[600] = 1
    with pytest.raises(IndexError):
        launch(plan)


if __name__ == "__main__":
    executable = load()
    library.load().configure(THREADS)
    for name in sys.argv[1:]:
        globals()[name]()
        print(f"passed {name}", flush=True)
