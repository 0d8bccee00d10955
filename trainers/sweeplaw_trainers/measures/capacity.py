"""Capacity, in the forms of Neyshabur et al. (arXiv:1706.08947). Biases are left out, and h is a
layer's units.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from sweeplaw_trainers.measures.chain import chain_of, log_path_sum
from sweeplaw_trainers.measures.subject import Subject


def margin(subject: Subject) -> float:
    return subject.margin


def _over_margin(subject: Subject, log_norm: float) -> float:
    """NaN where over 5% of the training set is misclassified, since no bound then holds."""
    return log_norm - 2 * math.log(subject.margin) if subject.margin > 0 else math.nan


def _log_product(subject: Subject, factor: Callable[[Tensor], Tensor]) -> float:
    """A convolution's matrix has a row for each output channel."""
    links = chain_of(subject.module, subject.train.inputs[:2])
    return _over_margin(subject, sum(factor(link.weight.flatten(1)).log().item() for link in links))


def l2(subject: Subject) -> float:
    return _log_product(subject, lambda matrix: 4 * matrix.square().sum())


def l1_inf(subject: Subject) -> float:
    return _log_product(subject, lambda matrix: matrix.abs().sum(1).max() ** 2)


def spectral(subject: Subject) -> float:
    return _log_product(subject, lambda matrix: len(matrix) * torch.linalg.matrix_norm(matrix, 2) ** 2)


def l1_path(subject: Subject) -> float:
    return _over_margin(
        subject, 2 * log_path_sum(subject.module, subject.train.inputs[:2], lambda w: 2 * w.abs())
    )


def l2_path(subject: Subject) -> float:
    return _over_margin(
        subject, log_path_sum(subject.module, subject.train.inputs[:2], lambda w: 4 * len(w) * w**2)
    )


def vc(subject: Subject) -> float:
    depth = sum(weight.dim() > 1 for weight in subject.weights)
    return math.log(max(depth, 1) * sum(weight.numel() for weight in subject.weights))


def rademacher(subject: Subject) -> float:
    """With two classes, the correlation between the fitted and the random labels."""
    chance = 1 / subject.task.shape.outputs
    return (subject.retrain({"label_noise": 1.0}).get("train_accuracy", math.nan) - chance) / (1 - chance)
