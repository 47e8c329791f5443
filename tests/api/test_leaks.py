"""Each kind of call, many times over, in a process that does nothing else."""

import json
import sys

import pytest

CALLS = """
    import contextlib, gc, json, mmap, sys, weakref
    import numpy as np
    import dslc
    from dslc import kernel, parallel

    SCALE = 1.5

    @kernel
    def scalars(x, n):
        return x[n] * SCALE, n + 1000, n > 0, SCALE * n

    @kernel
    def doubled(x):
        return 2 * x

    @kernel
    def arrays(x):
        return x + 1, x[1:]

    @kernel
    def shifted(x, out, *, by=1):
        for i in parallel(len(x)):
            out[i] = x[i] + by

    @kernel
    def faulty(x, n):
        own = np.cumsum(x)
        return own[n]

    @kernel
    def talk(n):
        print(n, SCALE)

    class Sink:
        def write(self, text):
            pass

    def fault():
        try:
            faulty(x, 8)
        except IndexError:
            return
        raise AssertionError

    def on_device():
        assert doubled(cpu.array(x)).numpy()[1] == 2

    def made_and_dropped():
        made = kernel(doubled.__wrapped__)
        assert made(x)[1] == 2

    x, out, cpu = np.arange(8, dtype=np.float32), np.zeros(8, np.float32), dslc.device("cpu")
    watched = x, out, x.dtype, np.float32, SCALE, IndexError, parallel, doubled.__wrapped__, None
    kept = []
    KINDS = {
        "scalars": lambda: scalars(x, 3),
        "an array": lambda: doubled(x),
        "keywords": lambda: shifted(x, out=out, by=2),
        "arrays and views": lambda: arrays(x),
        "faults": fault,
        "prints": lambda: talk(7),
        "device arrays": on_device,
        "kernels": made_and_dropped,
        "planted": lambda: kept.append(doubled(x).base) or kept.append(x),
    }

    def measure():
        gc.collect()
        with open("/proc/self/statm") as pages, open("/proc/self/maps") as maps:
            resident, mappings = int(pages.read().split()[1]) * mmap.PAGESIZE, len(maps.readlines())
        return [resident, sys.getallocatedblocks(), mappings, *map(sys.getrefcount, watched)]

    def growth(call, count):
        for _ in range(count // 10 + 3):
            call()
        before = measure()
        for _ in range(count):
            call()
        return [new - old for new, old in zip(measure(), before)]

    with contextlib.redirect_stdout(Sink()):
        found = {kind: growth(KINDS[kind], count) for kind, count in json.loads(sys.argv[1]).items()}
    print(json.dumps(found))
"""
MILLION = 1_000_000
QUICK = dict.fromkeys(["scalars", "an array", "keywords"], MILLION)
# These go through Python. `--thorough` makes ten times as many calls.
SLOW = {
    "arrays and views": 20_000,
    "faults": 100_000,
    "prints": 100_000,
    "device arrays": 5000,
    "kernels": 300,
}


def leaks(resident, blocks, mappings, *references):
    """Each bound is below one for each call."""
    return [resident > 2 << 20, blocks > 150, max(mappings, *map(abs, references)) > 150]


@pytest.mark.skipif(sys.platform != "linux", reason="reads its memory in /proc")
def test_a_million_calls_leak_nothing(project, request):
    factor = 10 if request.config.getoption("--thorough") else 1
    counts = QUICK | {kind: count * factor for kind, count in SLOW.items()} | {"planted": 50_000}
    project.write("calls.py", CALLS)
    growth = json.loads(project.run("calls.py", json.dumps(counts)))
    assert all(leaks(*growth.pop("planted")))
    assert {kind: found for kind, found in growth.items() if any(leaks(*found))} == {}
