"""What each column's name means, given the other names in the same table."""

import re
from collections.abc import Collection

from sweeplaw.fits.scaling.cells import DATA
from sweeplaw.tables import vocabulary as known
from sweeplaw_trainers.contract.metrics import judges_quality
from sweeplaw_trainers.contract.names import usual_name, words

_AMBIGUOUS_PREFIX = re.compile(r"(?i)params?_")
_NAMESPACE = re.compile(r"(.+)[./](?=[^\W\d])")
_LOGGER_NAMESPACE = re.compile(r"(?i)(train|eval|val|valid|validation|test|epoch|batch|step)/")
_SNAPSHOT_WORDS = frozenset(["final", "last", "current", "end"])


class Header:
    def __init__(self, names: Collection[str]) -> None:
        unexported = _find_unexported(names)
        self.marked = {name for name in names if known.marked_as_parameter(name)} - unexported
        """The columns that an exporter has marked as parameters."""
        self.unmarked_names = {name: name if name in unexported else known.unmarked(name) for name in names}
        self.short_names = {
            name: usual_name(name) if name in unexported else known.short_name(name) for name in names
        }
        metric_namespaces = {_get_namespace(name) for name in names if judges_quality(name)} - {None}
        if all(_get_namespace(name) in metric_namespaces for name in names if self.is_usual_parameter(name)):
            metric_namespaces = set()
        self.logged = {
            name
            for name in set(names) - self.marked
            if _get_namespace(name) in metric_namespaces
            or _LOGGER_NAMESPACE.match(name)
            or _SNAPSHOT_WORDS.intersection(words(name)[:1])
        }
        """The columns that are named as values logged in training, such as `train/lr` and `final_lr`."""

    def is_usual_parameter(self, name: str) -> bool:
        return self.short_names[name].lower() in known.PARAMETERS


def _get_namespace(name: str) -> str | None:
    match = _NAMESPACE.match(name)
    return match[1] if match else None


def _find_unexported(names: Collection[str]) -> set[str]:
    """The columns, such as `params_total` and `param_norm`, whose prefix no exporter added."""
    prefixed = {name for name in names if _AMBIGUOUS_PREFIX.match(name)}
    others = set(names) - prefixed
    has_exporter_columns = "number" in others or any(map(known.is_exported_objective, others))
    if has_exporter_columns or any(map(_is_parameter_name, prefixed)):
        return set()
    has_unmarked_setting = any(
        _is_parameter_name(name) or usual_name(name) in DATA or known.get_counted_scale(name)
        for name in others
    )
    has_count = any(known.COUNT_SUFFIXES.issuperset(words(name)[1:]) for name in prefixed)
    return prefixed if has_unmarked_setting or has_count else set()


def _is_parameter_name(name: str) -> bool:
    return known.short_name(name) in known.PARAMETERS or known.suggests_a_parameter(name)
