"""One group's law: its terms, its predictions and its best use of compute."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sweeplaw.analysis.estimate import TAIL, Estimate, Floats, finite_exp
from sweeplaw.fits.scaling.answer import (
    Allocation,
    Curve,
    Exponents,
    IsoFlop,
    Point,
    ScalingLaw,
    Span,
    StandardFit,
)
from sweeplaw.fits.scaling.forms import STANDARD
from sweeplaw.fits.scaling.surface import Surface

_MOST_CELLS = 600
_OUTLIER_DEVIATIONS, _LEAST_OUTLIER = 6, 0.05
_SIZES_TRIED, _POINTS_IN_A_CURVE, _MOST_ISOFLOPS = 401, 30, 8
_OFF_THE_LINE = np.log(1.5)


class Law:
    def __init__(self, cells: pd.DataFrame, span: Span) -> None:
        """`cells` come by rising compute."""
        # Many are thinned out evenly, to bound the time.
        self._cells = cells = cells.iloc[::-1].iloc[:: -(-len(cells) // _MOST_CELLS)].iloc[::-1]
        self.span, self._logs = span, np.log(cells)
        self.has_two_axes = span in ("both", "isoflop")
        self.surface = Surface(*self._place(self._logs), self._logs["loss"].to_numpy())

    def _place(self, logs: Mapping[str, Any]) -> tuple[Floats, Floats | None]:
        size, data = (np.atleast_1d(logs["size" if self.has_two_axes else self.span]), logs.get("data"))
        return size, np.atleast_1d(data) if self.has_two_axes and data is not None else None

    def _curve(self, logs: Mapping[str, Any]) -> dict[str, list[float]]:
        middle, reach = self.surface.predict(*self._place(logs)), self.surface.reach(*self._place(logs))
        ends = {"estimates": middle, "lows": middle - reach, "highs": middle + reach}
        return {name: np.exp(values.clip(-700, 700)).tolist() for name, values in ends.items()}

    def _log_cost(self, log_size: Any) -> Floats:
        """The FLOPs for each parameter and token, as the table counts them near that size."""
        own = (
            (self._logs["compute"] - self._logs["size"] - self._logs["data"])
            .groupby(self._logs["size"])
            .median()
        )
        return np.interp(log_size, own.index, own)

    def completed(self, point: Mapping[str, float]) -> dict[str, float] | None:
        """The logarithms of a point's scales. None where the runs tell nothing of it."""
        logs = {name: float(np.log(value)) for name, value in point.items()}
        if {"size", "data"} <= logs.keys() & set(self._logs):
            logs["compute"] = logs["size"] + logs["data"] + float(self._log_cost(logs["size"]))
        if self.span == "both":
            return logs if "compute" in logs else None
        # The runs lie along a line, which tells the scales that are not given.
        along = next((name for name in logs if np.ptp(self._logs[name]) > 0.05), None)
        if along is None:
            return None
        line = {
            name: float(np.polyval(np.polyfit(self._logs[along], self._logs[name], 1), logs[along]))
            for name in self._logs
        }
        return line | logs if all(abs(line[name] - logs[name]) < _OFF_THE_LINE for name in logs) else None

    def loss_at(self, logs: Mapping[str, float]) -> dict[str, Any]:
        [estimate], [low], [high] = self._curve(logs).values()
        is_beyond = any(
            not -0.01 < logs[name] - own.min() < np.ptp(own) + 0.01
            for name, own in self._logs.drop(columns="loss").items()
        )
        [formula_log_loss] = self.surface.evaluate_law(*self._place(logs))
        return {
            "loss": Estimate(estimate=estimate, low=low, high=high),
            "correction": estimate / finite_exp(formula_log_loss) - 1,
            "extrapolated": is_beyond,
        }

    def _best_sizes(self, terms: Floats, log_compute: float) -> Floats:
        middle = self._logs["size"].mean() + (log_compute - self._logs["compute"].mean()) / 2
        sizes = middle + np.linspace(-1, 1, _SIZES_TRIED) * (
            4 + abs(log_compute - self._logs["compute"].mean()) / 3
        )
        return self.surface.best_sizes(terms, sizes, log_compute - sizes - self._log_cost(sizes))

    def _at_size(self, log_size: Any, log_compute: Any) -> dict[str, Any]:
        return {
            "size": log_size,
            "data": log_compute - log_size - self._log_cost(log_size),
            "compute": log_compute,
        }

    def best_at(self, log_compute: float) -> dict[str, float]:
        [log_size] = self._best_sizes(self.surface.law_terms[None], log_compute)
        return self._at_size(log_size, log_compute)

    def best_scales(self, log_compute: float) -> dict[str, Estimate]:
        best, drawn = (
            self.best_at(log_compute),
            self._at_size(self._best_sizes(self.surface.draws[::3], log_compute), log_compute),
        )
        return {name: _estimate(np.exp(best[name]), np.exp(drawn[name])) for name in ("size", "data")}

    def described(self, size: str, data: str, furthest: float | None) -> ScalingLaw:
        """`size` and `data` are names, and the frontier reaches the compute that is `furthest`."""
        surface = self.surface
        held_out = surface.held_out if self.span != "isoflop" else None
        law = ScalingLaw(
            span=self.span, points=self._points(), held_out_error=held_out.error if held_out else None
        )
        if self.has_two_axes:
            law.isoflops = list(map(self._isoflop, self._budgets()))
        if self.span == "isoflop":
            return law
        law.frontier = self._frontier(furthest)
        law.formula = self._format_formula(surface.law_terms, size, data)
        law.exponents = self._estimate_exponents(surface.law_terms)
        law.floor = self._estimate_term(surface.floor, surface.law_terms)
        standard_terms = surface.terms[STANDARD]
        law.standard_fit = StandardFit(
            formula=self._format_formula(standard_terms, size, data),
            exponents=self._estimate_exponents(standard_terms),
            floor=self._estimate_term(surface.floor, standard_terms),
        )
        if self.span == "both":
            size_exponent = self._estimate_term(_compute_allocation_exponent, surface.law_terms)
            law.allocation = Allocation(size_exponent=size_exponent)
        return law

    def _estimate_term(self, compute_term: Callable[[Floats], Floats], terms: Floats) -> Estimate:
        """Return `compute_term(terms)`, with an interval over the draws of all forms."""
        return _estimate(compute_term(terms), compute_term(self.surface.draws))

    def _estimate_exponents(self, terms: Floats) -> Exponents:
        alpha = self._estimate_term(_get_alpha, terms)
        if self.span != "both":
            return Exponents(**{self.span: alpha})
        return Exponents(
            size=alpha,
            data=self._estimate_term(_get_beta, terms),
            compute=self._estimate_term(_compute_frontier_exponent, terms),
        )

    def _format_formula(self, terms: Floats, size: str, data: str) -> str:
        """Return `terms` as an expression in the column names `size` and `data`."""
        centres = self.surface.centres
        alpha, beta, gamma = np.exp(terms[3:])
        log_scales = terms[1:3] + centres[2] + np.array([alpha, beta]) * centres[:2]
        size_scale, data_scale = map(finite_exp, log_scales)
        floor = f"{self.surface.floor(terms):.4g}"
        axis = {"data": data, "compute": "compute"}.get(self.span, size)
        size_term = f"{size_scale:.4g} / {axis}^{alpha:.4g}"
        if self.span != "both":
            return f"{floor} + {size_term}"
        data_term = f"{data_scale:.4g} / {data}^{beta:.4g}"
        power = f"{1 / gamma:.3g}"
        if power == "1":
            return f"{floor} + {size_term} + {data_term}"
        return f"{floor} + (({size_term})^{power} + ({data_term})^{power})^(1/{power})"

    def _points(self) -> list[Point]:
        residuals = self.surface.residuals
        are_outliers = np.abs(residuals) > max(_OUTLIER_DEVIATIONS * self.surface.noise, _LEAST_OUTLIER)
        table = self._cells.assign(fitted=self._cells["loss"] / np.exp(residuals), is_outlier=are_outliers)
        return [Point(**dict.fromkeys(("size", "data", "compute")) | row) for row in table.to_dict("records")]

    def _frontier(self, furthest: float | None) -> Curve:
        own = self._logs["compute" if self.span == "both" else self.span]
        along = np.linspace(own.min(), max(own.max() + np.log(10), furthest or -np.inf), _POINTS_IN_A_CURVE)
        logs = pd.DataFrame(map(self.best_at, along)) if self.span == "both" else {self.span: along}
        return Curve(x=np.exp(along).tolist(), **self._curve(logs))

    def _budgets(self) -> Floats:
        """The table's own where it has slices, and otherwise some across its range."""
        own = self._logs["compute"]
        slices = own.groupby((own.diff() > 0.1).cumsum()).agg(["median", "size", np.ptp])
        found = slices[(slices["size"] >= 3) & (slices["ptp"] < 0.3)]
        if found["size"].sum() >= len(own) / 2:
            return found["median"].to_numpy()[::-1][:: -(-len(found) // _MOST_ISOFLOPS)][::-1]
        return np.unique(np.quantile(own, np.linspace(0.2, 1, 5), method="nearest"))

    def _isoflop(self, log_compute: float) -> IsoFlop:
        near = self._logs["size"][(self._logs["compute"] - log_compute).abs() < 0.3]
        best = self.best_at(log_compute)["size"]
        sizes = np.linspace(min(near.min(), best - 1), max(near.max(), best + 1), _POINTS_IN_A_CURVE)
        return IsoFlop(
            compute=np.exp(log_compute),
            x=np.exp(sizes).tolist(),
            **self._curve(self._at_size(sizes, log_compute)),
        )


def _get_alpha(terms: Floats) -> Floats:
    return np.exp(terms[..., 3])


def _get_beta(terms: Floats) -> Floats:
    return np.exp(terms[..., 4])


def _compute_allocation_exponent(terms: Floats) -> Floats:
    """Return β / (α + β), the exponent of the best size in compute, which does not depend on γ."""
    return _get_beta(terms) / (_get_alpha(terms) + _get_beta(terms))


def _compute_frontier_exponent(terms: Floats) -> Floats:
    return _get_alpha(terms) * _compute_allocation_exponent(terms)


def _estimate(middle: Any, draws: Floats) -> Estimate:
    low, high = np.quantile(draws, [TAIL, 1 - TAIL])
    return Estimate(estimate=float(middle), low=min(low, middle), high=max(high, middle))
