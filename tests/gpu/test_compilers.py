"""Real compilers accept the emitted text, without a warning or a spill."""

import re
from dataclasses import replace

import pytest
from example_kernels import KERNELS
from gpu import every_operation
from gpu.compilers import (
    ARCHITECTURES,
    SPILLING,
    assert_accepted,
    assert_source_accepted,
    assert_vendors_accept,
    compile_cuda,
    metal_warnings,
)
from gpu.corpus import CASES
from gpu.harness import CUDA, HIP, METAL, Case, floats

from dslc import parallel
from dslc.codegen.targets import compile_program
from dslc.ir.artifact import Version
from dslc.ir.hardware import describe

# In the general version these cover swaps, unaligned arrays and updates through overlapping arguments.
GENERAL = ("saxpy", "layouts", "scratch_arrays", "updates", "swapping", "gathering")
VERSIONS = [(name, version) for name in CASES for version in (Version.FAST, Version.CHECKED)]
VERSIONS += [(name, Version.GENERAL) for name in GENERAL]
OPERATIONS = dict(every_operation.programs(CUDA))  # the same programs as for HIP


@pytest.fixture(autouse=True)
def _without_verifying(monkeypatch):
    """`test_mapping` verifies the same programs."""
    monkeypatch.setenv("DSLC_VERIFY", "0")


def every_source(gpu):
    return {
        name: compile_program(program, gpu.target, Version.FAST, gpu).source
        for name, program in every_operation.programs(gpu)
    }


def machine(target, number):
    """Takes the architectures in turn, since all of them for every source would take too long."""
    names = ARCHITECTURES[target]
    return describe(target, names[number % len(names)])


@pytest.mark.parametrize(
    ("target", "arch"), [(target, arch) for target, names in ARCHITECTURES.items() for arch in names]
)
@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.one_in(5)
def test_vendors_compile_each_example(name, target, arch):
    assert_source_accepted(target, arch, KERNELS[name].source(target, arch=arch))


@pytest.mark.parametrize("target", ARCHITECTURES)
@pytest.mark.parametrize(("name", "version"), VERSIONS)
@pytest.mark.one_in(5)
def test_vendors_compile_each_construct(name, version, target):
    gpu = machine(target, VERSIONS.index((name, version)))
    assert_accepted(CASES[name].artifact(gpu, version), gpu.name)


@pytest.mark.parametrize("target", ARCHITECTURES)
@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.one_in(3)
def test_vendors_compile_each_operation_on_each_dtype(name, target):
    gpu = machine(target, list(OPERATIONS).index(name))
    assert_accepted(compile_program(OPERATIONS[name], target, Version.FAST, gpu), gpu.name)


@pytest.mark.parametrize("gpu", [CUDA, HIP], ids=lambda gpu: gpu.target)
@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (lambda source: source.replace("const int i", "int idle; const int i"), "warning.*idle"),
        (lambda source: source + SPILLING, "crowded spills"),
        (lambda source: source.replace("\nsaxpy(", "\nother("), "has {'other'}"),
    ],
    ids=["warning", "spill", "name"],
)
def test_a_vendors_complaint_fails_the_test(gpu, fault, complaint):
    artifact = CASES["saxpy"].artifact(gpu)
    with pytest.raises(AssertionError, match=complaint):
        assert_vendors_accept(replace(artifact, source=fault(artifact.source)), gpu)


def test_clang_has_no_warning_for_any_metal(tmp_path):
    sources = every_source(METAL)
    sources |= {f"example_{name}": kernel.source("metal") for name, kernel in KERNELS.items()}
    for name, version in VERSIONS:
        if version is not Version.CHECKED and CASES[name].on_metal:
            sources[f"{name}_{version.value}"] = CASES[name].artifact(METAL, version).source
    assert metal_warnings(sources, tmp_path) == ""
    wasteful = sources["example_saxpy"].replace("const int i =", "const int spare = 1;\n  const int i =")
    assert "unused variable" in metal_warnings({"wasteful": wasteful}, tmp_path)


@pytest.mark.parametrize("name", ["norm", "y1", "printf", "float4", "min", "größe"])
def test_a_kernel_may_have_any_name(name):
    case = CASES["saxpy"]
    program = replace(case.translated(case.arguments())[0], name=name)
    artifact = compile_program(program, "cuda", Version.FAST, CUDA)
    log, ptx = compile_cuda(artifact.source)
    assert log == ""
    assert re.findall(r"\.entry (\w+)", ptx) == re.findall(r"launch (\w+)", artifact.plan)


@pytest.mark.parametrize("exact", [False, True])
def test_exact_forbids_fusing_in_the_source_itself(exact):
    def chain(x, y):
        for i in parallel(len(x)):
            value = x[i]
            if i > 1:
                value *= y[i]
                value += 1
            x[i] = value * y[i] + 2

    artifact = Case(chain, lambda: (floats(3), floats(3)), {"exact": exact}).artifact(CUDA)
    ptx = compile_cuda(artifact.source)[1]
    # The assembler may still fuse a `mul` that names no rounding mode.
    assert ("fma." in ptx or "mul.f32" in ptx) != exact
