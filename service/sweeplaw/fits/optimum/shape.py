"""The family of curves: excess(u) = bowl(u) × exp(f(u)), at a log distance u from the optimum.

Whatever f is, the optimum stays at u = 0. So f can be as free as the data need (a cliff, a kink, a plateau
on either side) while the optimum remains one parameter with an error bar. Each basis below is scaled by its
prior standard deviation, so that its coefficients have a unit normal prior.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sweeplaw.analysis.estimate import Floats

_FINE_CENTRES = np.linspace(-2.4, 2.4, 13)
_BROAD_CENTRES = np.linspace(-1.8, 1.8, 4)
_LARGEST_LOG_EXCESS = 60.0
_CORNER = 0.05
"""How far to each side a kink is rounded off, so that its slope can be followed."""
_CLIFF_ONSETS, _CLIFF_SHARPNESS = np.array([0.5, 1.0, 1.6]), 6.0

Family = Literal["smooth", "kinked", "abrupt"]
"""`kinked` curves have a corner at the optimum, as where a slope meets a cliff. `abrupt` ones are nearly
parabolas up to a cliff that begins further out, and whose height therefore does not move the optimum."""
FAMILY_PRIORS: dict[Family, float] = {"smooth": 0.2, "kinked": 0.2, "abrupt": 0.6}


@dataclass(frozen=True)
class Likeness:
    """A hypothesis on how alike the slices' curves are: the standard deviations of their differences in f."""

    depth: float
    form: float
    misfit: float
    """The error of a cell that no smooth curve explains, as a share of its excess."""
    prior: float
    family: Family = "smooth"


LIKENESSES = [
    Likeness(depth=0.6, form=0.5, misfit=0.1, prior=0.3),
    Likeness(depth=0.4, form=0.18, misfit=0.05, prior=0.45),
    # No closer than this: on MNIST the peaks drift against their flanks, and a shared shape would miss that.
    Likeness(depth=0.2, form=0.05, misfit=0.02, prior=0.25),
]
"""From unlike to alike: each fit starts from the one before."""


def excess(u: Floats, f: Floats, log_ceiling: float, family: Family) -> tuple[Floats, Floats]:
    """The curve, which levels off at a ceiling as accuracy does at chance, and d log(curve) / df."""
    bowl = u**2 if family == "abrupt" else u**2 / np.hypot(u, _CORNER if family == "kinked" else 1)
    unbounded = bowl * np.exp(np.minimum(f, _LARGEST_LOG_EXCESS))
    response = 1 / (1 + (unbounded / np.exp(log_ceiling)) ** 2)
    return unbounded * np.sqrt(response), response


def common_basis(u: Floats, likeness: Likeness) -> Floats:
    """The part of f that all slices share. asinh spends the detail near the optimum."""
    v = np.arcsinh(u)[..., None]
    if likeness.family == "abrupt":
        past_onsets = np.concatenate([side * u[..., None] - _CLIFF_ONSETS for side in (-1, 1)], axis=-1)
        hinges = 1.5 * np.logaddexp(0, _CLIFF_SHARPNESS * past_onsets) / _CLIFF_SHARPNESS
        near = [np.full_like(v, 3.0), 0.2 * v, 0.3 * np.sqrt(v**2 + 0.25), 0.1 * _bumps(v, _BROAD_CENTRES)]
        return np.concatenate([*near, hinges], axis=-1)
    if likeness.family == "kinked":
        # The corner accounts for most of how the two sides differ, which leaves the flanks less to do.
        sides, waviness = [0.3 * v, np.tanh(v / _CORNER)], 0.75
    else:
        sides, waviness = [v, 0.3 * np.tanh(2 * v)], 1.0
    trends = [np.full_like(v, 3.0), *sides, 0.7 * np.sqrt(v**2 + 0.25)]
    cliffs = [np.logaddexp(0, 2 * side * u[..., None]) / 2 for side in (-1, 1)]
    wiggles = [0.6 * waviness * _bumps(v, _BROAD_CENTRES), 0.3 * waviness * _bumps(v, _FINE_CENTRES)]
    return np.concatenate([*trends, *cliffs, *wiggles], axis=-1)


def difference_basis(u: Floats, likeness: Likeness) -> Floats:
    """The part of f in which slices differ."""
    v = np.arcsinh(u)[..., None]
    forms = [0.7 * v, 0.7 * np.tanh(2 * v), _bumps(v, _BROAD_CENTRES)]
    return np.concatenate([np.full_like(v, likeness.depth), *(likeness.form * f for f in forms)], axis=-1)


def _bumps(v: Floats, centres: Floats) -> Floats:
    return np.exp(-(((v - centres) / (centres[1] - centres[0])) ** 2) / 2)
