"""How the loss and the outputs respond to small changes."""

import bisect
import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor

from sweeplaw_trainers.measures import Undefined
from sweeplaw_trainers.measures.subject import Subject

_RADIUS = 5e-4
_ASCENT_STEPS = 12
_SIGMAS = [2 ** (power / 8) for power in range(-96, 32)]
_DRAWS = 8
_TOLERATED_RISE = 0.1
_FAILURE_CHANCE = 0.05
_JACOBIAN_EXAMPLES = 4
_MOST_JACOBIAN_ROWS = 100


def _flat(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def _gradient(of: Tensor, subject: Subject, *, create_graph: bool = False) -> Tensor:
    return _flat(torch.autograd.grad(of, subject.weights, create_graph=create_graph, materialize_grads=True))


@contextmanager
def _moved(subject: Subject, by: Tensor) -> Iterator[None]:
    before = _flat(subject.weights).detach()
    torch.nn.utils.vector_to_parameters(before + by, subject.weights)
    try:
        yield
    finally:
        torch.nn.utils.vector_to_parameters(before, subject.weights)


def _noise(subject: Subject, draw: int) -> Tensor:
    size, generator = (
        sum(map(torch.numel, subject.weights)),
        torch.Generator().manual_seed(subject.seed + draw),
    )
    return torch.randn(size, generator=generator).to(subject.weights[0])


def sharpness(subject: Subject) -> float:
    """Over |νᵢ| ≤ α(|wᵢ| + 1), by projected ascent from the weights and from a random corner: a
    lower bound.
    """
    bound, losses = _RADIUS * (_flat(subject.weights).detach().abs() + 1), []
    for shift in (torch.zeros_like(bound), bound * _noise(subject, 0).sign()):
        for _ in range(_ASCENT_STEPS):
            with _moved(subject, shift):
                terms = [(loss.item(), _gradient(loss, subject)) for loss in subject.mean_losses()]
            losses.append(sum(loss for loss, _ in terms))
            shift = (shift + bound * torch.stack([each for _, each in terms]).sum(0).sign() / 2).clamp(
                -bound, bound
            )
    return max(losses) - losses[0]


def pac_bayes(subject: Subject) -> tuple[float, float, float, float]:
    """For the widest Gaussian about the weights that adds at most 0.1 to the training error.

    The prior is as wide, about the initial weights. The bound pays for having chosen among the widths.
    """

    def error(sigma: float) -> float:
        total = 0.0
        for draw in range(_DRAWS if sigma else 1):
            with _moved(subject, sigma * _noise(subject, draw)):
                total += (~(subject.leads() > 0)).double().mean().item()
        return total / (draw + 1)

    clean = error(0)
    within = bisect.bisect(_SIGMAS, clean + _TOLERATED_RISE, key=error)
    sigma, examples = _SIGMAS[max(within - 1, 0)], len(subject.train.targets)
    kl = (_flat(subject.weights) - _flat(subject.initial)).square().sum().item() / (2 * sigma**2)
    noisy, union = error(sigma), math.log(2 * examples * len(_SIGMAS) / _FAILURE_CHANCE)
    return noisy - clean, sigma, kl, noisy + 4 * math.sqrt((kl + union) / examples)


def hessian(subject: Subject) -> float:
    """Of the mean loss, by Lanczos iteration."""
    start = _noise(subject, 0)

    def times(vector: Any) -> Any:
        direction, product = torch.from_numpy(vector.ravel()).to(start), torch.zeros_like(start)
        for loss in subject.mean_losses():
            product += _gradient(_gradient(loss, subject, create_graph=True) @ direction, subject)
        return product.cpu().double().numpy()

    first = times(start.cpu().double().numpy())
    if not np.isfinite(first).all():
        raise Undefined("the loss has no finite curvature")
    if len(start) == 1 or not first.any():
        return float(first[0] / start[0])
    operator = LinearOperator((len(start),) * 2, times, dtype=np.float64)
    return float(eigsh(operator, 1, which="LA", v0=first, tol=1e-4, return_eigenvectors=False)[0])


def noise_scale(subject: Subject) -> float:
    """Of McCandlish et al. (arXiv:1812.06162), from each example's own gradient."""
    total, squares = torch.zeros_like(_flat(subject.weights), dtype=torch.float64), 0.0
    for inputs, targets in zip(*(each.split(1) for each in subject.sample), strict=True):
        subject.heartbeat()
        gradient = _gradient(subject.task.loss(subject.module(inputs), targets), subject).double()
        total, squares = total + gradient, squares + gradient.square().sum().item()
    signal = total.square().sum().item() / len(subject.sample.targets)
    return squares / signal - 1 if signal else math.nan


def jacobian(subject: Subject) -> tuple[float, float, float]:
    """Logs, each a mean over a few training examples. In double precision, since deep networks underflow."""
    if not subject.train.inputs.is_floating_point():
        raise Undefined("its inputs are integers")
    module, logs = copy.deepcopy(subject.module).double(), []
    for example in subject.train.inputs[:_JACOBIAN_EXAMPLES].double().split(1):
        outputs = module(example := example.clone().requires_grad_()).flatten()[:_MOST_JACOBIAN_ROWS]
        rows = []
        for output in outputs:
            subject.heartbeat()
            rows.append(torch.autograd.grad(output, example, retain_graph=True)[0].flatten())
        if not (matrix := torch.stack(rows)).isfinite().all():
            raise Undefined("it overflows")
        values = torch.linalg.svdvals(matrix).log()
        logs.append([values.min(), ((2 * values).logsumexp(0) - math.log(len(values))) / 2, values.max()])
    least, typical, most = torch.tensor(logs).mean(0).tolist()
    return least, typical, most
