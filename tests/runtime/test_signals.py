import platform
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads its memory in /proc")

SCENARIOS = [
    "an_endless_loop",
    "a_long_serial_loop",
    "a_huge_parallel_loop",
    "an_endless_lane",
    "an_endless_iteration_on_a_worker_and_its_memory",
    "a_fault_before_an_endless_iteration",
    "a_thread_level_kernel",
    "a_huge_product",
    "a_loop_that_lives_in_the_runtime",
    "the_first_prints_are_shown",
    "a_handler_that_returns",
    "a_handler_that_calls_kernels",
    "a_handlers_kernel_leaves_prints_in_order",
    "a_handler_that_forks",
    "another_signal_with_its_own_exception",
    "an_ignored_signal",
    "a_handler_installed_for_each_cell",
    "a_kernel_on_another_thread",
    "the_child_of_a_fork",
    "the_rounding_mode",
    "a_program_that_uses_our_signal",
    *["a_simulator"] * (platform.machine() == "x86_64"),
]


def test_signals_during_a_kernel():
    """One test, so that parallel workers do not each run the script."""
    script = Path(__file__).with_name("signal_scenarios.py")
    done = subprocess.run([sys.executable, script, *SCENARIOS], capture_output=True, text=True, timeout=300)
    assert done.stdout.splitlines() == [f"passed {name}" for name in SCENARIOS], done.stderr
