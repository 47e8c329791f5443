"""PyTorch's tensors as arguments and results, and kernels as its operators."""

import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import dslc
import train_rmsnorm as example
from dslc import Const, f32, kernel, parallel

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def ramp(*shape, dtype=torch.float32):
    return torch.arange(np.prod(shape, dtype=int)).reshape(shape).to(dtype)


@kernel
def doubled(x):
    return x + x


@kernel
def double_into(x, out):
    out[...] = x + x


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint8, torch.int64, torch.bfloat16, torch.float16, torch.float64]
)
def test_strided_tensors_are_used_in_place_and_come_back(dtype):
    x, whole = ramp(4, 6, dtype=dtype).T[::2], torch.zeros(3, 8, dtype=dtype)
    double_into(x, whole[:, ::2])
    assert_close(whole[:, ::2], x + x)
    assert not whole[:, 1::2].any()
    assert_close(doubled(x), x + x)


@pytest.mark.parametrize("device", ["cpu", "cuda-sim"])
def test_each_kind_of_result(device):
    @kernel
    def results(x, plain):
        return x, plain, x.sum(), len(x), (x * 2)[::-1], x[:0].copy(), plain[1:]

    x, plain = ramp(3), np.ones(3)
    same, ours, total, count, backwards, empty, tail = results.on(device)(x, plain)
    assert (same is x, ours is plain, type(count), type(tail)) == (True, True, int, np.ndarray)
    assert_close((total, backwards, empty), (x.sum(), (x * 2).flip(0), x[:0]))


def test_a_tensor_whose_sign_is_not_in_its_memory_is_refused():
    with pytest.raises(BufferError, match="resolve_neg"):
        doubled(torch.ones(3, dtype=torch.complex64).conj().imag)


def test_a_tensor_with_no_memory_is_zeros_or_refused():
    class Doubling(torch.autograd.Function):
        forward = backward = staticmethod(lambda ctx, x: doubled(x))

    x, freed = ramp(4).requires_grad_(), ramp(9)[3:]
    torch.sgn(Doubling.apply(x)).sum().backward()
    assert x.grad.tolist() == [0] * 4
    freed.untyped_storage().resize_(0)
    for call in (lambda: doubled(freed), lambda: torch.func.functionalize(doubled)(ramp(3))):
        with pytest.raises(BufferError, match="no memory of its own"):
            call()


def test_results_that_share_memory_are_views_of_each_other():
    @kernel
    def parts(x):
        y = x + 1
        return y[2:], x * 2, y[:3], y[4:].view(np.int32)

    tail, apart, head, bits = parts(ramp(6))
    assert (tail.tolist(), head.tolist(), bits.view(torch.float32).tolist()) == (
        [3, 4, 5, 6],
        [1, 2, 3],
        [5, 6],
    )
    head.zero_()
    assert (tail[0], tail._version, bits._version, apart._version) == (0, 1, 1, 0)


def test_what_would_replay_a_call_unseen_refuses_it():
    with pytest.raises(dslc.DeviceError, match="cannot write to a tensor"), dslc.device("cpu").graph():
        double_into(ramp(3), ramp(3))
    with pytest.raises(RuntimeError, match="a trace cannot see"):
        torch.jit.trace(lambda x: doubled(x), ramp(3))


def test_a_bare_kernel_breaks_a_compiled_graph_and_no_more():
    with pytest.warns(UserWarning, match="Dynamo does not know"):
        doubled(np.ones(3, f32))
        assert torch.compile(lambda x: doubled(x + 1) * 2, backend="eager")(ramp(3)).tolist() == [4, 8, 12]


def test_a_tensor_is_a_view_that_autograd_knows_of():
    @kernel
    def views(x):
        return x[1:, ::2].T, x[1].view(np.int32)

    x = ramp(4, 6)[1:]
    part, bits = views(x)
    assert_close((part, bits), (x[1:, ::2].T, x[1].view(torch.int32)))
    for view in (part, bits):
        before = x._version
        view.zero_()
        assert x._version > before
    assert not x[1].any()
    with pytest.raises(BufferError, match=r"reversed view.*copy"):
        kernel(lambda x: x[::-1])(x)


