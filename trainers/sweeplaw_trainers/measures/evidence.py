"""The Bayesian evidence of logistic regression against guessing, after Smith and Le (arXiv:1710.06451)."""

import math

import torch
from torch import Tensor, nn

from sweeplaw_trainers.measures import Undefined
from sweeplaw_trainers.measures.subject import Subject

_MOST_WEIGHTS = 4_000
_MOST_NEWTON_STEPS = 200
_CONVERGED = 1e-10


@torch.no_grad()
def evidence(subject: Subject) -> tuple[float, float]:
    """E = C(w₀) + ½ Σ ln(hᵢ / λ) − N ln(classes), at the exact minimum w₀ of the summed cost C.

    The prior's precision λ is weight_decay × N, since training decays against the mean loss.
    """
    features, weights = _logistic_regression(subject)
    targets, count = subject.train.targets, len(features)
    precision = float(subject.config["weight_decay"]) * count

    def cost(weights: Tensor) -> float:
        loss = nn.functional.cross_entropy(features @ weights.T, targets, reduction="sum")
        return (loss + precision * weights.square().sum() / 2).item()

    for _ in range(_MOST_NEWTON_STEPS):
        subject.heartbeat()
        chances = (features @ weights.T).softmax(1)
        gradient = (chances - nn.functional.one_hot(targets, len(weights))).T @ features + precision * weights
        root, failed = torch.linalg.cholesky_ex(_hessian(features, chances, precision))
        if failed:
            raise Undefined("the prior is too weak to compute with")
        step = torch.cholesky_solve(gradient.view(-1, 1), root).view_as(weights)
        if (promised := (gradient * step).sum().item()) < _CONVERGED:
            break
        length, before = 1.0, cost(weights)
        while cost(weights - length * step) > before - length * promised / 4 and length > 1e-9:
            length /= 2
        weights = weights - length * step
    occam = -(root.diagonal().log().sum().item() - len(root) * math.log(precision) / 2)
    return cost(weights) - occam - count * math.log(subject.task.shape.outputs), occam


def _hessian(features: Tensor, chances: Tensor, precision: float) -> Tensor:
    scaled = chances[:, :, None] * features[:, None]  # (examples, classes, features)
    within = torch.block_diag(*(each.T @ features for each in scaled.unbind(1)))
    hessian = within - scaled.flatten(1).T @ scaled.flatten(1)
    hessian.diagonal().add_(precision)
    return hessian


def _logistic_regression(subject: Subject) -> tuple[Tensor, Tensor]:
    """What its one trained layer sees of each example, and that layer's weights with the bias last."""
    trained = [
        each for each in subject.module.modules() if any(w.requires_grad for w in each.parameters(False))
    ]
    if len(trained) != 1 or not isinstance(layer := trained[0], nn.Linear):
        raise Undefined(
            "it is exact only for logistic regression: one trained linear layer, as in the model linear"
        )
    if (count := sum(map(torch.numel, subject.weights))) > _MOST_WEIGHTS:
        raise Undefined(f"its Hessian may have {_MOST_WEIGHTS:,} rows, not {count:,}; lower image_size")
    seen: list[Tensor] = []
    with layer.register_forward_hook(lambda _, arguments, output: seen.extend((arguments[0], output))):
        outputs = subject.module(subject.train.inputs)
    if len(seen) != 2 or not torch.equal(outputs, seen[1]):
        raise Undefined("the model's outputs are not those of its linear layer")
    if layer.bias is None:
        return seen[0].double(), layer.weight.double()
    return nn.functional.pad(seen[0], (0, 1), value=1).double(), torch.column_stack(
        [layer.weight, layer.bias]
    ).double()
