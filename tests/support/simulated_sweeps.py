"""Sweeps of batch size against learning rate whose true law is known.

None of these curves comes from the estimator's own family.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.interpolate import Akima1DInterpolator

from sweeplaw.analysis.estimate import Estimate, Floats
from sweeplaw.analysis.results import Goal, Results
from sweeplaw.catalog.inputs import SweepInputs
from sweeplaw.fits.optimum.fit import fit_optimum
from sweeplaw.planning.plan import Planner
from sweeplaw.searches import make_search
from sweeplaw.spec.document import parse_document
from sweeplaw.spec.model import SweepSpec
from sweeplaw.studies import bundled_studies
from sweeplaw.system.settings import Settings

LEARNING_RATES = np.array([0.025, 0.05, 0.1, 0.2])
BATCH_SIZES = 2.0 ** np.arange(1, 9)
CENTRE = float(np.exp(np.log(LEARNING_RATES).mean()))
NOISE = 0.002
_COLUMNS = ["lr", "batch_size", "seed", "accuracy"]

Drop = Callable[[Floats, float], Floats]
"""Accuracy lost at a log distance from the optimum, in a slice placed from −1 to 1 along the lr axis."""


def as_results(table: pd.DataFrame, metric: str, goal: Goal = "max", derived: Iterable[str] = ()) -> Results:
    """The other columns are parameters, but for `seed` and `state`. A run without the metric diverged."""
    state = pd.Series(np.where(table[metric].isna(), "diverged", "completed"), index=table.index)
    parameters = table.drop(columns=[metric, "seed", "state"], errors="ignore")
    seed = table.get("seed", pd.Series(0, index=table.index))
    return Results(
        parameters, table[[metric]], table.get("state", state), seed, metric, goal, frozenset(derived)
    )


def _cliff(u: Floats, steepness: float, fading: float, slope: float) -> Floats:
    """Two opposed power laws that saturate at chance accuracy. 3.2, 0.55 and 0.014 resemble MNIST."""
    drop = slope * (np.expm1(-steepness * u) / steepness - np.expm1(-fading * u) / fading)
    return 0.8 * np.tanh(drop / 0.8)


def cliff(rng: np.random.Generator) -> Drop:
    steepness, fading, slope = rng.uniform(2.5, 4), rng.uniform(0.3, 0.7), rng.uniform(0.011, 0.02)
    return lambda u, _: _cliff(u, steepness, fading, slope)


def deep_cliff(rng: np.random.Generator) -> Drop:
    """Ten times as deep, so that the curve's shape and not the noise limits the precision."""
    steepness, fading, slope = rng.uniform(2.5, 4), rng.uniform(0.3, 0.7), rng.uniform(0.11, 0.2)
    return lambda u, _: _cliff(u, steepness, fading, slope)


def symmetric(rng: np.random.Generator) -> Drop:
    depth, width = rng.uniform(0.025, 0.06), rng.uniform(1, 2)
    return lambda u, _: -depth * np.expm1(-((u / width) ** 2) / 2)


def kink(rng: np.random.Generator) -> Drop:
    left, right = rng.uniform(0.02, 0.08), rng.uniform(0.006, 0.012)
    return lambda u, _: np.where(u < 0, -left * u, right * u)


def changing(rng: np.random.Generator) -> Drop:
    """A cliff whose steepness, fading and depth each drift with lr, by up to 2.7 times from end to end."""
    middle = np.array([rng.uniform(2.5, 4), rng.uniform(0.3, 0.6), rng.uniform(0.011, 0.02)])
    drift = rng.uniform(-0.5, 0.5, 3)
    return lambda u, place: _cliff(u, *(middle * np.exp(drift * place + rng.normal(0, 0.1, 3))))


def level(_: np.random.Generator) -> Drop:
    return lambda u, _: np.zeros_like(u)