@pytest.mark.parametrize("device", ["cpu", "python", "hip-sim"])
def test_a_write_to_what_autograd_saved_is_an_error_there_and_a_read_is_none(device):
    weight, saved, other = torch.ones(3, requires_grad=True), ramp(3), ramp(3) + 1
    loss = (weight * saved).sum()
    double_into.on(device)(saved, other)
    loss.backward(retain_graph=True)
    double_into.on(device)(other[1:], saved[1:])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_only_what_this_call_writes_is_marked():
    @kernel
    def fill(pair, which: Const[int], last):
        pair[which][0] = 7
        pair[which][last] = 7

    pair = ramp(3), ramp(3)
    for which in (0, 1, 0):
        before = [each._version for each in pair]
        fill(pair, which, 1)
        assert [each._version > old for each, old in zip(pair, before, strict=True)] == [not which, which]
    before = pair[0]._version
    with pytest.raises(IndexError):
        fill(pair, 0, 9)
    assert pair[0]._version > before


def test_a_gradient_is_never_dropped_silently():
    weight = torch.nn.Parameter(ramp(3))
    with pytest.raises(RuntimeError, match=r"`x` needs a gradient.*doubled\.torch_op"):
        doubled(weight)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(RuntimeError, match="needs a gradient"):
        doubled(torch.autograd.forward_ad.make_dual(ramp(3), ramp(3)))
    loss = (weight * weight).sum()
    with torch.no_grad():  # as an optimizer's step does
        double_into(ramp(3), weight)
    assert weight.tolist() == [0, 2, 4]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        double_into(weight, out := torch.empty(3))
    assert out.tolist() == [0, 4, 8]
    assert "doubled" in doubled.source("cuda", weight)


def test_the_examples_operator_passes_opcheck_and_has_torchs_gradients():
    x, weight = torch.randn(5, 7, requires_grad=True), torch.randn(7, requires_grad=True)
    torch.library.opcheck(example.fused_rmsnorm, (x, weight))
    grad = torch.randn(7, 5).T
    ours, theirs = example.fused_rmsnorm(x, weight, epsilon=0.1), torch.rms_norm(x, (7,), weight, 0.1)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(out, (x, weight), grad) for out in (ours, theirs)))


def test_the_example_trains_as_torch_does():
    ours, theirs = (example.train(norm, 30) for norm in (example.RMSNorm(64), torch.nn.RMSNorm(64, 1e-6)))
    assert ours[-1] < ours[0] / 2
    assert ours == pytest.approx(theirs, rel=1e-2)


