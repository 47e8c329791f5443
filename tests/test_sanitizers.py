"""The examples' CPU code and the native library, under AddressSanitizer and UBSan."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
SANITIZE = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"


def runtime_of(sanitizer):
    path = subprocess.check_output(["g++", f"-print-file-name=lib{sanitizer}.so"], text=True).strip()
    assert Path(path).is_file(), f"g++ has no lib{sanitizer}"
    return path


# The sanitizer cannot see into masked instructions. SSE has none.
# At -O0 each access of the source happens, and compiling is quickest.
@pytest.mark.skipif((sys.platform, os.uname().machine) != ("linux", "x86_64"), reason="needs x86-64 Linux")
@pytest.mark.one_in(3)
@pytest.mark.parametrize(("instruction_set", "level"), [("", "-O0"), ("", "-O2"), ("sse", "-O0")])
def test_the_examples_are_clean_and_planted_faults_are_found(instruction_set, level):
    environment = {
        "CXX": f"""env -u LD_PRELOAD sh -c 'exec g++ "$@" {level} {SANITIZE}' g++""",
        "DSLC_CPU": instruction_set,
        "LD_PRELOAD": f"{runtime_of('asan')} {runtime_of('ubsan')}",
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16:symbolize=0",
    }
    files = TESTS / "test_examples.py", TESTS / "sanitized.py"
    done = subprocess.run(
        # A finding ends the process, so pytest must not be holding its words.
        [sys.executable, "-m", "pytest", "-q", "--capture=sys", "-pno:cacheprovider", "--device=cpu", *files],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=290,
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[:4000]