@dataclass(frozen=True)
class Family:
    curve: Callable[[np.random.Generator], Drop]
    seeds: int = 3
    growth: float = 0.0
    """The largest noise far from the optimum, as a share of the drop."""
    scatter: float = 0.0
    """Of the true optima about the law, in natural logs."""
    ragged: bool = False
    """A few sizes near each optimum, and more seeds where runs are cheap."""
    searched: bool = False
    """`search: law` chooses the runs, and when to stop."""
    blows_up: bool = False
    """The metric is a loss, and runs far down the cliff end at a large, finite one."""
    grouped: bool = False
    """The table also holds a second group of runs, with another law."""
    shared_phase: bool = False
    """The exponent is 1, so that every optimum has the same offset from its nearest grid point."""


FAMILIES = {
    "cliff": Family(cliff, growth=0.25),
    "symmetric": Family(symmetric),
    "kink": Family(kink),
    "changing": Family(changing, growth=0.25),
    "scattered": Family(cliff, growth=0.25, scatter=0.15),
    "one seed": Family(cliff, seeds=1, growth=0.25),
    "ragged": Family(cliff, growth=0.25, ragged=True),
    "ragged changing": Family(changing, growth=0.25, ragged=True),
}
FAMILIES |= {
    f"searched {name}": replace(FAMILIES[name], searched=True) for name in ("cliff", "symmetric", "changing")
}
FAMILIES |= {
    "blow-ups": Family(cliff, growth=0.25, blows_up=True),
    "one-seed blow-ups": Family(cliff, seeds=1, growth=0.25, blows_up=True),
    "groups": Family(cliff, growth=0.25, grouped=True),
}
NOISE_FAMILIES = {"noise": Family(level), "one-seed noise": Family(level, seeds=1)}
PHASE_FAMILIES = {
    f"shared-phase {name}": replace(FAMILIES[name], shared_phase=True)
    for name in ("cliff", "kink", "one seed")
}
PHASE_FAMILIES["shared-phase deep cliff"] = Family(deep_cliff, growth=0.1, shared_phase=True)
ALL_FAMILIES = FAMILIES | NOISE_FAMILIES | PHASE_FAMILIES


@dataclass(frozen=True)
class Sweep:
    table: pd.DataFrame
    exponent: float
    coefficient: float
    optima: Floats
    next_optimum: float
    """At twice the largest learning rate."""
    other_group: pd.DataFrame | None = None

    @property
    def results(self) -> Results:
        table = self.table
        if self.other_group is not None:
            table = pd.concat(
                [table.assign(group="a"), self.other_group.assign(group="b")], ignore_index=True
            )
        return as_results(table, "loss", "min") if "loss" in table else as_results(table, "accuracy")


def simulate(family: Family, rng: np.random.Generator) -> Sweep:
    sweep = _simulate_law(family, 1.0 if family.shared_phase else rng.uniform(0.6, 1.2), rng)
    if family.grouped:
        return replace(sweep, other_group=_simulate_law(family, rng.uniform(-0.2, 0.2), rng).table)
    return replace(sweep, table=_blown_up(sweep, rng)) if family.blows_up else sweep


def _blown_up(sweep: Sweep, rng: np.random.Generator) -> pd.DataFrame:
    """Each run has an edge of its own, so that a setting's seeds can fall on either side."""
    table, runs = sweep.table, len(sweep.table)
    optima = table["lr"].map(dict(zip(LEARNING_RATES, sweep.optima, strict=True)))
    past_the_edge = np.log(table["batch_size"] / optima) < rng.uniform(-1.8, -1.2) + rng.normal(0, 0.2, runs)
    loss = (1.2 - table["accuracy"]).mask(past_the_edge, 10 ** rng.uniform(0.5, 6, runs))
    return table.drop(columns="accuracy").assign(loss=loss)


