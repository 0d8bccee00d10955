import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeplaw_trainers.engine.tape import record_step
from sweeplaw_trainers.engine.tape.choosing import alternatives
from sweeplaw_trainers.engine.tape.recording import Call, NotReplayable, record
from sweeplaw_trainers.engine.tape.rewriting import rewrite

aten = torch.ops.aten


def momentum(given, first, second):
    gradient = torch.bmm(given, second).mT
    first.mul_(0.5).add_(gradient, alpha=2)


def factor_changed_before_the_sum(given, first, second):
    product = torch.bmm(given, second)
    second.add_(1)
    first.add_(product)


def target_is_a_factor(given, first, second):
    first.mul_(0.5).add_(torch.bmm(given, first))


def product_used_twice(given, first, second):
    product = torch.bmm(given, given)
    first.add_(product)
    second.add_(product)


def one_runs_layer(given, first, second):
    first[0].mul_(0.5).add_(torch.addmm(second[0, 0], given[0], given[1]))
    second[1].mul_(0.5).add_((given[0] @ first[1]).T)


def constant_and_scratch(given, first, second):
    constant = torch.ones(2, 3, 3).exp()
    first.add_(torch.zeros(2, 3, 3).add_(given) + constant)


def operand_overlaps_itself(given, first, second):
    doubled = given * 2
    first.add_(doubled + doubled.mT)


def operand_needed_again(given, first, second):
    doubled = given * 2
    first.add_(doubled.tanh() * doubled)


def reshaped_in_place(given, first, second):
    first.add_((given * 2).transpose_(1, 2) + given.max(1, keepdim=True).values)


@pytest.mark.parametrize(
    "step",
    [
        momentum,
        factor_changed_before_the_sum,
        target_is_a_factor,
        product_used_twice,
        one_runs_layer,
        constant_and_scratch,
        operand_overlaps_itself,
        operand_needed_again,
        reshaped_in_place,
    ],
)
def test_a_replay_does_what_the_function_does(step):
    start = torch.randn(3, 2, 3, 3, generator=torch.Generator().manual_seed(0))
    taped, eager = ([tensor.clone() for tensor in start] for _ in range(2))
    replay = record_step(lambda: step(*taped), inputs=taped[:1]).replay
    for tensor, value in zip(taped, start, strict=True):
        tensor.copy_(value)
    for _ in range(3):
        taped[0].cos_(), eager[0].cos_()
        replay()
        step(*eager)
    torch.testing.assert_close(taped, eager)


def test_a_momentum_update_becomes_one_kernel():
    tensors = [torch.ones(2, 3, 3) for _ in range(3)]
    calls = rewrite(record(lambda: momentum(*tensors)), tensors[:1])
    assert [call.op for call in calls] == [aten.baddbmm_.default]


@pytest.mark.parametrize("step", [lambda: torch.rand(2), lambda: torch.ones(1).item(), torch.ones(2).nonzero])
def test_what_may_differ_next_time_is_refused(step):
    with pytest.raises(NotReplayable):
        record(step)


def laid_out(shape, layout, generator):
    """Random numbers, at an odd place in their memory."""
    count, rows, columns = shape
    match layout:
        case "turned":
            return laid_out((count, columns, rows), "plain", generator).mT
        case "gapped":
            return torch.randn(count, rows + 1, columns + 3, generator=generator)[:, 1:, 2:-1]
        case "repeated":
            return torch.randn(1, 1, columns, generator=generator).expand(shape)
    return torch.randn(1 + count * rows * columns, generator=generator)[1:].view(shape)


def assert_every_alternative_agrees(call, target):
    start = target.clone()
    expected = call.op(*call.args, **call.kwargs).clone()
    for name, build in (builders := alternatives(call)).items():
        target.copy_(start if call.result is None else torch.tensor(torch.nan))
        build()()
        torch.testing.assert_close(target, expected, atol=1e-3, rtol=1e-4, msg=name)
    return set(builders)


def product_call(sizes, layouts, scales):
    count, rows, depth, columns = sizes
    shapes = (count, rows, depth), (count, depth, columns), (count, rows, columns)
    generator = torch.Generator().manual_seed(0)
    left, right, target = (laid_out(*each, generator) for each in zip(shapes, layouts, strict=True))
    if scales is None:
        return Call(aten.bmm.default, (left, right), {}, target), target
    return Call(aten.baddbmm_.default, (target, left, right), scales, None), target


sizes = st.sampled_from([1, 2, 9, 131, 300])
targets = st.sampled_from(["plain", "turned", "gapped"])
operands = targets | st.just("repeated")


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.tuples(st.integers(1, 3), sizes, sizes, sizes),
    st.tuples(operands, operands, targets),
    st.sampled_from([None, {}, {"beta": 0.9, "alpha": -2}, {"beta": 0.0}]),
)
def test_every_way_to_multiply_agrees(sizes, layouts, scales):
    assert_every_alternative_agrees(*product_call(sizes, layouts, scales))


def test_a_large_narrow_product_has_every_way():
    ways = assert_every_alternative_agrees(*product_call((2, 400, 300, 10), ["plain"] * 3, None))
    assert ways >= {"numpy", "transposed", "whole", "by rows", "by depth"}


@pytest.mark.parametrize("layout", ["plain", "turned", "gapped"])
@pytest.mark.parametrize(
    "step",
    [
        lambda x, y: x + y[:, :1],
        lambda x, y: x.add_(0.5),
        lambda x, y: x.add_(y, alpha=-0.3),
        lambda x, y: x.mul_(y),
        lambda x, y: x / y,
        lambda x, y: x.tanh(),
        lambda x, y: x.relu(),
        lambda x, y: aten.threshold_backward(x, y, 0),
        lambda x, y: x.sum((0, -1), keepdim=True),
        lambda x, y: x.sum(1),
        lambda x, y: torch.cat([x, y], 1),
    ],
)
def test_every_elementwise_kernel_agrees(step, layout):
    generator = torch.Generator().manual_seed(0)
    x, y = (laid_out((3, 5, 7), layout, generator) for _ in range(2))
    [call] = record(lambda: step(x, y))
    ways = assert_every_alternative_agrees(call, x if call.result is None else call.result)
    assert ways or (call.kwargs and layout == "gapped")


def test_a_long_chain_of_results_needs_little_memory():
    def chain():
        state = start
        for _ in range(20):
            state = torch.bmm(state, start).tanh()
        end.copy_(state)

    start, end = torch.ones(1, 4, 4), torch.zeros(1, 4, 4)
    assert len({place for call in rewrite(record(chain), [start]) for place in call.creates}) == 2
