"""Runs fuzzed kernels on devices against the oracle, several to a translation unit."""

import traceback
import warnings
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from unittest.mock import patch

import dslc
from dslc._check import Status, Trial, Verdict, judge
from dslc._translate import translate, with_examples
from dslc.codegen.targets import compile_program
from dslc.ir.artifact import Version
from dslc.ir.options import PASS_NAMES
from dslc.runtime.devices import find_device
from fuzz.cases import Case, define

# No call that the oracle can afford is large enough for threads or for tuning. The option `small` says it is.
_SMALL_THRESHOLDS = {
    "dslc.passes.cpu.shares._WORK_PER_SHARE": 64,
    "dslc.passes.gpu.stage.costs._FEWEST_PER_CORE": 0,
    "dslc.passes.independence.gains._UPDATES_PER_ELEMENT": 0,
    "dslc.passes.sizes.LARGE_CALL": 256,
}


@dataclass(frozen=True)
class Finding:
    case: Case
    verdict: Verdict

    def __str__(self):
        return "\n".join(
            [f"# {self.verdict.device}: {text}" for text in self.verdict.details] + [str(self.case)]
        )


@dataclass
class Tally:
    kernels: int = 0
    raising: int = 0  # kernels in which the oracle meets an error
    rejected: Counter = field(default_factory=Counter)  # by the front end, for each cause
    verdicts: Counter = field(default_factory=Counter)  # kernels, for each device and status
    fired: Counter = field(default_factory=Counter)  # units that a pass changed, for each device and pass
    findings: list[Finding] = field(default_factory=list)


class Unit:
    """One kernel that calls each of `cases` in turn, so that they are compiled together."""

    def __init__(self, cases):
        self.cases = cases
        source, name = "\n".join(case.source for case in cases), cases[0].name
        if len(cases) > 1:
            lists = [", ".join(f"{case.name}_{each.name}" for each in case.parameters) for case in cases]
            calls = "".join(f"{case.name}({names}), " for case, names in zip(cases, lists, strict=True))
            source, name = f"{source}\ndef unit({', '.join(lists)}):\n    return {calls}\n", "unit"
        options = dict(cases[0].options)
        options.pop("floats", None)  # it only steers the generator
        self._thresholds = _SMALL_THRESHOLDS if options.pop("small", False) else {}
        self.kernel = dslc.kernel(define(source, name), **options)
        calls = range(max(len(case.sizes) for case in cases))
        self.trials = [Trial(self.kernel, partial(self._call, number)) for number in calls]

    def _call(self, number):
        return tuple(value for case in self.cases for value in case.arguments(number)), {}

    @contextmanager
    def _tuned(self):
        with ExitStack() as stack, warnings.catch_warnings(action="ignore", category=dslc.SerialWarning):
            for name, value in self._thresholds.items():
                stack.enter_context(patch(name, value))
            yield

    def without(self, pass_name):
        """The oracle's work is kept, since it knows nothing of passes."""
        unit = Unit(
            [replace(case, options=(*case.options, ("disable", (pass_name,)))) for case in self.cases]
        )
        for mine, theirs in zip(self.trials, unit.trials, strict=True):
            theirs._expectations.update(mine._expectations)
        return unit

    def fired(self, device):
        """The passes that leave a remark, and without which the code would differ. This needs no C++."""
        found = find_device(device)
        program, captures = translate(self.kernel.__wrapped__, self._call(0)[0], self.kernel._options)
        program = with_examples(program, captures.values)

        def compiled(*names):
            changed = replace(program, options=replace(program.options, disable=names))
            with self._tuned():
                return compile_program(changed, found.target, Version.FAST, found.hardware)

        on = compiled()
        origins = {remark.origin for remark in on.remarks}
        return [name for name in PASS_NAMES if name in origins and compiled(name).source != on.source]

    def rejection(self):
        try:
            translate(self.kernel.__wrapped__, self._call(0)[0], self.kernel._options)
        except dslc.CompileError as error:
            return error
        return None

    @property
    def expected(self):
        return [trial.expectation() for trial in self.trials]

    def verdict(self, device):
        """The worst of its calls'."""
        verdicts = []
        for trial, expected in zip(self.trials, self.expected, strict=True):
            if expected.dependences:
                return Verdict("python", Status.FAILED, [str(expected.dependences[0])])
            with self._tuned():
                verdicts.append(judge(trial, device))
            if verdicts[-1].status not in (Status.EXACT, Status.AGREES, Status.UNSURE):
                break
        return max(verdicts, key=lambda verdict: list(Status).index(verdict.status))


def try_cases(cases, devices, tally, *, each_off=False):
    """`cases` have the same options. One that may raise runs alone, since it would cut the others short.

    With `each_off`, they run again without each pass that changed them.
    """
    together = []
    for case in cases:
        unit = Unit([case])
        try:
            if error := unit.rejection():
                tally.rejected[error.cause] += 1
                continue
            raises = any(expected.errors for expected in unit.expected)
        except Exception:  # a fault of the front end or the oracle must not end a long run
            tally.findings.append(Finding(case, Verdict("python", Status.FAILED, [traceback.format_exc()])))
            continue
        tally.kernels += 1
        tally.raising += raises
        # Overlapping arguments put the whole unit on one thread.
        if raises or any(parameter.same_as for parameter in case.parameters):
            _try([unit], devices, tally, each_off)
        else:
            together.append(unit)
    if together:
        _try(together, devices, tally, each_off)


def _try(units, devices, tally, each_off):
    whole = units[0] if len(units) == 1 else Unit([unit.cases[0] for unit in units])
    for device in devices:
        verdict = whole.verdict(device)
        if len(units) > 1 and verdict.status in (Status.FAILED, Status.REFUSED):
            found = len(tally.findings)
            for unit in units:
                _try([unit], [device], tally, each_off)
            if verdict.status is Status.FAILED and len(tally.findings) == found:
                tally.findings.append(Finding(_as_one(whole), verdict))
            continue
        tally.verdicts[device, verdict.status] += len(units)
        if verdict.status is Status.FAILED:
            tally.findings.append(Finding(whole.cases[0], verdict))
        elif each_off and verdict.status in (Status.EXACT, Status.AGREES, Status.UNSURE):
            for name in whole.fired(device):
                tally.fired[device, name] += 1
                if whole.without(name).verdict(device).status is Status.FAILED:
                    _try([unit.without(name) for unit in units], [device], tally, False)


def _as_one(unit):
    """Only for showing a fault that needs the kernels together."""
    first = unit.cases[0]
    return Case("unit", "\n".join(map(str, unit.cases)), (), ({},), first.options)
