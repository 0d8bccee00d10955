"""Each decomposition against torch's own kernel in double precision, whichever of the two is faster here."""

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn

from sweeplaw_trainers.engine import tape
from sweeplaw_trainers.engine.tape import choosing


def compare(make, shape, monkeypatch, layout=torch.channels_last):
    """The operators that were decomposed, for a layer's outputs, gradients and buffers."""
    decomposed = set()

    def always(key, kernels):
        if "decomposed" not in kernels():
            return tape.USUAL
        decomposed.add(key[0].overloadpacket.__name__)
        return "decomposed"

    def step(layer, inputs):
        outputs = layer(inputs)
        wanted = [inputs, *layer.parameters()]
        return [outputs.detach(), *torch.autograd.grad(outputs, wanted, outputs.detach().sin())]

    monkeypatch.setattr(tape, "fastest", always)
    torch.manual_seed(0)
    layer, exact = make().to(memory_format=layout), make().double()
    for each in exact.state_dict().values():
        each.copy_(torch.rand(each.shape) + 0.1)
    inputs = torch.zeros(shape).to(memory_format=layout).requires_grad_()
    kept = [torch.empty_like(each) for each in step(layer, inputs)]
    replay = tape.record_step(
        lambda: torch._foreach_copy_(kept, step(layer, inputs)), [inputs, *layer.state_dict().values()]
    ).replay
    layer.load_state_dict(exact.state_dict())
    for _ in range(2):
        inputs.detach().normal_(1)
        with torch.inference_mode():
            replay()
        expected = step(exact, inputs.detach().double().requires_grad_())
        for ours, theirs in zip([*kept, *layer.buffers()], [*expected, *exact.buffers()], strict=True):
            assert (ours - theirs).double().norm() <= 2e-4 * (theirs.double().norm() + theirs.numel() ** 0.5)
    return decomposed


def pairs(*values):
    return st.tuples(st.sampled_from(values), st.sampled_from(values))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(pairs(2, 3, 4, 20), pairs(1, 2, 3, 5), pairs(1, 2, 3), pairs(0, 1, 2), pairs(4, 7, 16), st.booleans())
def test_a_convolution(channels, kernel, stride, padding, sides, bias):
    assume(all(side + 2 * pad >= size for side, pad, size in zip(sides, padding, kernel, strict=True)))
    # The engine keeps these from channels-last, where oneDNN's own gradient overruns its buffer.
    assume(kernel != (1, 1) or stride == (1, 1))
    with pytest.MonkeyPatch.context() as monkeypatch:
        found = compare(
            lambda: nn.Conv2d(*channels, kernel, stride, padding, bias=bias),
            (3, channels[0], *sides),
            monkeypatch,
        )
    assert found == {"convolution", "convolution_backward"}


@pytest.mark.parametrize(
    ("options", "layout"),
    [
        ({"groups": 2}, torch.channels_last),
        ({"dilation": 2}, torch.channels_last),
        ({}, torch.contiguous_format),
    ],
)
def test_other_convolutions_are_left_alone(options, layout, monkeypatch):
    assert not compare(lambda: nn.Conv2d(4, 4, 3, **options), (3, 4, 8, 8), monkeypatch, layout)


def test_no_decomposition_changes_a_layout(monkeypatch):
    """With one input channel, the weight's strides suit both layouts."""
    found = compare(lambda: nn.Conv2d(1, 4, 3), (3, 1, 8, 8), monkeypatch, torch.contiguous_format)
    assert "convolution" not in found


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("shape", [(32, 2, 16, 16), (31, 5, 13, 11), (2, 16, 1, 2)])
def test_a_batch_norm(shape, training, monkeypatch):
    found = compare(lambda: nn.BatchNorm2d(shape[1]).train(training), shape, monkeypatch)
    assert found == {"native_batch_norm", *["native_batch_norm_backward"] * training}


@pytest.mark.parametrize("options", [{}, {"bias": False}, {"elementwise_affine": False, "eps": 0.1}])
def test_a_layer_norm(options, monkeypatch):
    found = compare(lambda: nn.LayerNorm(7, **options), (3, 4, 5, 7), monkeypatch, torch.contiguous_format)
    assert found == {"native_layer_norm"}


def test_a_choice_for_one_layout_is_not_taken_for_the_other(monkeypatch):
    def step():
        outputs.append(nn.functional.conv2d(images, weight))

    monkeypatch.setattr(choosing, "_winners", {})
    monkeypatch.setattr(choosing, "_least_seconds", lambda ways: {name: name == tape.USUAL for name in ways})
    images, outputs = torch.ones(3, 1, 8, 8), []
    for layout in (torch.channels_last, torch.contiguous_format):
        weight = torch.empty(4, 1, 3, 3, memory_format=layout).fill_(1)
        tape.record_step(step, [images])
        assert outputs[-1].is_contiguous(memory_format=layout)
