import numpy as np
import pytest
import torch
from torch import nn

from sweeplaw_trainers.contract.data import DataShape
from sweeplaw_trainers.models.deep import deep_mlp
from sweeplaw_trainers.theory import mean_field
from sweeplaw_trainers.theory.mean_field import Ensemble, critical_weight_variance, fixed_point


@pytest.mark.parametrize(
    ("activation", "bias", "critical"),
    [("tanh", 2e-5, 1.04991), ("tanh", 0.05, 1.76095), ("tanh", 0, 1), ("relu", 0, 2), ("erf", 0, np.pi / 4)],
)
def test_critical_variances(activation, bias, critical):
    assert critical_weight_variance(activation, bias) == pytest.approx(critical, abs=1e-5)


def test_trainable_depths():
    depths = [fixed_point(Ensemble("tanh", each, 2e-5)).trainable_depth for each in (0.5, 0.8, 1.5, 2, 4)]
    assert depths == pytest.approx([8.7, 27, 313, 130, 48], rel=0.01)


@pytest.mark.parametrize(
    "ensemble", [Ensemble("tanh", 3, 0.1), Ensemble("erf", 0.9, 0.2), Ensemble("relu", 1.6, 0.1)], ids=str
)
def test_a_wide_random_network_propagates_as_predicted(ensemble):
    torch.manual_seed(0)
    width, (activation, weights, bias) = 1500, vars(ensemble).values()
    model = deep_mlp(DataShape((width,), 2), 12, width, activation, "gaussian", weights, bias).requires_grad_(
        False
    )
    signal, nudge = torch.randn(16, width), torch.randn(16, width)
    variance, covariance, gain = weights + bias, bias, weights
    for layer in model[1:-1]:
        signal, nudge = torch.func.jvp(layer, (signal,), (nudge,))
        if isinstance(layer, nn.Linear):
            products = signal @ signal.T / width
            assert products.diagonal().mean().item() == pytest.approx(variance, rel=0.15)
            assert products[0, 1:].mean().item() / products.diagonal().mean().item() == pytest.approx(
                covariance / variance, abs=0.06
            )
            assert nudge.square().mean().item() == pytest.approx(gain, rel=0.3)
            gain *= ensemble.susceptibility(variance)
            variance, covariance = (
                ensemble.covariance(variance),
                ensemble.covariance(variance, covariance / variance),
            )
    assert variance == pytest.approx(fixed_point(ensemble).variance, rel=0.3)


def test_a_one_hot_profile_keeps_every_mode_and_a_uniform_one_damps_them():
    assert mean_field.mode_eigenvalues(mean_field.variance_profile(0), 6) == pytest.approx(1)
    line = abs(1 + 2 * np.cos(2 * np.pi * np.arange(6) / 6)) / 3
    assert mean_field.mode_eigenvalues(mean_field.variance_profile(1), 6) == pytest.approx(
        np.outer(line, line)
    )
