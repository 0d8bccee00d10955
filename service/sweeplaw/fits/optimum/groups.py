"""Whether the groups of slices share one law, and each one's own where they do not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from sweeplaw.analysis.estimate import Value
from sweeplaw.analysis.power_law import Measurement
from sweeplaw.fits.optimum.bends import fit_bending_law
from sweeplaw.fits.optimum.law import FittedLaw, Group, NoLaw, fit_law, group_of
from sweeplaw.fits.optimum.question import Question

_LEVEL = 0.01
_MOST_GROUPS = 64


@dataclass(frozen=True)
class Laws:
    common: FittedLaw | NoLaw
    """With one set of exponents, and a coefficient for each group."""
    own: dict[Group, FittedLaw]
    """Of the groups with enough slices for one."""
    disagree: bool

    def of(self, group: Group) -> FittedLaw | NoLaw:
        return self.own.get(group, self.common) if self.disagree else self.common


def fit_laws(
    question: Question,
    places: Sequence[Mapping[str, Value]],
    measurements: Sequence[Measurement],
    costs: Sequence[float],
) -> Laws:
    common = fit_bending_law(question, places, measurements, costs)
    members: dict[Group, list[int]] = {}
    for number, place in enumerate(places):
        members.setdefault(group_of(question, place), []).append(number)
    if not 1 < len(members) <= _MOST_GROUPS:
        return Laws(common, {common.design.groups[0]: common} if isinstance(common, FittedLaw) else {}, False)
    # A line through two slices is no law, but can show that its group's is another.
    lines = {
        group: fit_law(
            question,
            [places[n] for n in own],
            [each.select(own) for each in measurements],
            [0] * len(own),
            spare=0,
        )
        for group, own in members.items()
    }
    fitted = {group: law for group, law in lines.items() if isinstance(law, FittedLaw)}
    laws = {group: law for group, law in fitted.items() if len(law.rows) > law.rows.shape[1]}
    if len(fitted) < 2 or _chance_of_agreement(list(fitted.values()), len(question.over)) > _LEVEL:
        return Laws(common, laws, False)
    return Laws(NoLaw(f"the exponents differ with {' and '.join(question.apart)}"), laws, True)


def _chance_of_agreement(laws: Sequence[FittedLaw], inputs: int) -> float:
    """Cochran's Q on the exponents."""
    means = np.array([law.regression.mean[:inputs] for law in laws])
    precisions = np.array(
        [np.linalg.inv(law.regression.typical_covariance[:inputs, :inputs]) for law in laws]
    )
    gaps = means - np.linalg.solve(precisions.sum(axis=0), np.einsum("gij,gj->i", precisions, means))
    return float(chdtrc(inputs * (len(laws) - 1), np.einsum("gi,gij,gj->", gaps, precisions, gaps)))