def _simulate_law(family: Family, exponent: float, rng: np.random.Generator) -> Sweep:
    coefficient = rng.uniform(12, 24) / CENTRE**exponent
    rates = np.r_[LEARNING_RATES, 2 * LEARNING_RATES[-1]]
    optima = coefficient * rates**exponent * np.exp(rng.normal(0, family.scatter, len(rates)))
    drop, growth = family.curve(rng), rng.uniform(0, family.growth)
    luck, tilt = defaultdict(lambda: rng.normal(0, NOISE / 2)), rng.normal(0, 0.004)

    def train(lr: float, size: float, seed: int) -> float:
        number = list(LEARNING_RATES).index(lr)
        place = 2 * number / (len(LEARNING_RATES) - 1) - 1
        lost = float(drop(np.log(size / optima[number]), place))
        spread = np.hypot(NOISE, growth * lost * (1 - lost / 0.85))
        return 0.915 + tilt * place - lost + luck[seed] + rng.normal(0, spread)

    if family.searched:
        table = search(parse_document(bundled_studies()["optimal-batch-search"].encode()), train)[0]
    else:
        designs = [_design(family, number, optimum, rng) for number, optimum in enumerate(optima[:-1])]
        rows = [
            (lr, size, seed, train(lr, size, seed))
            for lr, (sizes, seeds) in zip(LEARNING_RATES, designs, strict=True)
            for seed in range(seeds)
            for size in sizes
        ]
        table = pd.DataFrame(rows, columns=_COLUMNS)
    return Sweep(table, exponent, coefficient, optima[:-1], optima[-1])


def search(spec: dict, train: Callable[[float, float, int], float]) -> tuple[pd.DataFrame, str | None]:
    """The runs of a law search whose accuracy is `train(lr, batch_size, seed)`, and why it ended."""
    searching = make_search(Planner(SweepSpec.read(spec), SweepInputs(Settings())))
    proposal, rows = searching.start(), []
    while True:
        for point, seeds in proposal.trials:
            at = point["lr"], point["batch_size"]
            rows += [(*at, seed, train(*at, seed)) for seed in seeds]
        table = pd.DataFrame(rows, columns=_COLUMNS)
        if proposal.last:
            return table, proposal.reason
        proposal = searching.go_on(as_results(table, "accuracy"))


def _design(family: Family, number: int, optimum: float, rng: np.random.Generator) -> tuple[Floats, int]:
    if not family.ragged:
        return BATCH_SIZES, family.seeds
    aim = optimum * np.exp(rng.normal(0, 0.2))
    sizes = aim * 2.0 ** np.linspace(-1.3, 2, 4 + number)
    return np.unique(np.maximum(sizes.round(), 1)), 2 + number // 2


def akima_exponent(table: pd.DataFrame) -> float:
    """The published method: the peak of each slice's Akima interpolant, then least squares."""
    peaks = {}
    table = table.assign(accuracy=-table["loss"]) if "loss" in table else table
    for lr, runs in table.groupby("lr"):
        means = runs.groupby("batch_size")["accuracy"].mean()
        x = np.log(means.index.to_numpy())
        fine = np.linspace(x[0], x[-1], 1000)
        peaks[np.log(lr)] = fine[Akima1DInterpolator(x, means.to_numpy())(fine).argmax()]
    return float(np.polyfit(list(peaks), list(peaks.values()), 1)[0])


def score(sweep: Sweep) -> dict[str, float]:
    group = {} if sweep.other_group is None else {"group": "a"}
    fit = fit_optimum(sweep.results, predict={"lr": 2 * LEARNING_RATES[-1], **group})
    law = fit.law or next((each for each in fit.laws if each.at == group), None)
    optima = [each for each in fit.optima if group.items() <= each.at.items()]
    scores = {"law": float(law is not None), "runs": len(sweep.table)}
    scores["optima"] = np.mean([o["batch_size"].covers(b) for o, b in zip(optima, sweep.optima, strict=True)])
    if law is None or fit.prediction is None:
        return scores
    exponent, predicted = law.exponents["lr"], fit.prediction["batch_size"]
    assert isinstance(predicted, Estimate)
    return scores | {
        "exponent": exponent.covers(sweep.exponent),
        "coefficient": law.coefficient.covers(sweep.coefficient),
        "prediction": predicted.covers(sweep.next_optimum),
        "width": exponent.high - exponent.low,
        "rmse": (exponent.estimate - sweep.exponent) ** 2,
        "akima": (akima_exponent(sweep.table) - sweep.exponent) ** 2,
    }
