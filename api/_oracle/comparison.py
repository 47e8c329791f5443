"""Compares what a device gave with what the oracle expects."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dslc._oracle.expectation import Expectation, Output, fields
from dslc._oracle.kinds import sized
from dslc._oracle.memory import NDArray
from dslc._oracle.numbers import UNBOUNDED, distance

_MOST_UNJUDGED = 0.1


@dataclass(slots=True)
class Comparison:
    mismatches: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    is_exact: bool = True
    compared: int = 0  # elements that had a value to meet
    is_conclusive: bool = True  # unless much of some output differs where any value must be allowed


def error_text(error: BaseException) -> str:
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__


def compare(expected: Expectation, outcome: dict[str, Any] | Exception, *, signed_zeros: bool) -> Comparison:
    """`outcome` has the outputs by name, or is the error that the device raised."""
    comparison = Comparison()
    if expected.errors or isinstance(outcome, Exception):
        _compare_errors(comparison, expected, outcome if isinstance(outcome, Exception) else None)
        return comparison
    given = {key: part for name, value in outcome.items() for key, part in fields(name, value)}
    if given.keys() != expected.outputs.keys():
        comparison.mismatches.append(
            f"it gives {', '.join(given)}; Python gives {', '.join(expected.outputs)}"
        )
        return comparison
    with np.errstate(all="ignore"):
        for name, output in expected.outputs.items():
            _compare_output(comparison, name, given[name], output, signed_zeros)
    return comparison


def _compare_errors(comparison: Comparison, expected: Expectation, error: Exception | None) -> None:
    if any(type(error) is type(possible) for possible, _ in expected.errors) and _names_its_index(
        expected, error
    ):
        comparison.remarks.append(f"raises {type(error).__name__}, as Python does")
        return
    ours = f"raises {error_text(error)}" if error else "raises nothing"
    pythons = error_text(expected.errors[0][0]) if expected.errors else "nothing"
    # An error of dslc's own, such as a race, is never a path of the function.
    if expected.doubt and not type(error).__module__.startswith("dslc."):
        comparison.is_exact = comparison.is_conclusive = False
        comparison.remarks.append(f"{ours}, and Python {pythons}; {_cause(expected.doubt)} may decide that")
    else:
        comparison.mismatches.append(f"{ours}; Python raises {pythons}")


def _names_its_index(expected: Expectation, error: Exception | None) -> bool:
    """Outside `parallel` loops one error comes first, and a device must find that one."""
    (first, _), *others = expected.errors
    index = vars(first).get("index")
    return index is None or bool(others or expected.doubt) or f"index {index} " in str(error)


def _cause(slack: float) -> str:
    return "rounding" if slack == UNBOUNDED else "order"


def _compare_output(
    comparison: Comparison, name: str, given: Any, output: Output, signed_zeros: bool
) -> None:
    values, wanted = np.asarray(given), output.values
    is_same_class = isinstance(given, np.ndarray) if output.type is np.ndarray else type(given) is output.type
    if not is_same_class or values.dtype != wanted.dtype:
        ours, pythons = _type_text(type(given), values), _type_text(output.type, wanted)
        comparison.mismatches.append(f"{name} is of type {ours}; Python gives {pythons}")
        return
    if values.shape != wanted.shape:
        complaint = f"{name} has the shape {values.shape}; Python gives {wanted.shape}"
        is_open = output.slack.size and not (output.slack < UNBOUNDED).any()
        (comparison.remarks if is_open else comparison.mismatches).append(complaint)
        comparison.is_exact = comparison.is_conclusive = False
        return
    same, is_bounded = _same(values, wanted, signed_zeros), output.slack < UNBOUNDED
    wrong = np.array(~same & is_bounded)
    if sized(wanted.dtype).is_float:
        gap = np.abs(values.astype(np.float64) - wanted.astype(np.float64))
        wrong &= ~((gap <= output.slack) & (output.slack > 0))
    for index, rivals in output.rivals.items():
        gaps = ((_gap(values[index], rival.native(), signed_zeros), rival.slack) for rival in rivals)
        wrong[index] = all(gap > slack for gap, slack in gaps)
    comparison.compared += int(np.count_nonzero(is_bounded)) + len(output.rivals)
    comparison.is_exact &= bool(same.all())
    if wrong.any():
        comparison.mismatches.append(_mismatch(name, values, output, wrong))
    if count := np.count_nonzero(np.isnan(output.slack)):
        comparison.remarks.append(f"{_part(name, count, wanted)} on the order of atomics or colliding stores")
    if count := np.count_nonzero(np.isinf(output.slack) & ~same):
        comparison.is_conclusive &= int(count) <= _MOST_UNJUDGED * wanted.size
        comparison.remarks.append(
            f"{_part(name, count, wanted)} on rounding, unwritten memory or a missing lane"
        )


def _type_text(kind: type, values: NDArray) -> str:
    return (
        f"array of {values.dtype}"
        if issubclass(kind, np.ndarray)
        else f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")
    )


def _part(name: str, count: Any, whole: NDArray) -> str:
    return f"{name} depends" if count == whole.size else f"{count} of {whole.size} elements of {name} depend"


def _same(first: NDArray, second: NDArray, signed_zeros: bool) -> NDArray:
    if not sized(first.dtype).is_float:
        return np.asarray(first == second)
    a, b = first.astype(np.float64), second.astype(np.float64)
    equal = (a == b) & (np.signbit(a) == np.signbit(b)) if signed_zeros else a == b
    return np.asarray(equal | (np.isnan(a) & np.isnan(b)))


def _gap(first: Any, second: Any, signed_zeros: bool) -> float:
    if _same(np.asarray(first), np.asarray(second), signed_zeros):
        return 0.0
    return distance(float(first), float(second)) if sized(first.dtype).is_float else UNBOUNDED


def _mismatch(name: str, values: NDArray, output: Output, wrong: NDArray) -> str:
    index = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
    place = f"{name}[{', '.join(map(str, index))}]" if index else name
    if index in output.rivals:
        wanted = f"no iteration stores that, and the last stores {output.values[index]!s}"
    else:
        wanted = f"Python gives {output.values[index]!s}"
        wanted += f" ± {output.slack[index]:.2g}" if output.slack[index] else ""
    count = f" ({np.count_nonzero(wrong)} of {wrong.size} elements differ)" if index else ""
    return f"{place} is {values[index]!s}; {wanted}{count}"