def test_one_graph_of_torch_compile_serves_every_size(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    compiled = torch.compile(lambda x, w: example.fused_rmsnorm(x.T, w), fullgraph=True, dynamic=True)
    for number, (columns, rows) in enumerate([(5, 7), (6, 9)]):
        x, weight = torch.randn(columns, rows, requires_grad=True), torch.randn(columns, requires_grad=True)
        with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
            ours, theirs = compiled(x, weight), torch.rms_norm(x.T, (columns,), weight, 1e-6)
        assert_close(ours, theirs)
        grad = torch.randn(rows, columns)
        assert_close(*(torch.autograd.grad(out, (x, weight), grad) for out in (ours, theirs)))


@kernel
def shapes(x, w, count, turn: Const[bool], finish=np.tanh, mode="same"):
    u, v = np.zeros_like(x), x.copy()
    for _ in range(count):
        u, v = v, u
    if count > 2:
        return x[1:].T if turn else x, u, x.sum(), count
    return finish(x @ w + w[:1]).reshape(-1, 1), u, x.max(), count // 2


@pytest.mark.parametrize("count", [2, 3])
def test_shapes_are_predicted(count):
    x, w = ramp(4, 3) / 9, ramp(3, 5) / 9
    operator = shapes.torch_op(x, w, 1, True)
    torch.library.opcheck(operator, (x, w, count, True))
    expected = shapes.__wrapped__(x.numpy(), w.numpy(), count, True)
    assert_close(operator(x, w, count, True), tuple(map(torch.as_tensor, expected)))


def test_a_size_that_the_data_decides():
    @kernel
    def until_zero(x):
        n = 0
        while x[n]:
            n += 1
        return x[:n]

    x = ramp(5).flip(0)
    operator = until_zero.torch_op(x)
    compiled = torch.compile(lambda x: operator(x).sum(), fullgraph=True, backend="aot_eager")
    assert (compiled(x), compiled(x - 2)) == (10, 3)


def test_an_operator_that_writes():
    operator, out = double_into.torch_op(ramp(2), ramp(2)), torch.empty(3)
    torch.library.opcheck(operator, (ramp(3), out))
    torch.compile(operator, fullgraph=True, backend="aot_eager")(ramp(3), out)
    assert out.tolist() == [0, 2, 4]
    for inputs in [(ramp(3).requires_grad_(), out), (ramp(3), ramp(3).requires_grad_() * 1)]:
        with pytest.raises(RuntimeError, match="autograd cannot follow"):
            operator(*inputs)


@kernel
def scaled_exp(x, scale, picks):
    return np.exp(x) * scale, picks + 1


def test_a_backward_kernel_takes_what_it_names():
    @kernel
    def backward(grad, result_0):
        return grad * result_0

    x, scale = torch.randn(4, dtype=torch.float64, requires_grad=True), torch.rand(4, dtype=torch.float64)
    picks = ramp(2, dtype=torch.int64)
    operator = scaled_exp.torch_op(x, scale, picks, backward=backward)
    assert torch.autograd.gradcheck(lambda x: operator(x, scale, picks)[0], x)
    with pytest.raises(RuntimeError, match="`scale` needs a gradient, and backward returns none"):
        operator(x, scale.requires_grad_(), picks)[0].sum().backward()
    with pytest.raises(RuntimeError, match="`scale` needs a gradient"):  # and does not get that of `x`
        operator(ramp(4, dtype=torch.int64), scale, picks)[0].sum().backward()
    with pytest.raises(RuntimeError, match="other results of scaled_exp are floating"):
        operator(x, scale, picks.float())


def test_another_backward_makes_another_name_for_torchs_caches():
    backwards = [lambda g, x: g * x, lambda g, scale: g * scale]
    operators = (scaled_exp.torch_op(*[ramp(2)] * 2, np.ones(2, int), backward=kernel(f)) for f in backwards)
    assert len({each.name().split("_")[2] for each in operators}) == 2


def test_numbers_keep_their_types_and_defaults():
    @kernel
    def affine(x, *, gain, low=0.0, high=np.inf, bias=None):
        return np.clip(x * gain + (0 if bias is None else bias), low, high), np.copysign(1.0, low)

    x = torch.tensor([100], dtype=torch.int8)
    operator = copy.deepcopy(affine.torch_op(x, gain=np.int32(3), bias=x))
    assert [each.item() for each in (*operator(x, 3), *operator(x, 2, -0.0, bias=x))] == [300, 1, 300, -1]


def test_a_variant_must_keep_to_the_schema():
    @kernel
    def maybe_in_place(x, in_place: Const[bool]):
        if in_place:
            x += 1
        return x * 2

    operator, x = maybe_in_place.torch_op(ramp(2), False), ramp(2)
    for call in (operator, torch.compile(operator, fullgraph=True, backend="aot_eager")):
        with pytest.raises(RuntimeError, match="writes to `x`, unlike with its examples"):
            call(x, True)
    assert x.tolist() == [0, 1]


def test_kernels_of_one_name_stay_apart():
    first, second = (kernel(f).torch_op(ramp(2)) for f in [lambda x: x + 1, lambda x: x + 2])
    assert (first(ramp(1)), second(ramp(1))) == (1, 2)


TABLE = np.zeros(3, f32)


@kernel
def writes_a_global(x):
    for i in parallel(3):
        TABLE[i] = x[i]


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda x: doubled.torch_op(), "`x` needs an example argument"),
        (lambda x: doubled.torch_op(1.5), "takes no array"),
        (lambda x: doubled.torch_op((x, x)), "tuple of arrays"),
        (lambda x: kernel(lambda größe: größe).torch_op(x), "only ASCII"),
        (lambda x: doubled.torch_op(x, backward=kernel(lambda g: (g, g))), "2 gradients, for 1"),
        (lambda x: doubled.torch_op(x, backward=lambda grad: grad), "put @kernel on it"),
        (lambda x: doubled.torch_op(x, backward=double_into), "`out`.*one of result, x"),
        (lambda x: double_into.torch_op(x, x, backward=doubled), "writes to `out`"),
        (lambda x: writes_a_global.torch_op(x), "writes to a global"),
    ],
)
def test_refusals(make, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        make(ramp(3))
