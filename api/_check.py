"""Runs one call on a device, and judges the outcome by what the oracle expects."""

from __future__ import annotations

import inspect
import io
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np

from dslc._kernel import Kernel
from dslc._launch import Triple
from dslc._oracle.comparison import Comparison, compare, error_text
from dslc._oracle.conversions import Rules
from dslc._oracle.expectation import Call, Expectation, Threads, expect, named_outputs
from dslc.dsl.threads import warp_size
from dslc.ir.errors import CompileError, DeviceError, RaceError
from dslc.ir.hardware import Gpu, Hardware, Tensix
from dslc.ir.options import Options
from dslc.runtime.devices import find_device
from dslc.runtime.sim.settings import simulating

Outcome = dict[str, Any] | Exception

_REPEATS = 4  # of a deterministic call, each with another schedule
_PRODUCT_ERRORS = {"full": 0.0, "hifi2": 2.0**-5, "lofi": 2.0**-3}  # of Tensix's matrix unit


class Status(Enum):
    EXACT = "exact"
    AGREES = "agrees"
    UNSURE = "unsure"
    REFUSED = "refused"
    UNAVAILABLE = "unavailable"
    FAILED = "FAILED"


@dataclass(frozen=True, slots=True)
class Verdict:
    device: str
    status: Status
    details: list[str]
    compared: int = 0


@dataclass(frozen=True, slots=True)
class Trial:
    """One call of a kernel. `fresh_call` gives equal arguments each time; `launch` is a grid and a block."""

    kernel: Kernel[..., Any]
    fresh_call: Callable[[], Call]
    launch: tuple[Triple, Triple] | None = None
    _expectations: dict[tuple[Rules, int], Expectation] = field(default_factory=dict)

    def expectation(self, device: str = "cpu") -> Expectation:
        """Devices differ in the size of their warps, and in how their vector and matrix units round."""
        hardware = find_device(device).hardware
        size = hardware.warp_size if self.launch and isinstance(hardware, Gpu) else int(warp_size)
        rules = _rules(self.kernel._options, hardware)
        if (rules, size) not in self._expectations:
            threads = Threads(*self.launch, size) if self.launch else None
            self._expectations[rules, size] = expect(self.kernel.__wrapped__, self.fresh_call, rules, threads)
        return self._expectations[rules, size]


def _rules(options: Options, hardware: Hardware) -> Rules:
    on_tiles = isinstance(hardware, Tensix) and not options.exact
    product_error = _PRODUCT_ERRORS.get(options.fidelity, 2.0**-6) if on_tiles else 0.0
    tf32 = isinstance(hardware, Gpu) and options.fidelity == "tf32"
    return Rules(options.float, options.exact, options.fast_math, on_tiles, product_error, tf32)


def judge(trial: Trial, device: str) -> Verdict:
    expected, options = trial.expectation(device), trial.kernel._options
    # Such a kernel has no right answer, and an unchecked fault could harm this process.
    if faults := [e for e, _ in expected.errors if isinstance(e, RaceError) or options.unchecked]:
        return Verdict(
            device, Status.FAILED, [f"not run, since Python raises {type(faults[0]).__name__}: {faults[0]}"]
        )
    try:
        outcomes = list(_outcomes(trial, device))
    except CompileError as error:  # the CPU takes the whole language, and each GPU lists its limits
        status = Status.FAILED if find_device(device).target == "cpu" else Status.REFUSED
        place = f"line {error.at.line}: " if error.at else ""
        return Verdict(device, status, [place + error.cause, *([f"fix: {error.fix}"] if error.fix else [])])
    except DeviceError as error:
        return Verdict(device, Status.FAILED if _works(device) else Status.UNAVAILABLE, [str(error)])
    except RaceError as error:
        return Verdict(device, Status.FAILED, [f"RaceError: {error}"])
    comparisons = [compare(expected, outcome, signed_zeros=options.exact) for outcome in outcomes]
    worst = max(
        comparisons, key=lambda each: (bool(each.mismatches), not each.is_conclusive, not each.is_exact)
    )
    if options.deterministic and not worst.mismatches:
        _require_same_bits(worst, outcomes)
    passed = Status.EXACT if worst.is_exact else Status.AGREES if worst.is_conclusive else Status.UNSURE
    status = Status.FAILED if worst.mismatches else passed
    return Verdict(device, status, worst.mismatches or worst.remarks, worst.compared)


def _outcomes(trial: Trial, device: str) -> Iterator[Outcome]:
    yield _outcome(trial, device)
    is_simulated = device.partition(":")[0].endswith("-sim")
    for seed in range(1, _REPEATS if trial.kernel._options.deterministic else 1 + is_simulated):
        with simulating(schedule=seed):
            outcome = _outcome(trial, device)
        yield outcome


def _outcome(trial: Trial, device: str) -> Outcome:
    kernel, expected, (args, kwargs) = trial.kernel.on(device), trial.expectation(device), trial.fresh_call()
    bound = inspect.signature(kernel.__wrapped__, follow_wrapped=False).bind(*args, **kwargs)
    bound.apply_defaults()
    saved = {name: array.copy() for name, array in expected.hidden.items()}
    try:
        with redirect_stdout(io.StringIO()):
            result = (kernel[trial.launch] if trial.launch else kernel)(*args, **kwargs)
        outputs = named_outputs(bound.arguments, result) | expected.hidden
        return {
            name: value.copy() if saved and isinstance(value, np.ndarray) else value
            for name, value in outputs.items()
        }
    except (CompileError, DeviceError, RaceError):
        raise
    except Exception as error:
        return error
    finally:
        for name, array in saved.items():  # the next run must start from the same globals
            expected.hidden[name][...] = array


def _require_same_bits(comparison: Comparison, outcomes: list[Outcome]) -> None:
    def bits(outcome: Outcome) -> dict[str, object]:
        if isinstance(outcome, Exception):
            return {"the error": error_text(outcome).partition(":")[0]}
        return {name: np.asarray(value).tobytes() for name, value in outcome.items()}

    first, *others = map(bits, outcomes)
    if names := [name for name in first if any(other.get(name) != first[name] for other in others)]:
        comparison.mismatches.append(
            f"{', '.join(names)} changed from run to run, despite deterministic=True"
        )
    else:
        comparison.remarks.append(f"the same bits in {len(outcomes)} runs")


def _probe(out: Any) -> None:
    out[0] = 1


def _works(device: str) -> bool:
    """Tells a missing toolchain from one that refuses what dslc emitted."""
    try:
        Kernel(_probe, Options(), device)(np.zeros(1, np.int32))
    except DeviceError:
        return False
    return True
