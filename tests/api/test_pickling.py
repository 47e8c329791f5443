"""Kernels travel whole: to a process that has never seen their files, to a pool, and to a Dask cluster."""

import copy
import linecache
import pickle
import threading

import dask.array as da
import numpy as np
import pytest
from distributed import Client

from dslc import CompileError, f32, kernel
from dslc.runtime import threads
from v1_encode import gabor_bank, v1_encode
from v1_on_dask import LOOPBACK, encode

SENDER = """
    from __future__ import annotations
    import functools, math, pickle
    import numpy as np
    import wave as helper
    from dslc import Array1D, bf16, f32, kernel, parallel, thread_idx, warp_size
    from wave import cube

    TABLE = np.array([10.0, 20.0])
    STEPS = (functools.partial(cube, shift=1), lambda v: v * helper.K)

    def make(gain):
        @kernel(exact=True)
        def apply(x: Array1D[f32], pick: int = 1):
            for i in parallel(len(x)):
                for step in STEPS:
                    x[i] = step(x[i])
            return helper.total(x) * gain + TABLE[pick] + math.floor(bf16(0.5))
        return apply

    @kernel
    def lanes(out):
        out[thread_idx.x] = thread_idx.x % warp_size

    helper.K = 2
    open("sent", "wb").write(pickle.dumps((make(3).options(fast_math=True), lanes.on("hip-sim")[1, 64])))
"""
HELPER = """
    import threading
    from dslc import kernel

    K, LOCK = 100, threading.Lock()

    def cube(v, *, shift=0):
        return v**3 + shift

    @kernel
    def total(x):
        return x.sum() + K
"""
RECEIVER = """
    import pickle
    import numpy as np

    apply, lanes = pickle.loads(pickle.dumps(pickle.load(open("sent", "rb"))))
    lanes(out := np.zeros(64, int))
    print(apply(np.float32([1, 2])), out.max(), apply._options.exact, "float*" in apply.source("cuda"))
    try:
        apply(np.float32([1]), 5)
    except IndexError as error:
        print(error)
"""


def test_a_kernel_from_main_runs_where_its_files_are_gone_or_differ(project):
    project.write("main.py", SENDER)
    project.write("wave.py", HELPER)  # named as a module of the standard library
    project.run("main.py")
    (project.folder / "wave.py").unlink()
    project.write("main.py", RECEIVER)
    first, *error = project.run("main.py").splitlines()
    assert first == f"{((2 + 9) * 2 + 2) * 3 + 20.0} 63 True True"
    assert "return helper.total(x) * gain + TABLE[pick]" in error[-2]


POOLS = """
    import enum, multiprocessing
    import numpy as np
    from dslc import kernel

    class Mode(enum.Enum):
        ADD, KEEP = 1, 2

    @kernel
    def total(x, mode):
        return x.sum() + (OFFSET if mode is Mode.ADD else 0)

    if __name__ == "__main__":
        x = np.ones(1 << 20, int)
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(2) as pool:
                for OFFSET in (1, 2):
                    print(*pool.starmap(total, [(x, Mode.ADD), (x, Mode.KEEP)]), total(x, Mode.ADD))
"""


def test_forked_and_spawned_workers_see_the_senders_globals_and_classes(project):
    project.write("main.py", POOLS)
    found = [int(word) - (1 << 20) for word in project.run("main.py").split()]
    assert found == [1, 0, 1, 2, 0, 2] * 2


def from_cells(monkeypatch, *cells):
    """As IPython runs them: each has its own made-up file, whose text only `linecache` has."""
    scope = {"__name__": "__main__", "kernel": kernel}
    for number, cell in enumerate(cells):
        name = f"/no/such/folder/{number}.py"
        monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
        exec(compile(cell, name, "exec"), scope)
    return scope


def test_a_redefined_helper_travels_and_the_same_kernel_is_unpacked_once(monkeypatch):
    def sent(number):
        cells = f"def helper():\n    return {number}\n", "@kernel\ndef k():\n    return helper()\n"
        return pickle.dumps(from_cells(monkeypatch, *cells)["k"])

    one, two, again = map(pickle.loads, [sent(1), sent(2), sent(1)])
    assert (one(), two()) == (1, 2)
    assert again is one is copy.deepcopy(one)


def test_no_task_sees_what_an_earlier_one_wrote_to_a_global():
    calls = np.zeros(1, int)

    @kernel
    def count():
        calls[0] += 1
        return calls[0]

    sent = pickle.dumps(count)
    assert [pickle.loads(sent)() for _ in range(2)] == [1, 1]
    with pytest.raises(pickle.UnpicklingError, match="pickled by dslx"):
        pickle.loads(sent.replace(b"dslc 0", b"dslx 0"))


def test_a_function_is_never_told_apart_from_its_copy():
    def relu(v):
        return max(v, 0)

    for test in (lambda f: f is relu, lambda f: f in (abs, relu)):
        received = pickle.loads(pickle.dumps(kernel(test)))
        assert received(round) is False
        with pytest.raises(CompileError, match="a copy of `relu`"):
            received(relu)


def test_what_cannot_be_pickled_is_named():
    lock = threading.Lock()
    with pytest.raises(pickle.PicklingError, match=r"the kernel <lambda>.*lock"):
        pickle.dumps(kernel(lambda: lock is None))


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:  # Dask sets these here, for its workers to inherit
        for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PYTHONHASHSEED"):
            patch.setenv(name, "1")
            patch.delenv(name)
        with Client(n_workers=2, threads_per_worker=1, **LOOPBACK) as client:
            yield client


def test_a_chunked_image_on_a_cluster_equals_the_whole_one(cluster):
    image, filters = np.random.default_rng(0).random((1450, 1500), f32), gabor_bank(orientations=1)
    expected = np.empty((len(filters), *image.shape), f32)
    v1_encode(np.pad(image, 4, "symmetric"), filters, expected)
    found = encode(da.from_array(image, chunks=(700, 512)), filters).compute()
    np.testing.assert_array_equal(found, expected)
    assert set(cluster.run(threads.count).values()) == {1}


def test_each_worker_compiles_a_notebooks_kernel_for_its_own_device(cluster, monkeypatch):
    cells = (
        "class Gain:\n    factor = 3\ndef amplified(v):\n    return v * gain.factor\n",
        "from dslc import warp_size, thread_idx\ngain = Gain()\n",
        "@kernel\ndef k(out):\n    out[thread_idx.x] = amplified(warp_size)\n",
    )
    launch = from_cells(monkeypatch, *cells)["k"][1, 1]

    def task(launch, device):
        import os

        os.environ["DSLC_DEVICE"] = device
        launch(out := np.zeros(1, int))
        return out[0]

    places = zip(cluster.nthreads(), ["cpu", "hip-sim"], strict=True)
    tasks = [cluster.submit(task, launch, device, workers=[worker]) for worker, device in places]
    assert cluster.gather(tasks) == [96, 192]


def test_a_worker_with_no_nanny_keeps_to_one_thread(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "allowed_cpus", lambda: set(range(8)))
    monkeypatch.setattr(threads, "cgroup_quota", lambda: None)
    with Client(processes=False, n_workers=1, protocol="tcp", **LOOPBACK) as client:
        assert (client.submit(threads.count).result(), threads.count()) == (1, 8)
    monkeypatch.setenv("OMP_NUM_THREADS", "3,1")
    assert threads.count() == 3
    monkeypatch.setenv("DSLC_NUM_THREADS", "5")
    assert threads.count() == 5
