"""Faults in textual IR, and the verifier's rules."""

from dataclasses import replace

import pytest

from dslc.ir import nodes
from dslc.ir.artifact import Message
from dslc.ir.errors import CompileError, Location
from dslc.ir.nodes import Const, Kernel, Let, Level, Op, Param, Program, Var
from dslc.ir.parser import parse_program
from dslc.ir.types import BOOL, F32, I8, I64
from dslc.ir.verify import InvalidIR, verify


def refusal(text):
    with pytest.raises(CompileError) as caught:
        parse_program(text)
    return caught.value


def in_body(level, statement):
    header = f"{level} f(a: f32, x: f32[n], grid: i32[h, w], half: f16[m])"
    return f"{header} {{\n  var t: f32 = 0\n  {statement}\n}}\n"


def test_an_error_shows_its_line_with_a_caret():
    lines = str(refusal(in_body("logical", "x[0] = 2 * (a + n)"))).splitlines()
    assert lines[0] == "the operands of `add` differ in type: f32 and i64"
    assert lines[1].endswith(":3")
    assert lines[2:] == ["    x[0] = 2 * (a + n)", "                ^^^^^"]


def test_an_error_names_the_file():
    with pytest.raises(CompileError, match=r"tests\.ir:1\n    logical\n"):
        parse_program("logical", file="tests.ir")


def test_an_unknown_version_is_refused_whatever_follows():
    error = refusal("# from the future\nversion 2\n(module)")
    assert error.cause == "unknown IR version 2"
    assert str(error).splitlines()[2:4] == ["    version 2", "            ^"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the text ends too soon"),
        ("logical f() {", "the text ends too soon"),
        ("physical f() {}", "there is no level `physical`"),
        ("options speed=1\nlogical f() {}", "there is no option `speed`"),
        ("options exact=1\nlogical f() {}", "`exact` cannot have this value"),
        ("options block=8\nlogical f() {}", "`block` cannot have this value"),
        ("logical f(x: f32[:]) {}", "names each of its extents"),
        ("logical f(x: f32[n], y: f32[n]) {}", "`n` is already defined"),
        ("logical f(x: sparse f32[n]) {}", "`sparse` is no layout or space"),
        ("logical f(x: f32[n] strides [a, b]) {}", "needs 1 extents and strides"),
        ("logical f(var a: f32) {}", "the parameter `a` is mutable"),
        ("logical f(x: f32[n]) { guard x[0] > 0\n}", "a guard cannot read an array"),
        ("logical f(x: f32[n]) { guard n\n}", "a guard must be bool"),
        ("logical f() -> f32[:] { return 1 }", "must give (array), not (scalar)"),
        ("lane f(x: f32[n]) -> f32[:] { return x }", "must give (array, scalar, scalar, scalar)"),
        ("logical f() {}\nkernel k() {}", "a logical program has no kernels"),
        ("tile f() {}\nkernel k() {}\nkernel k() {}", "two kernels have the same name"),
        ("tile f(a: f32) {}\nkernel k() { let b = a }", "`a` is not defined here"),
        ("tile f() {}\nkernel k() block [0] {}", "all positive"),
        ("tile f() {}\nkernel k(x: f32[n]) {}", "has only a type"),
        ("tile f() {}\nkernel k(var a: f32) { a = 1 }", "cannot change its parameter `a`"),
        ("tile f() {}\nkernel k() { launch k[1]() }", "a kernel cannot launch"),
        ("tile f() {}\nkernel k() { return 1 }", "must give (), not (scalar)"),
        ("tile f() { launch k[]() }\nkernel k() {}", "one to three extents"),
        ("tile f() { launch k[1]() }\nkernel k(a: f32) {}", "takes 1 arguments, not 0"),
        ("tile f() { launch k[1](2) }\nkernel k(a: f32) {}", "the argument for `a` has the wrong type"),
        ("logical f() { let a = " + "-" * 5000 + "1 }", "nests more than 500 deep"),
    ],
    ids=lambda value: value[:40],
)
def test_faults_in_programs(text, cause):
    assert cause in refusal(text).cause


