"""From a request to its answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sweeplaw.analysis.axes import group_numbers, is_numeric, plain
from sweeplaw.analysis.estimate import Estimate
from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits.optimum.law import FittedLaw, NoLaw
from sweeplaw.fits.optimum.question import pose
from sweeplaw.fits.optimum.report import predicted
from sweeplaw.fits.optimum.runs import usable
from sweeplaw.fits.optimum.study import study
from sweeplaw.fits.scaling import wording
from sweeplaw.fits.scaling.answer import Optimal, Prediction, ScalingFit, ScalingLaw
from sweeplaw.fits.scaling.cells import (
    Axes,
    best_cells,
    cell_keys,
    find_axes,
    free_parameters,
    scales_of,
    span_of,
)
from sweeplaw.fits.scaling.law import Law
from sweeplaw.fits.scaling.surface import LEAST_POINTS
from sweeplaw_trainers.contract.names import match_name, unknown_name, usual_name

_MOST_GROUPS, _MOST_PREDICTED = 8, 3


@dataclass(frozen=True)
class Request:
    axes: Axes
    tuned: Sequence[str]
    point: Mapping[str, float]
    """By scale."""
    compute: float | None


def fit_scaling_law(
    results: Results,
    size: str | None = None,
    data: str | None = None,
    tuned: Sequence[str] = (),
    predict: Mapping[str, float | str] | None = None,
    compute: float | None = None,
) -> ScalingFit:
    """Other swept numbers are tuned, and categories get a law each unless they are named as `tuned`."""
    axes = find_axes(results, size, data)
    fit = ScalingFit(
        metric=results.metric, size=axes.size, data=axes.data, tuned=[], laws=[], notes=[], summary=""
    )
    if results.goal == "max":
        raise InvalidInput(
            "metric", f"a scaling law is for a loss or an error, and {results.metric} is maximised"
        )
    if results.scores[results.state == "completed"].isna().all():
        return fit.model_copy(
            update={"summary": f"There is no law yet: no run has finished with {results.metric}."}
        )
    if not any(axes):
        raise InvalidInput("size", "name the column of model sizes, or give `data`, the column of tokens")
    scales = scales_of(results, axes)
    keys = cell_keys(results, scales, axes)
    free = free_parameters(results, keys)
    named = [_parameter(results, "tuned", name) for name in tuned]
    categories = [name for name in free if name not in named and not is_numeric(results.parameters[name])]
    fit.tuned = [name for name in free if name not in categories]
    point, chosen = _point_and_group(results, axes, predict or {})
    request, groups = Request(axes, fit.tuned, point, compute), group_numbers(results.parameters, categories)
    if groups.max() >= _MOST_GROUPS:
        raise InvalidInput(
            "where",
            f"{', '.join(categories)} make over {_MOST_GROUPS} groups; pick one, or name them as `tuned`",
        )
    found = [
        _Group(_part(results, groups == number), scales, keys, request, categories)
        for number in range(groups.max() + 1)
    ]
    fit.notes = [note for group in found for note in group.notes] + wording.run_notes(
        results, scales, fit.tuned
    )
    fit.laws = [group.answer for group in found] if found[1:] else []
    if not (meant := [group for group in found if group.is_named_by(chosen)]):
        raise InvalidInput(
            "predict", f"no run has {', '.join(f'{name} {value}' for name, value in chosen.items())}"
        )
    fit.summary = " ".join(group.summary for group in meant)
    return fit if meant[1:] else fit.model_copy(update=dict(meant[0].answer))


def _parameter(results: Results, field: str, name: str) -> str:
    if not (found := match_name(name, list(results.parameters))):
        raise InvalidInput(field, unknown_name("parameter", name, results.parameters))
    return found


def _point_and_group(
    results: Results, axes: Axes, predict: Mapping[str, float | str]
) -> tuple[dict[str, float], dict[str, float | str]]:
    scales = {key: key for key, name in axes._asdict().items() if name} | {
        name: key for key, name in axes._asdict().items() if name
    }
    if axes.compute and (axes.size or axes.data):
        scales = {"params": "size", "tokens": "data"} | scales
    point, group = {}, {}
    for name, value in predict.items():
        if not (found := match_name(name, list(scales))):
            group[_parameter(results, "predict", name)] = value
        elif isinstance(value, str) or not 1e-30 < value < 1e100:
            raise InvalidInput("predict", f"{name} must be a number above 0")
        else:
            point[scales[found]] = value
    return point, group


def _part(results: Results, kept: np.ndarray) -> Results:
    parts = {name: getattr(results, name)[kept] for name in ("parameters", "metrics", "state", "seed")}
    return replace(results, **parts, configs=(), histories=None)


class _Group:
    def __init__(
        self,
        results: Results,
        scales: pd.DataFrame,
        keys: pd.DataFrame,
        request: Request,
        categories: Sequence[str],
    ) -> None:
        self._results, self._request, self._keys = results, request, keys.loc[results.state.index]
        at = {name: plain(results.parameters[name].iloc[0]) for name in categories}
        cells = best_cells(results, scales.loc[results.state.index], self._keys, request.tuned)
        self.answer, self.notes = ScalingLaw(at=at), list[str]()
        if len(cells) < LEAST_POINTS or not (span := span_of(cells)):
            self.summary = wording.too_few(at, len(cells), results.pending)
            return
        self._law = law = Law(cells, span)
        names = request.axes.size or "params", request.axes.data or "tokens"
        place = law.completed(request.point) if request.point else None
        budget = np.log(request.compute) if request.compute else None
        ends = [(place or {}).get("compute" if span == "both" else span), budget if span == "both" else None]
        self.answer = law.described(*names, max(filter(None, ends), default=None)).model_copy(
            update={"at": at}
        )
        if place:
            shown = {
                dict(zip(("size", "data"), names, strict=True)).get(key, key): plain(it)
                for key, it in request.point.items()
            }
            self.answer.prediction = Prediction(at=at | shown, **law.loss_at(place), **self._tuned_at(place))
        elif request.point and span == "both":
            raise InvalidInput("predict", f"give both {names[0]} and {names[1]}, or ask for a `compute`")
        if span == "isoflop":
            own = np.log(cells["compute"].median())
            budget = own if budget is None or abs(budget - own) < 0.2 else None
        if budget is not None and law.has_two_axes:
            best = law.best_at(budget)
            compute = request.compute or float(np.exp(budget))
            self.answer.optimal = Optimal(
                compute=compute, **law.best_scales(budget), **law.loss_at(best), **self._tuned_at(best)
            )
        self.summary = wording.summary(self.answer, results.metric, law.surface.held_out)
        self.notes += wording.law_notes(self.answer, names, bool(request.point), bool(request.compute))

    def is_named_by(self, values: Mapping[str, float | str]) -> bool:
        def text(value: object) -> str:
            return str(plain(value)).casefold()

        return all(
            text(value) in set(map(text, self._results.parameters[name].unique()))
            for name, value in values.items()
        )

    @cached_property
    def _laws_of_tuned(self) -> dict[str, FittedLaw | NoLaw]:
        """As the fit `optimum` finds them, for the learning rate and the batch size before any other."""
        tuned, table = list(self._request.tuned), self._results.parameters
        inputs = self._keys.add_prefix("scale ")
        over = [name for name in inputs if inputs[name].nunique() > 1]
        own = replace(self._results, parameters=table[tuned].join(inputs[over]), derived=frozenset())
        numeric = [
            name
            for name in tuned
            if is_numeric(table[name]) and name not in Optimal.model_fields and name != "at"
        ]
        numeric.sort(key=lambda name: usual_name(name) not in ("lr", "batch_size"))
        laws = {}
        for name in numeric[:_MOST_PREDICTED]:
            if table[name].nunique() > 1 and usable(own, name).any():
                laws[name] = study(
                    own,
                    pose(
                        own,
                        name,
                        over,
                        [each for each in tuned if each != name and table[each].nunique() > 1],
                    ),
                ).law
        self.notes += wording.untuned_notes([name for name, law in laws.items() if isinstance(law, NoLaw)])
        return laws

    def _tuned_at(self, logs: Mapping[str, float]) -> dict[str, Estimate]:
        point = {f"scale {name}": float(np.exp(logs[name])) for name in self._keys}
        return {name: found for name, law in self._laws_of_tuned.items() if (found := predicted(law, point))}
