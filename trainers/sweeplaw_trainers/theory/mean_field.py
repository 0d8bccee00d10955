"""Signal propagation in wide random networks (Schoenholz et al., arXiv:1611.01232; Xiao et al.,
arXiv:1806.05393).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.special import erf

Activation = Literal["tanh", "relu", "erf"]
Floats = NDArray[np.float64]

TRAINABLE_DEPTH_SCALES = 6
_SMOOTH: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "tanh": (np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "erf": (erf, lambda x: 2 / math.sqrt(math.pi) * np.exp(-(x**2))),
}
_TINY = 1e-12


def _nodes(variance: float) -> tuple[Floats, Floats]:
    """The trapezoid rule on a standard normal, fine enough for a function that turns within 1 / √variance."""
    z = np.linspace(-8, 8, 2 * int(np.clip(30 * math.sqrt(variance), 40, 400)) + 1)
    weights = np.exp(-(z**2) / 2)
    return z, weights / weights.sum()


def _expectation(activation: Activation, variance: float, correlation: float, *, slope: bool) -> float:
    """E[f(u) f(v)] for normals with that variance and correlation, where f is the activation or its slope."""
    if activation == "relu":
        angle = math.pi - math.acos(correlation)
        return (angle if slope else variance * (math.sin(angle) + angle * correlation)) / (2 * math.pi)
    function, (z, weights), scale = _SMOOTH[activation][slope], _nodes(variance), math.sqrt(variance)
    first = function(scale * z)
    if correlation == 1:
        return float(weights @ first**2)
    second = function(scale * (correlation * z[:, None] + math.sqrt(1 - correlation**2) * z)) @ weights
    return float(weights @ (first * second))


@dataclass(frozen=True)
class Ensemble:
    """Random layers whose weights have variance weight_variance / fan-in."""

    activation: Activation
    weight_variance: float
    bias_variance: float

    def covariance(self, variance: float, correlation: float = 1) -> float:
        """Of two inputs' pre-activations one layer on."""
        return (
            self.weight_variance * _expectation(self.activation, variance, correlation, slope=False)
            + self.bias_variance
        )

    def susceptibility(self, variance: float, correlation: float = 1) -> float:
        return self.weight_variance * _expectation(self.activation, variance, correlation, slope=True)


@dataclass(frozen=True)
class FixedPoint:
    variance: float | None
    """q*. None where a ReLU network has none."""
    correlation: float
    chi: float
    """χ₁, by which a layer multiplies a gradient's squared norm."""
    chi_c: float
    """The slope of the correlation map at c*."""
    variance_slope: float

    @property
    def trainable_depth(self) -> float:
        return TRAINABLE_DEPTH_SCALES * depth_scale(self.chi_c)


def depth_scale(slope: float) -> float:
    """The layers over which something that each one multiplies by `slope` changes by a factor of e."""
    if slope <= 0:
        return 0.0
    return math.inf if abs(slope - 1) < 1e-9 else 1 / abs(math.log(slope))


@lru_cache(maxsize=4096)
def fixed_point(ensemble: Ensemble) -> FixedPoint:
    weights, bias = ensemble.weight_variance, ensemble.bias_variance
    if ensemble.activation == "relu":
        chi = weights / 2
        return FixedPoint(bias / (1 - chi) if chi < 1 else None, 1.0, chi, chi, chi)
    variance = _root(lambda q: ensemble.covariance(q) / q - 1, _TINY, weights + bias + 1) or 0.0
    chi, nudge = ensemble.susceptibility(variance), 1e-6 * variance + _TINY
    variance_slope = (ensemble.covariance(variance + nudge) - ensemble.covariance(variance)) / nudge
    correlation = 1.0
    if chi > 1 + 1e-7 and variance:
        # Dividing out the fixed point at 1 leaves the stable one as the only root.
        root = _root(lambda c: (ensemble.covariance(variance, c) / variance - c) / (1 - c), -0.5, 1 - 1e-6)
        correlation = 1.0 if root is None else max(root, 0.0)
    return FixedPoint(
        variance, correlation, chi, ensemble.susceptibility(variance, correlation), variance_slope
    )


@lru_cache(maxsize=4096)
def critical_weight_variance(activation: Activation, bias_variance: float) -> float:
    """Where χ₁ = 1."""
    if activation == "relu":
        return 2.0

    def at(variance: float) -> Ensemble:
        return Ensemble(activation, 1 / _expectation(activation, variance, 1, slope=True), bias_variance)

    return at(
        _root(lambda q: at(q).covariance(q) / q - 1, _TINY, 10 * bias_variance + 10) or 0.0
    ).weight_variance


def variance_profile(spread: float) -> Floats:
    """Of a 3×3 kernel: all at the centre for a spread of 0, and uniform for 1."""
    profile = np.full((3, 3), spread / 9)
    profile[1, 1] += 1 - spread
    return profile


def mode_eigenvalues(profile: Floats, side: int) -> Floats:
    """|λ| of each Fourier mode of a circular convolution, with a dimension for each of the profile's."""
    return np.abs(np.fft.fftn(profile / profile.sum(), (side,) * profile.ndim, range(profile.ndim)))


def _root(function: Callable[[float], float], low: float, high: float) -> float | None:
    """Of a function that falls through 0, if it does."""
    return (
        float(scipy.optimize.brentq(function, low, high, xtol=1e-15))
        if function(low) > 1e-13 and function(high) < 0
        else None
    )