@pytest.mark.parametrize(
    ("level", "statement", "cause"),
    [
        # The text
        ("logical", "t = a ?", "unexpected `?`"),
        ("logical", "t = a +", "the line ends too soon"),
        ("logical", "let c = 1 < n < 3", "unexpected `<`"),
        ("logical", r'print("\q")', "not valid JSON"),
        ("logical", "let b: f33 = 1", "there is no type `f33`"),
        ("logical", "x[0, lanes=4] = a", "`lanes=` has no meaning here"),
        ("logical", "x[0, continues=1] += a", "`continues=` is `true` or `false`"),
        ("logical", "for i in 0..n step n {}", "expected a whole number"),
        ("logical", 'check true else Error[1]("")', "only `captured` takes an index"),
        ("logical", "carry u: f32[n]", "no extents of its own"),
        # Scopes
        ("logical", "t = b", "`b` is not defined here"),
        ("logical", "if true { let b = a }; t = b", "`b` is not defined here"),
        ("logical", "for i in 0..i {}", "`i` is not defined here"),
        ("logical", "let a = 1", "`a` is already defined"),
        ("logical", "t = x", "`x` is an array"),
        ("logical", "t = a[0]", "`a` is not an array"),
        # Types
        ("logical", "let b: u8 = 256", "256 is not a value of type u8"),
        ("logical", "let b: i32 = 0.5", "0.5 is not a value of type i32"),
        ("logical", "t = 1e39", "1e39 is not a value of type f32"),
        ("logical", "t = true", "true is not a value of type f32"),
        ("logical", "t = frobnicate(a)", "there is no operation `frobnicate`"),
        ("logical", "t = sqrt(a, a)", "takes 1 operands, not 2"),
        ("logical", "t = a << a", "`shl` does not take f32"),
        ("logical", "half[0] = half[0] + half[1]", "narrow floats are computed in f32"),
        ("logical", "t = select(n, a, a)", "the condition of `select` must be bool"),
        ("logical", "t = bitcast(n)", "`bitcast` needs a type"),
        ("logical", "t = bitcast.f32(n)", "`bitcast` of i64 cannot give f32"),
        ("logical", "t = n", "the value of `t` must be f32, not i64"),
        ("logical", "let b: f32 = n", "the value of `b` must be f32, not i64"),
        ("logical", "t += n", "the value of `t` must be f32, not i64"),
        ("logical", "t &= a", "`and` does not take f32"),
        ("logical", "x[0] = n", "a value stored in `x` must be f32"),
        ("logical", "x[a] = a", "an index must be an integer"),
        ("logical", "if n {}", "a condition must be bool"),
        ("logical", "while a {}", "a condition must be bool"),
        ("logical", "check n", "a condition must be bool"),
        ("logical", "for i: i32 in 0..n {}", "the stop of `i` must be i32"),
        ("logical", "for i: f32 in 0..a {}", "a loop variable must be an integer"),
        ("logical", "for i in 0..n step 0 {}", "a step cannot be zero"),
        ("logical", "alloc b: f32[a]", "an extent must be an integer"),
        ("logical", "atomic add(x[0], n)", "must be f32, not i64"),
        ("logical", "atomic cas(x[0], a)", "only `cas`, has `expected`"),
        ("logical", "atomic sub(x[0], a)", "`sub` is not a reduction"),
        ("logical", 'print("{}", half[0])', "a message cannot show f16"),
        ("logical", 'check true else ("no class")', "a check needs an exception"),
        ("logical", "view v: f32[n] = x[0] along (1)", "`x` has no axis 1"),
        ("logical", "view v: f32[n] = x[0] along ()", "needs 1 extents, axes and steps"),
        ("logical", "view v: i32[n] = x[0] along (0)", "must hold f32"),
        ("lane", "t = reduce_add(a)", "takes a vector"),
        ("lane", "t = extract(x[0, lanes=4], n)", "must be i32"),
        ("lane", "let v = f32x8(x[0, lanes=4])", "cannot give f32x8"),
        ("lane", "let v = broadcast.i32x8(a)", "cannot give i32x8"),
        ("lane", "let v = x[0, lanes=4, mask=true_boolx8]", "the mask must be boolx4"),
        ("lane", "x[lane_index.i32x4()] = a", "does not suit 1 lanes"),
        # Mutation and control
        ("logical", "a = 1", "`a` is not mutable"),
        ("logical", "bind x = x", "`x` is not a carried array"),
        ("logical", "carry u: f32[:, :]; bind u = x", "differ in dtype or rank"),
        ("logical", "carry u: f32[:]; bind u, u = x, x", "a target twice"),
        ("logical", "carry u: f32[:]; parallel i in 0..n { bind u = x }", "cannot set the outer `u`"),
        ("logical", "parallel i in 0..n { t = a }", "cannot set the outer `t`"),
        ("logical", "parallel i in 0..n { t += a; x[i] = t }", "reduce `t`, and use it otherwise"),
        ("tile", "lanes i in 0..n width 8 { t += a; t *= a }", "reduce `t`, and use it otherwise"),
        ("logical", "break", "`break` is outside a loop"),
        ("logical", "if true { continue }", "`continue` is outside a loop"),
        ("logical", "while true { parallel i in 0..n { break } }", "`break` leaves independent iterations"),
        ("logical", "parallel i in 0..n { for j in 0..n { return } }", "`return` leaves independent"),
        # Levels
        ("logical", "grid[0] = 1", "`grid` takes 2 indices here, not 1"),
        ("tile", "grid[0, 0, 0] = 1", "`grid` takes 2 indices here, not 3"),
        ("lane", "grid[0, 0] = 1", "`grid` takes 1 indices here, not 2"),
        ("lane", "alloc b: f32[n, n]", "`b` takes 1 extents here, not 2"),
        ("logical", "lanes i in 0..n width 8 {}", "the logical level has no `Lanes`"),
        ("logical", "launch k[1]()", "the logical level has no `Launch`"),
        ("tile", "parallel i in 0..n {}", "the tile level has no `Parallel`"),
        ("tile", "let v = x[0, lanes=4]", "the tile level has no vectors"),
        ("lane", "t += a", "the lane level has no `Accumulate`"),
        ("lane", "x[0] += a", "the lane level has no `Update`"),
        ("lane", "view v: f32[n] = x[0] along (0)", "the lane level has no `View`"),
        ("lane", "launch k[1]()", "there is no kernel `k`"),
        ("lane", "barrier", "outside a kernel"),
        ("logical", "alloc b: shared f32[4]", "outside a kernel"),
        ("lane", "let i = thread_idx_x.i32()", "outside a kernel"),
    ],
)
def test_faults_in_statements(level, statement, cause):
    error = refusal(in_body(level, statement))
    assert cause in error.cause
    assert error.at.line == 3


