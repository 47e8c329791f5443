"""Processes that are crowded, interrupted, killed, or short of disk or memory."""

import os
import shlex
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from dslc.runtime.cache import Cache
from dslc.runtime.toolchain import find_compiler

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks for processes in /proc")


@pytest.fixture
def cache(project):
    project.environment["DSLC_CACHE_DIR"] = str(project.folder / "cache")
    return project.folder / "cache"


def scratch_in(cache):
    return list(cache.glob("dslc-scratch-*"))


THREADS = """
    import sys, threading
    from concurrent.futures import ThreadPoolExecutor
    import numpy as np
    from dslc import kernel, parallel

    def total(x):
        result = 0
        for i in parallel(len(x)):
            result += x[i]
        return result

    def call(n):
        together.wait()
        mine = shared if n % 4 else kernel(total)
        return mine(np.arange(300_000 + n, dtype=["i8", "f8"][n % 2])) == sum(range(300_000 + n))

    compilers = []
    sys.addaudithook(lambda event, _: compilers.append(1) if event == "subprocess.Popen" else None)
    shared, together = kernel(total), threading.Barrier(16)
    with ThreadPoolExecutor(16) as threads:
        print(sum(threads.map(call, range(16))), len(compilers))
"""


def test_sixteen_threads_share_a_cold_cache_and_build_nothing_twice(project, cache):
    project.write("main.py", THREADS)
    assert project.run("main.py") == "16 3"  # two variants, and the native library
    assert not scratch_in(cache)


STUCK = """
    import os, signal, sys
    from dslc import kernel

    @kernel
    def double(x):
        return 2 * x

    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        print(double(21))
    except KeyboardInterrupt:
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            print("no child", flush=True)
        del os.environ["CXX"]
        print(double(21))
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def processes_naming(*words):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if all(str(word).encode() in path.read_bytes() for word in words):
                found.append(int(path.parent.name))
    return found


@pytest.fixture
def stuck(project, cache):
    """A process whose compilers, for the kernel and for the native library, wait on a pipe."""
    os.mkfifo(pipe := project.folder / "pipe")
    project.write("main.py", STUCK)
    project.environment["CXX"] = shlex.join(["g++", "-include", str(pipe)])
    process = project.start("main.py")
    try:
        wait_until(lambda: len(processes_naming("cc1plus", pipe)) == 2)
        yield process, pipe
    finally:
        process.kill()
        process.communicate()
        for number in processes_naming(pipe):
            with suppress(ProcessLookupError):
                os.kill(number, signal.SIGKILL)


def test_ctrl_c_during_a_compile_leaves_nothing(project, cache, stuck):
    process, pipe = stuck
    process.send_signal(signal.SIGINT)
    assert project.output(process) == "no child\n42"
    wait_until(lambda: not processes_naming(pipe))
    assert not scratch_in(cache)


def test_a_process_killed_during_a_compile_blocks_nobody(project, cache, stuck):
    stuck[0].kill()
    stuck[0].wait()
    project.environment["CXX"] = shlex.join(find_compiler().command)
    assert project.run("main.py") == "42"
    assert len(scratch_in(cache)) == 2
    for folder in scratch_in(cache):
        os.utime(folder, (0, 0))
    Cache(cache, limit=1 << 30).trim()
    assert not scratch_in(cache)


FULL_DISK = """
    import errno, itertools, os, resource, sys
    from dslc import DeviceError, kernel

    def attempt():
        number = next(numbers)  # so that nothing is found in the cache
        try:
            assert kernel(lambda x: x + number)(1) == 1 + number
            return "right"
        except DeviceError as error:
            assert "DSLC_CACHE_DIR" in str(error) and "bug in dslc" not in str(error), error
            return str(error)

    def fill_up(event, arguments):
        global room
        if event in ("os.mkdir", "os.rename") and os.path.basename(arguments[0]).startswith("dslc-"):
            room -= 1
        elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            room -= 1
        else:
            return
        if room < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    numbers = itertools.count(2)
    assert attempt() == "right"
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    for size in (0, 100, 2000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, most))
        outcome = attempt()
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        assert "File too large" in outcome or "File size limit" in outcome, outcome

    room, outcomes = 1 << 30, set()
    sys.addaudithook(fill_up)
    for writes in itertools.count():
        room = writes
        outcome = attempt()
        assert outcome == "right" or "No space left" in outcome, outcome
        if room >= 0:
            break
        outcomes.add(outcome == "right")
    print(writes > 10, sorted(outcomes), outcome)
"""


def test_a_disk_that_fills_at_each_write_in_turn(project, cache):
    project.write("main.py", FULL_DISK)
    assert project.run("main.py") == "True [False, True] right"
    assert not scratch_in(cache)


LITTLE_MEMORY = """
    import contextlib, io, mmap, os, resource, threading
    import numpy as np
    import pytest
    from dslc import kernel, parallel
    from dslc.runtime import library

    MEGABYTE = 1 << 20

    @kernel
    def work(x, in_plan, in_worker, prints):
        common = np.empty(in_plan, np.uint8)
        common[x[0]] = 1
        total = 0
        for i in parallel(len(x)):
            own = np.empty(in_worker if i == len(x) - 1 else 1, np.uint8)
            own[x[i]] = 1
            total += int(own[x[0]] * common[x[i]])
        for i in range(prints):
            print(i)
        return total

    def address_space():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[0]) * mmap.PAGESIZE

    @contextlib.contextmanager
    def room(size):
        _, most = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (address_space() + size, most))
        yield
        resource.setrlimit(resource.RLIMIT_AS, (most, most))

    def threads():
        return set(os.listdir("/proc/self/task"))

    x = np.zeros(100_000, np.int64)
    threading.stack_size(4 * MEGABYTE)  # which the C library will not reuse for a thread of ours
    warming = threading.Thread(target=work, args=(x[:1], 1, 1, 0))
    warming.start()
    warming.join()
    before = threads()
    library.load().configure(4)
    with room(MEGABYTE // 8):  # for no thread, not even the watchdog
        assert work(x, 1, 1, 0) == len(x)
    assert not threads() - before

    library.load().configure(4)
    library.load().note_main_thread(threading.get_ident())
    with room(24 * MEGABYTE):  # for the watchdog and one worker
        assert work(x, 1, 1, 0) == len(x)
    assert len(threads() - before) == 2

    with room(300 * MEGABYTE):
        for sizes in [(400 * MEGABYTE, 1), (100 * MEGABYTE, 400 * MEGABYTE)] * 4:
            with pytest.raises(MemoryError, match="work could not allocate an array"):
                work(x, *sizes, 0)
        assert work(x, 100 * MEGABYTE, 1, 0) == len(x)

    work(x, 60 * MEGABYTE, 1, 0)  # which is kept for the next call, unless that needs the room
    with room(100 * MEGABYTE):
        assert work(x, 140 * MEGABYTE, 1, 0) == len(x)

    with room(MEGABYTE), contextlib.redirect_stdout(io.StringIO()) as output:
        with pytest.raises(MemoryError, match="no memory left for what it prints"):
            work(x[:1], 1, 1, 10_000_000)
    assert output.getvalue().split() == list(map(str, range(1000)))

    print("done")
"""


def test_a_process_that_is_short_of_memory(project):
    project.write("main.py", LITTLE_MEMORY)
    assert project.run("main.py") == "done"
