"""Mean-field theory as an answer."""

import math
from typing import Literal

import numpy as np

from sweeplaw.analysis.estimate import Answer, Finding
from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec.options import MeanFieldOptions, names
from sweeplaw_trainers.theory import mean_field as theory

_LINE_BIAS_VARIANCES = (0, 1e-5, 1e-4, 1e-3, 0.003, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5)
_CRITICAL = 1e-5


class Mode(Answer):
    frequency: list[int]
    eigenvalue: float
    depth_scale: float | None


class MeanField(Finding):
    """A depth that is infinite is null."""

    activation: str
    bias_variance: float
    weight_variance: float
    critical_weight_variance: float
    phase: Literal["ordered", "critical", "chaotic"]
    q_star: float | None
    """The pre-activations' variance. Null where a ReLU network has no fixed point."""
    c_star: float
    chi: float
    chi_c: float
    depth_scale: float | None
    """ξ, over which correlations between inputs are lost."""
    variance_depth_scale: float | None
    gradient_depth_scale: float | None
    trainable_depth: float | None
    modes: list[Mode]
    critical_line: list[tuple[float, float]]
    """Bias variances, each with its critical weight variance."""


def describe_mean_field(options: MeanFieldOptions) -> MeanField:
    activation, bias = options.activation, options.bias_variance
    critical = theory.critical_weight_variance(activation, bias)
    weights = critical if options.weight_variance == "critical" else options.weight_variance
    point = theory.fixed_point(theory.Ensemble(activation, weights, bias))
    phase = "critical" if abs(point.chi - 1) < _CRITICAL else "ordered" if point.chi < 1 else "chaotic"
    chi_c = 1.0 if options.weight_variance == "critical" else point.chi_c
    depth = _scale(chi_c, theory.TRAINABLE_DEPTH_SCALES)
    eigenvalues = theory.mode_eigenvalues(_profile(options), options.size)
    half = eigenvalues[(slice(options.size // 2 + 1),) * eigenvalues.ndim]
    reach = f"about {depth:,.0f} layers" if depth is not None else "any depth"
    return MeanField.model_validate(
        {
            "activation": activation,
            "bias_variance": bias,
            "weight_variance": weights,
            "critical_weight_variance": critical,
            "phase": phase,
            "q_star": point.variance,
            "c_star": point.correlation,
            "chi": point.chi,
            "chi_c": chi_c,
            "depth_scale": _scale(chi_c),
            "variance_depth_scale": _scale(point.variance_slope),
            "gradient_depth_scale": _scale(1 if options.weight_variance == "critical" else point.chi),
            "trainable_depth": depth,
            "modes": [
                Mode(frequency=list(at), eigenvalue=value, depth_scale=_scale(chi_c * value))
                for at, value in np.ndenumerate(half)
            ],
            "critical_line": [
                (each, theory.critical_weight_variance(activation, each)) for each in _LINE_BIAS_VARIANCES
            ],
            "summary": f"The critical weight variance is {critical:.6g}; at "
            f"{weights:.6g} a {activation} network is "
            f"{phase}, and should train to {reach}.",
            "notes": ["With ReLU and a bias, the variance grows without limit at 2."]
            if activation == "relu" and bias > 0
            else [],
        }
    )


def _scale(slope: float, multiple: float = 1) -> float | None:
    return multiple * scale if math.isfinite(scale := theory.depth_scale(slope)) else None


def _profile(options: MeanFieldOptions) -> theory.Floats:
    if not options.profile:
        return theory.variance_profile(options.spread)
    try:
        taps = np.array([float(each) for each in names(options.profile)])
    except ValueError:
        taps = np.zeros(0)
    if not (0 < len(taps) <= options.size and (taps >= 0).all() and 0 < taps.sum() < math.inf):
        raise InvalidInput(
            "profile", "give each tap's variance, as 0.1,0.8,0.1, and no more taps than `size`"
        )
    return taps