@pytest.mark.parametrize(
    ("level", "statement"),
    [
        ("logical", "parallel i in 0..n { x[i] = t; continue }"),
        ("logical", "parallel i in 0..n { t += a; t += x[i] }; x[0] = t"),
        ("logical", "parallel i in 0..n { var s = a; parallel j in 0..n { s += a }; s = s * a }"),
        ("logical", "parallel i in 0..n { for j in 0..n { break } }"),
        ("tile", "grid[0, 0] = grid[0]"),
    ],
)
def test_what_the_rules_allow(level, statement):
    assert parse_program(in_body(level, statement)).level is Level(level)


A, B = Var("a", I64), Var("b", I64)
ONE, TRUE = Const(1, I64), Const(True, BOOL)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ([Let(A, B)], "`b` is not defined here"),
        ([Let(A, A)], "`a` is not defined here"),
        ([nodes.If(TRUE, (Let(A, ONE),)), Let(B, A)], "`a` is not defined here"),
        ([nodes.If(TRUE, (Let(A, ONE),), (Let(A, ONE),))], "`a` is defined twice"),
        ([Let(A, Op("add", (ONE, Const(1.0, F32)), I64))], "differ in type"),
        ([Let(A, Op("lt", (ONE, ONE), I64))], "`lt` of i64 cannot give i64"),
        ([Let(Var("c", F32), Const(0.1, F32))], "0.1 is not a value of type f32"),
        ([Let(Var("c", F32), Const(1, F32))], "1 is not a value of type f32"),
        ([Let(Var("c", I8), Const(128, I8))], "128 is not a value of type i8"),
        ([nodes.For(Var("i", I64, mutable=True), ONE, ONE, 1, ())], "`i` is mutable"),
        ([nodes.Print(Message("{}", ("int",)))], "one type for each value"),
    ],
)
def test_faults_that_only_a_pass_can_make(body, cause):
    with pytest.raises(InvalidIR, match=cause):
        verify(Program("f", (), tuple(body)))


def test_a_kernel_may_take_the_plans_symbols_but_not_define_them():
    program = Program("f", (Param(A, 1),), (), level=Level.TILE, kernels=(Kernel("k", (A,), (Let(B, A),)),))
    verify(program)
    with pytest.raises(InvalidIR, match="`a` is defined twice"):
        verify(replace(program, kernels=(Kernel("k", (), (Let(A, ONE),)),)))


def test_the_verifier_shows_the_statement_and_its_source():
    with pytest.raises(InvalidIR) as caught:
        verify(Program("f", (), (Let(A, B, at=Location("k.py", 7)),)))
    assert str(caught.value) == "invalid IR: `b` is not defined here\n  in: let a: i64 = b\n  k.py:7"
