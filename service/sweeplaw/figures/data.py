"""The numbers behind a figure, as a table to download."""

from collections.abc import Iterable, Mapping

from pydantic import BaseModel

Rows = list[list[object]]
"""The header first."""


def tidy(records: Iterable[Mapping[str, object]]) -> Rows:
    """An estimate takes three columns: its own, and the ends of its interval."""
    rows = [dict(_cells(record)) for record in records]
    header = list(dict.fromkeys(name for row in rows for name in row))
    return [list(header), *([row.get(name) for name in header] for row in rows)]


def _cells(record: Mapping[str, object]) -> Iterable[tuple[str, object]]:
    for name, value in record.items():
        if not isinstance(value, BaseModel):
            yield name, value
            continue
        for part, number in value:
            yield name if part == "estimate" else f"{name}_{part}", number


def measured(metric: str, point: BaseModel) -> dict[str, object]:
    """A point's mean, under the metric's name, and what else it holds beside its place."""
    rest = point.model_dump(exclude={"mean", "std", "value", "x"})
    return {metric: vars(point)["mean"], f"{metric}_std": vars(point)["std"], **rest}
