"""Locate each slice's optimum, averaging over how alike the slices' curves may be."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from sweeplaw.analysis.estimate import Floats, mixture_quantiles, normalised
from sweeplaw.analysis.power_law import Measurement
from sweeplaw.fits.optimum.cells import stack_cells
from sweeplaw.fits.optimum.curves import CurveFit, Curves, fit_curves
from sweeplaw.fits.optimum.noise import Noise
from sweeplaw.fits.optimum.screening import LEAST_CELLS, Verdict, has_results, parameter_matters, screen
from sweeplaw.fits.optimum.shape import FAMILY_PRIORS, LIKENESSES
from sweeplaw.fits.optimum.slices import Slice

_MOST_NOISE_FREEDOM = 30.0
"""Seeds do not show a curve's roughness, so the residuals always get a say in the noise."""
_GUESS_FREEDOM = 0.5
_ORDERLY_FREEDOM = 10.0
_MOST_DISORDER = 1 / 8
_USUAL_NOISE = 0.005
"""As a share of the metric."""
_HOPELESS = 30.0
_DISTANCES = np.linspace(0, 2, 61)[1:] ** 2


@dataclass(frozen=True)
class Peaks:
    verdicts: list[Verdict]  # [slice]
    interior: list[int]
    """The slices that the fits cover, in the fits' order."""
    measurements: list[Measurement]
    """The log optima of the interior slices, under each rival model."""
    bounds: Floats
    """[interior slice, 2]: the logs between which each optimum is known to lie."""
    noise: Noise
    compute_excess: Callable[[Floats], Floats]
    """Maps [interior slice, n] log distances from the optima to the cost above the optimum's."""
    fits: list[CurveFit] = field(default_factory=list)
    """The curves behind `measurements`. Empty where those come from a response surface."""

    @cached_property
    def quantiles(self) -> Floats:
        """[interior slice, 3]: the median and 95% ends of each log optimum."""
        weights = normalised(np.array([each.log_weight for each in self.measurements]))
        means = np.array([each.mean for each in self.measurements])
        quantiles = mixture_quantiles(weights, means, np.array([each.variance for each in self.measurements]))
        return quantiles.clip(self.bounds[:, :1], self.bounds[:, 1:])

    def find_offsets(self, max_excess: Floats | float) -> Floats:
        """Return [interior slice, 2]: how far down and up each curve stays within `max_excess`."""
        distances = np.tile(_DISTANCES, (len(self.interior), 1))
        # A few distances at a time, as each holds the whole basis for every slice.
        pieces = np.array_split(distances, 6, axis=1)
        excesses = (np.hstack([self.compute_excess(side * piece) for piece in pieces]) for side in (-1, 1))
        within = [np.cumprod(excess <= np.reshape(max_excess, (-1, 1)), axis=1) for excess in excesses]
        return np.r_[0, _DISTANCES][np.sum(within, axis=2).T] * np.array([-1.0, 1.0])


def locate_peaks(slices: Sequence[Slice], seed_noise: Noise | None, inputs: Floats) -> Peaks:
    """`inputs` holds the logs of the law's inputs, [slice, input]."""
    noise = seed_noise or _guess_noise(slices)
    fitted: list[int] = []
    fits: list[CurveFit] = []
    if seed_noise is None:
        fitted = [n for n, each in enumerate(slices) if has_results(each) and 0 < each.best < len(each.x) - 1]
        fits = _fit_each_likeness([slices[n] for n in fitted], noise, inputs[fitted])
    if fits:
        best = _likeliest(fits)
        noise = replace(noise, floor=noise.floor * best.curves.noise_scale, freedom=best.freedom)
    if seed_noise is None and (most := _noise_that_order_allows(slices)):
        freedom = max(noise.freedom, _ORDERLY_FREEDOM)
        noise = replace(noise, floor=min(noise.floor, most), freedom=freedom, is_a_bound=most < noise.floor)
    matters = parameter_matters(slices, noise)
    verdicts = [screen(each, noise) if matters else Verdict("flat") for each in slices]
    interior = [n for n, verdict in enumerate(verdicts) if verdict.status == "interior"]
    # Curves fitted under a noise far above its bound would ignore the best cells, and follow a cliff.
    if interior != fitted or noise.is_a_bound:
        assumed = noise if seed_noise or noise.is_a_bound else replace(noise, freedom=0.0)
        fits = _fit_each_likeness([slices[n] for n in interior], assumed, inputs[interior])
    bounds = np.reshape([_get_bounds(slices[n], verdicts[n]) for n in interior], (-1, 2))
    measurements = [fit.optima for fit in fits]
    return Peaks(verdicts, interior, measurements, bounds, noise, partial(_compute_excess, fits), fits)


