"""How much data a training can fit, and where more of it hurts."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from sweeplaw.analysis.axes import group_numbers, plain
from sweeplaw.analysis.estimate import Estimate, Floats, Range, Value
from sweeplaw.analysis.results import Results
from sweeplaw.fits.descent.answer import Complexity, DescentCurve, Harm
from sweeplaw.fits.descent.slices import LEAST_POINTS, LEVEL, Slice


def crossing(values: Floats, errors: Floats, epsilon: float) -> Estimate | None:
    """The first, coming from the side that does not fit."""
    values, errors = values[np.isfinite(errors)], errors[np.isfinite(errors)]
    fits = errors <= epsilon
    if fits.all() or not fits.any():
        return None
    order = slice(None, None, -1 if fits[0] else 1)
    values, errors, first = values[order], errors[order], int(fits[order].argmax())
    if first == 0:
        return None
    (before, after), share = (
        values[first - 1 : first + 1],
        (errors[first - 1] - epsilon) / np.ptp(errors[first - 1 : first + 1]),
    )
    middle = (
        before * (after / before) ** share if min(before, after) > 0 else before + share * (after - before)
    )
    return Estimate(estimate=middle, low=min(before, after), high=max(before, after))


def all_cells(slices: Sequence[Slice], along: str) -> pd.DataFrame:
    """The settings are in one column, `at`, so that no parameter's name can clash with another's."""
    parts = []
    for each in filter(lambda each: len(each.cells), slices):
        judged = each.curve.has_seeds or len(each.cells) >= LEAST_POINTS
        part = each.cells.assign(error=each.curve.errors if judged else np.inf, freedom=each.freedom)
        parts.append(part.assign(at=[each.at | {along: plain(value)} for value in part["value"]]))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame({"at": []})


def _by_train_size(cells: pd.DataFrame, axes: Sequence[str]) -> list[tuple[dict[str, Value], pd.DataFrame]]:
    """For each setting of the other axes, its cells in order of `size`."""
    if "train_size" not in axes or cells.empty:
        return []
    settings, rest = pd.DataFrame(cells["at"].tolist()), [name for name in axes if name != "train_size"]
    grouped = cells.assign(size=settings["train_size"].astype(float)).groupby(group_numbers(settings, rest))
    return [({name: own["at"].iloc[0][name] for name in rest}, own.sort_values("size")) for _, own in grouped]


def complexities(
    results: Results, cells: pd.DataFrame, axes: Sequence[str], curves: Sequence[DescentCurve], epsilon: float
) -> Iterator[Complexity]:
    for at, own in _by_train_size(cells, axes):
        sizes, errors = own["size"].to_numpy(), own["train_error"].to_numpy()
        if found := crossing(sizes, errors, epsilon):
            yield Complexity(at=at, train_size=found)
        elif np.isfinite(errors).all():
            low, high = (sizes[-1], None) if errors[-1] <= epsilon else (None, sizes[0])
            yield Complexity(at=at, train_size=Estimate(estimate=None, low=low, high=high))
    if "train_size" not in axes and "train_size" in results.parameters:
        # At its interpolation threshold, a training's complexity is the size of its training set.
        size = Estimate(estimate=results.parameters["train_size"].max(), low=None, high=None)
        for curve in curves:
            if threshold := curve.interpolation_threshold:
                yield Complexity(at=curve.at | {axes[-1]: threshold.estimate}, train_size=size)


def harms(
    cells: pd.DataFrame, axes: Sequence[str], along_size: Sequence[Slice], curves: Sequence[DescentCurve]
) -> Iterator[Harm]:
    """The rising side of a peak along train_size, or else the clearest pair of sizes, if it is clear."""
    peaked = {
        tuple(each.at.items()): each.curve
        for each, curve in zip(along_size, curves, strict=False)
        if curve.peak
    }
    groups = _by_train_size(cells, axes)
    pairs = sum(len(own) * (len(own) - 1) // 2 for _, own in groups)
    for at, own in groups:
        cost, error, sizes, means = (own[name].to_numpy() for name in ("cost", "error", "size", "mean"))
        excess = np.triu((cost - cost[:, None]) / np.hypot(error, error[:, None]), 1)
        small, large = np.unravel_index(excess.argmax(), excess.shape)
        if curve := peaked.get(tuple(at.items())):
            small, large = np.intp(curve.hump()[0]), np.intp(curve.top)
        elif not excess.max() > -stdtrit(own["freedom"].sum(), LEVEL / max(pairs, 1)):
            continue
        yield Harm(
            at=at,
            train_size=Range(low=sizes[small], high=sizes[large]),
            worse_by=abs(means[large] - means[small]),
        )
