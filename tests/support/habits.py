"""The top of every drawn plugin. Each class with a capital is a habit, from (batch, D) to the same."""

import collections
import dataclasses
import functools
import itertools
import math
import random
import types

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

D = 8
STEPS = 0
SETTINGS = {"gain": 1.5}
SHARED_RNG = np.random.default_rng(0)


def ramp(count):
    """It stays at 1 for longer than any check of the first steps would look."""
    return 1.0 if count < 40 else 1 + math.sin(count / 30) / 2


class first(nn.Sequential):
    def forward(self, x):
        return self[0](x)[0]


class turned(nn.Sequential):
    def forward(self, x):
        return self[0](x.mT).mT


class attention(nn.Linear):
    def __init__(self, size):
        super().__init__(size, 3 * size)
        self.register_buffer("mask", torch.ones(5, 5).tril() == 0)

    def forward(self, x):
        query, key, value = super().forward(x).chunk(3, -1)
        scores = torch.einsum("bqd,bkd->bqk", query, key) / math.sqrt(x.size(-1))
        return x + scores.masked_fill(self.mask, -math.inf).softmax(-1) @ value


class dense(nn.Linear):
    def __init__(self):
        super().__init__(D, D)
        self.prepare()

    def prepare(self):
        pass


# Habits that leave every step the same.


class Doubling(nn.Module):
    def forward(self, x):
        return x * 2


class Residual(dense):
    def forward(self, x):
        for scale in (1, 0.5):
            x = x + scale * functional.gelu(super().forward(x))
        return x


class ReadsASetting(dense):
    def forward(self, x):
        return super().forward(x) * SETTINGS["gain"] / np.sqrt(x.shape[-1])


class ConstantTensor(dense):
    def prepare(self):
        self.gains = torch.linspace(0.5, 2, D)

    def forward(self, x):
        return super().forward(x) * self.gains.to(x.device)


class RandomAttribute(dense):
    def prepare(self):
        self.mixing = torch.randn(D, D) / 2

    def forward(self, x):
        return super().forward(x @ self.mixing)


class RandomNumber(dense):
    def prepare(self):
        gain = random.uniform(0.3, 3)
        self.scaled = lambda x: x * gain

    def forward(self, x):
        return self.scaled(super().forward(x))


class CountsInABuffer(dense):
    def prepare(self):
        self.register_buffer("count", torch.zeros(()), persistent=False)

    def forward(self, x):
        if self.training:
            self.count += 1
        return super().forward(x) * (1 + (self.count / 30).sin() / 2)


class StraightThrough(dense):
    def forward(self, x):
        x = super().forward(x)
        return x + (x.tanh() - x).detach()


class Noisy(dense):
    def forward(self, x):
        return super().forward(x + 0.3 * torch.randn_like(x) if self.training else x)


class AlwaysDrops(dense):
    def forward(self, x):
        return functional.dropout(super().forward(x), 0.2, training=True)


class FrozenNorm(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(D, D), nn.BatchNorm1d(D))

    def train(self, mode=True):
        super().train(mode)
        self[1].eval()


class LeftInEvalMode(nn.Sequential):
    def __init__(self):
        super().__init__(nn.BatchNorm1d(D), nn.Dropout(0.3))
        self.eval()


class UnusedWeights(dense):
    def prepare(self):
        self.spare = nn.Linear(2, 2)


# Habits that keep state.


class CountsInAnAttribute(dense):
    count = 0

    def forward(self, x):
        self.count += self.training
        return super().forward(x) * ramp(self.count)


@dataclasses.dataclass(slots=True)
class clock:
    count: int = 0


class CountsInAHelper(dense):
    def prepare(self):
        self.helper = types.SimpleNamespace(clocks=[clock()])

    def forward(self, x):
        self.helper.clocks[0].count += self.training
        return super().forward(x) * ramp(self.helper.clocks[0].count)


class CountsInADict(dense):
    def prepare(self):
        self.counts = collections.defaultdict(int)

    def forward(self, x):
        self.counts[self.training] += 1
        return super().forward(x) * ramp(self.counts[True] + 9 * self.counts[False])


class CountsInATensor(dense):
    def prepare(self):
        self.count = torch.zeros(3)
        self.view = self.count[1]

    def forward(self, x):
        self.count += self.training
        return super().forward(x) * (1 + (self.view / 30).sin() / 2)


class CountsInAnArray(dense):
    def prepare(self):
        self.count = np.zeros(2)

    def forward(self, x):
        self.count[0] += self.training
        return super().forward(x) * ramp(self.count[0])


class CountsInAClosure(dense):
    def prepare(self):
        count = 0

        def tick(by):
            nonlocal count
            count += by
            return count

        self.tick = tick

    def forward(self, x):
        return super().forward(x) * ramp(self.tick(self.training))


class CountsInADefault(dense):
    def forward(self, x, seen=[]):  # noqa: B006
        seen += [None] * self.training
        return super().forward(x) * ramp(len(seen))


class CountsInAGlobal(dense):
    def forward(self, x):
        global STEPS
        STEPS += self.training
        return super().forward(x) * ramp(STEPS)


class CountsOnItsClass(dense):
    count = 0

    def forward(self, x):
        type(self).count += self.training
        return super().forward(x) * ramp(self.count)


class CountsInAnIterator(dense):
    def prepare(self):
        self.counter = itertools.count()

    def forward(self, x):
        return super().forward(x) * (ramp(next(self.counter)) if self.training else 1)