def _get_bounds(curve: Slice, verdict: Verdict) -> tuple[float, float]:
    """A curve's one optimum lies within the values tried, and not past one that is clearly worse."""
    low = curve.x[0] if verdict.low is None else verdict.low
    high = curve.x[-1] if verdict.high is None else verdict.high
    return low, high


def _compute_excess(fits: Sequence[CurveFit], distances: Floats) -> Floats:
    curves = _likeliest(fits).curves
    return curves.cells.unit * curves.excess(distances)[0]


def _likeliest(fits: Sequence[CurveFit]) -> CurveFit:
    return max(fits, key=lambda fit: fit.optima.log_weight)


def _fit_each_likeness(slices: Sequence[Slice], noise: Noise, inputs: Floats) -> list[CurveFit]:
    if not slices:
        return []
    cells = stack_cells(slices, noise, inputs)
    freedom = float(np.clip(noise.freedom, _GUESS_FREEDOM, _MOST_NOISE_FREEDOM))
    fits: list[CurveFit] = []
    for family, prior in FAMILY_PRIORS.items():
        likenesses = [
            replace(likeness, family=family, prior=prior * likeness.prior) for likeness in LIKENESSES
        ]
        curves, best = Curves.initial(cells, likenesses[0]), -np.inf
        for likeness in likenesses:
            fits.append(fit_curves(replace(curves, likeness=likeness), freedom, 1 if noise.freedom else 4))
            curves, evidence = fits[-1].curves, fits[-1].optima.log_weight
            if evidence < (best := max(best, evidence)) - _HOPELESS:
                break
    return fits


def _noise_that_order_allows(slices: Sequence[Slice]) -> float | None:
    """A few points cannot tell curvature from noise, but noise would seldom let them worsen steadily."""
    usable = [each for each in slices if has_results(each)]
    rises = [np.zeros(0)]
    for each in usable:
        cost = each.cost[~each.lost]
        rises += [np.diff(side) for side in (cost[cost.argmin() :], cost[cost.argmin() :: -1])]
    steps = np.concatenate(rises)
    if sum(len(each.x) - 1 for each in usable) < LEAST_CELLS or (steps < 0).sum() > _MOST_DISORDER * len(
        steps
    ):
        return None
    size = np.median([abs(each.cost[each.best]) for each in usable])
    return float(max(_USUAL_NOISE * size, -steps.min(initial=0)))


def _guess_noise(slices: Sequence[Slice]) -> Noise:
    """Without seeds, start from how far cells lie off the line through their neighbours."""
    gaps = [np.zeros(0)]
    for each in filter(has_results, slices):
        x, cost = each.x[~each.lost], each.cost[~each.lost]
        left = (x[2:] - x[1:-1]) / np.maximum(x[2:] - x[:-2], 1e-12)
        gap = cost[1:-1] - left * cost[:-2] - (1 - left) * cost[2:]
        gaps.append(np.abs(gap) * np.sqrt(each.counts[~each.lost][1:-1] / (1 + left**2 + (1 - left) ** 2)))
    sizes = np.concatenate(gaps)
    sizes = sizes[sizes > 0]
    # The lower quartile of |normal| is 0.32. It is the part that a cliff's curvature touches least.
    return Noise(float(np.quantile(sizes, 0.25) / 0.32) if len(sizes) else 1e-12)