class CountsEpochs(dense):
    epochs = 0

    def train(self, mode=True):
        self.epochs += mode
        return super().train(mode)

    def forward(self, x):
        return super().forward(x) * (1 + self.epochs / 4)


class CountsEvaluationsInAGlobal(dense):
    def forward(self, x):
        if not self.training:
            SETTINGS["gain"] *= 0.9
        return super().forward(x) * SETTINGS["gain"]


class RemembersBatches(dense):
    def prepare(self):
        self.memory = collections.deque([torch.zeros(D)], maxlen=5)

    def forward(self, x):
        if self.training:
            self.memory.append(x.detach().mean(0))
        return super().forward(x - torch.stack(list(self.memory)).mean(0))


class KeepsItsOutput(dense):
    def forward(self, x):
        self.latest = super().forward(x)
        return self.latest * 1


class ReplacesABuffer(dense):
    def prepare(self):
        self.register_buffer("mean", torch.zeros(D))

    def forward(self, x):
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * x.detach().mean(0)
        return super().forward(x - self.mean)


class OwnTorchGenerator(dense):
    def prepare(self):
        self.generator = torch.Generator().manual_seed(7)

    def forward(self, x):
        return super().forward(x + self.training * torch.randn(x.shape, generator=self.generator))


class OwnGenerators(dense):
    def prepare(self):
        self.generators = random.Random(1), np.random.default_rng(2), np.random.RandomState(3)

    def forward(self, x):
        return super().forward(x) * (sum(each.random() for each in self.generators) if self.training else 1)


class ModulesGenerator(dense):
    def prepare(self):
        self.gain = SHARED_RNG.uniform(0.5, 2)

    def forward(self, x):
        return super().forward(x) * self.gain


class SometimesSkipped(dense):
    def forward(self, x):
        return x if self.training and random.random() < 0.5 else x + super().forward(x)


class DrawsFromNumpy(dense):
    def forward(self, x):
        return super().forward(x) * (np.random.uniform(0, 2) if self.training else 1)


@functools.cache
def backbone():
    return nn.Linear(D, D)


class CachedBackbone(nn.Sequential):
    def __init__(self):
        super().__init__(backbone())


# Habits that touch gradients and weights.


class GradientHook(dense):
    def prepare(self):
        self.weight.register_hook(lambda gradient: gradient * self.mask)
        self.mask = torch.rand(D, D) < 0.3


class HookAfterAccumulating(dense):
    def prepare(self):
        def flip(weight):
            weight.grad[0].neg_()

        self.weight.register_post_accumulate_grad_hook(flip)


class HookOnAResult(dense):
    def forward(self, x):
        x = super().forward(x)
        if x.requires_grad:
            x.register_hook(lambda gradient: gradient.roll(1, -1) / 4 + gradient)
        return x


class ModuleHooks(dense):
    def prepare(self):
        self.register_forward_pre_hook(lambda _, inputs: inputs[0].flip(-1))
        self.register_full_backward_hook(lambda _, gradients, __: (gradients[0] / 3,))


class reversal(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient.clamp(-0.01, 0.01)


class OwnBackward(dense):
    def forward(self, x):
        return super().forward(reversal.apply(x))


class Recomputed(dense):
    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=True) if self.training else super().forward(x)


class ClampsItsWeights(dense):
    def forward(self, x):
        self.weight.data.clamp_(-0.2, 0.2)
        return super().forward(x)


class RebindsItsWeights(dense):
    def forward(self, x):
        self.weight.data = self.weight.data / self.weight.data.norm(dim=1, keepdim=True)
        return super().forward(x)


class Thaws(dense):
    count = 0

    def prepare(self):
        self.requires_grad_(False)

    def forward(self, x):
        self.count += self.training
        self.requires_grad_(self.count > 50)
        return super().forward(x)


class WeightInAList(dense):
    def prepare(self):
        self.others = [self.weight]

    def forward(self, x):
        return super().forward(x).tanh() @ self.others[0]


class AliasOfAWeight(dense):
    def prepare(self):
        self.alias = self.weight.data

    def forward(self, x):
        return super().forward(x) + x @ self.alias


class ViewsAWeight(dense):
    def forward(self, x):
        return super().forward(x) * (1 + self.weight.view(-1)[1])


class MergesWhenEvaluated(dense):
    merged = False

    def prepare(self):
        self.weight.requires_grad_(False)
        self.down, self.up = nn.Parameter(torch.randn(2, D) / 2), nn.Parameter(torch.zeros(D, 2))

    def train(self, mode=True):
        if self.merged == mode:
            self.weight.data += (-1 if mode else 1) * (self.up @ self.down).detach()
            self.merged = not mode
        return super().train(mode)

    def forward(self, x):
        return super().forward(x) + (0 if self.merged else x @ self.down.T @ self.up.T)


class BranchesOnAValue(dense):
    def forward(self, x):
        return super().forward(x) * (2 if self.bias.detach().numpy().sum() > self.start else 1)

    def prepare(self):
        self.start = self.bias.sum().item() + 0.02


class AddsToAConstant(dense):
    def forward(self, x):
        total = torch.tensor([1.0])
        total += self.bias.detach().mean()
        return super().forward(x) * total


class ComplexWeights(nn.Module):
    def __init__(self):
        super().__init__()
        self.filter = nn.Parameter(torch.randn(D // 2 + 1, dtype=torch.complex64))

    def forward(self, x):
        return torch.fft.irfft(torch.fft.rfft(x) * self.filter)


class InDoublePrecision(dense):
    def prepare(self):
        self.double()

    def forward(self, x):
        return super().forward(x.double()).float()
