"""Which columns were swept, where neither the options nor an exporter list them."""

import math
from collections.abc import Sequence

import numpy as np

from sweeplaw.analysis.axes import barely_varies
from sweeplaw.core.errors import InvalidInput
from sweeplaw.tables import vocabulary as known
from sweeplaw.tables.grid import find_grid
from sweeplaw.tables.roles import Assignment
from sweeplaw_trainers.contract.metrics import judges_quality, usual_goal

_MAX_CHOICE_COUNT = 8
_MAX_SEED_EFFECT = 0.02
"""The fraction of the objective's variance below which a column that counts up may be a seed."""


def infer_parameters(assignment: Assignment) -> None:
    """An unknown column is a parameter if it separates rows that would pass for repeats of one setting."""
    _Design(assignment).infer_parameters()


class _Design:
    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._table = assignment.table
        self._roles = assignment.roles
        self._run_count = self._count_runs()
        self._keys: list[str] = []
        """The columns that are known to separate rows."""

    def infer_parameters(self) -> None:
        logged = self._unassign_logged_parameters()
        unknown = [name for name in self._assignment.unassigned if self._may_be_swept(name)]
        repeating = list(filter(self._is_repeating, unknown))
        self._keys = list(filter(self._is_key, self._roles.columns("parameter", "seed", "step")))
        is_random = any(map(self._is_scattered, self._roles.columns("parameter")))
        self._add_crossed(logged)
        self._add_repeating(repeating, is_random)
        self._add_crossed(self._assignment.unassigned)
        self._add_drawn([name for name in unknown if name not in repeating], unknown, is_random)
        self._resolve_logged([name for name in logged if name not in self._roles.of])
        if not self._get_swept():
            self._add_parameters([name for name in unknown if not self._table.is_numeric(name)])
        self._check_grid()
        self._check_repeats([name for name in repeating if name not in self._roles.of])

    def _count_runs(self) -> int:
        if self._roles.run_id:
            return self._table.level_counts[self._roles.run_id]
        steps = self._roles.columns("step")
        return math.ceil(self._table.row_count / self._table.count_groups(steps))

    def _get_swept(self) -> list[str]:
        return list(filter(self._table.is_varying, self._roles.columns("parameter")))

    def _add_parameters(self, names: Sequence[str]) -> None:
        self._assignment.assign(names, "parameter")

    def _unassign_logged_parameters(self) -> list[str]:
        """Returns the columns, such as `train/lr`, that may hold a schedule's last value or a setting."""
        assignment = self._assignment
        logged = [
            name
            for name in self._table.columns
            if name in assignment.header.logged - assignment.declared
            and self._roles.of.get(name) in (None, "parameter")
            and known.find_trailing_parameter(name)
            and not usual_goal(name)
            and self._table.is_varying(name)
            and self._is_constant_in_runs(name)
        ]
        for name in logged:
            self._roles.of.pop(name, None)
        return logged

    def _may_be_swept(self, name: str) -> bool:
        if not self._is_constant_in_runs(name):
            return False
        if not self._assignment.is_measured(name):
            return True
        is_metric = self._assignment.is_named_as_metric(name) and not known.has_metric_as_modifier(name)
        if is_metric or name in self._assignment.header.logged or known.names_a_statistic(name):
            return False
        # A name such as `train_samples` or `aux_loss_w` is weaker evidence than few or balanced levels.
        has_few_levels = self._table.level_counts[name] <= _MAX_CHOICE_COUNT and self._is_repeating(name)
        return self._table.is_varying(name) and (has_few_levels or self._table.is_balanced(name))

    def _is_constant_in_runs(self, name: str) -> bool:
        """With no run id, only a function of the step is known not to be."""
        if self._roles.run_id:
            return self._table.is_constant_within(name, [self._roles.run_id])
        steps = self._roles.columns("step")
        return not (steps and self._table.is_varying(name) and self._table.is_function_of(name, steps))

    def _is_repeating(self, name: str) -> bool:
        return self._table.level_counts[name] <= max(self._run_count / 2, 1)

    def _is_scattered(self, name: str) -> bool:
        return self._table.level_counts[name] > max(0.8 * self._run_count, 12)

    def _is_key(self, name: str) -> bool:
        """A seed that is new in each run, or a number that hardly varies, would hide the swept columns."""
        role = self._roles.of[name]
        if role == "seed":
            return self._is_repeating(name)
        return not (self._table.is_numeric(name) and barely_varies(self._table.get_numbers(name)))

    def _add_crossed(self, names: Sequence[str]) -> None:
        for name in names:
            if self._table.is_crossed(name, self._keys):
                self._add_parameters([name])
                self._keys.append(name)

    def _add_repeating(self, names: Sequence[str], is_random: bool) -> None:
        table = self._table

        def get_sort_key(name: str) -> tuple[bool, bool, int, bool]:
            # Variations of a baseline show only once the grid's factors are keys.
            has_baseline = bool(self._find_baseline_rows(name).any())
            is_unnamed = not known.suggests_a_parameter(name)
            return has_baseline, is_unnamed, table.level_counts[name], not table.is_numeric(name)

        for name in sorted(names, key=get_sort_key):
            is_named = known.suggests_a_parameter(name)
            is_separating = not is_random and self._separates_rows(name)
            if is_separating and not is_named:
                self._check_not_seed(name)
                self._check_regular_split(name)
            is_drawn = (is_random and not self._assignment.is_measured(name)) or self._is_drawn_choice(name)
            if is_separating or is_named or is_drawn or not table.is_varying(name):
                self._add_parameters([name])
            if is_separating:
                self._keys.append(name)

    def _separates_rows(self, name: str) -> bool:
        # Any column separates a stray rerun from its original.
        if self._table.count_groups([*self._keys, name]) > 1.1 * self._table.count_groups(self._keys):
            return True
        return self._varies_from_baseline(name) or self._determines_duration(name)

    def _find_baseline_rows(self, name: str) -> np.ndarray:
        """A mask of the rows with the value that the column has in over half of the rows, if any."""
        return self._table.get_group_sizes([name]) > self._table.row_count / 2

    def _varies_from_baseline(self, name: str) -> bool:
        """Whether each row without the column's baseline value is a variation of a row that has it."""
        table = self._table
        is_baseline = self._find_baseline_rows(name)
        if is_baseline.all() or not is_baseline.any():
            return False
        groups = table.get_groups(self._keys)
        sizes = table.get_group_sizes([*self._keys, name])
        has_baseline = np.isin(groups[~is_baseline], groups[is_baseline]).all()
        return bool(has_baseline and (sizes[~is_baseline] == np.median(sizes)).all())

    def _determines_duration(self, name: str) -> bool:
        """Whether only `steps` separates rows because it is computed from this column, a batch size."""
        table = self._table
        durations = list(filter(self._assignment.is_duration, self._keys))
        others = [key for key in self._keys if key not in durations]
        return (
            table.level_counts[name] < table.count_groups(durations)
            and table.count_groups(others) < table.count_groups(self._keys)
            and all(table.is_function_of(duration, [*others, name]) for duration in durations)
        )

    def _is_drawn_choice(self, name: str) -> bool:
        """Whether it is text with a few values, in a search that drew some of a grid's points."""
        table = self._table
        if table.is_numeric(name) or table.level_counts[name] > _MAX_CHOICE_COUNT:
            return False
        cell_count = math.prod(table.level_counts[key] for key in self._keys)
        settings = [key for key in self._keys if self._roles.of[key] == "parameter"]
        is_sparse = table.count_groups(self._keys) < cell_count / 2
        return is_sparse and not any(table.is_function_of(name, [key]) for key in settings)

    def _add_drawn(self, names: Sequence[str], unknown: Sequence[str], is_random: bool) -> None:
        """`names` have a new value in most runs, as both random draws and measurements do."""
        row_count = self._table.row_count
        group_count = self._table.count_groups(self._keys)
        is_explained = group_count >= 0.9 * row_count or group_count <= row_count / 2
        is_grid = bool(self._get_swept()) and not is_random and is_explained
        for name in filter(self._table.is_numeric, names):
            if known.suggests_a_parameter(name) or (
                not is_grid and self._is_among_parameters(name, unknown, is_random)
            ):
                self._add_parameters([name])

    def _is_among_parameters(self, name: str, unknown: Sequence[str], is_random: bool) -> bool:
        """By the roles of the nearest columns on each side, which is the only evidence."""
        if not self._roles.columns("parameter") and list(filter(self._table.is_numeric, unknown)) == [name]:
            return True
        landmarks = [
            column
            for column in self._table.columns
            if column == name
            or self._roles.of.get(column) in ("parameter", "objective")
            or (column not in self._roles.of and judges_quality(column))
        ]
        index = landmarks.index(name)
        if 0 < index < len(landmarks) - 1:
            sides = {self._roles.of.get(landmarks[index + offset]) == "parameter" for offset in (-1, 1)}
            if len(sides) == 1:
                return sides.pop()
        if known.get_counted_scale(name):
            return not is_random
        raise self._make_ambiguity_error([name])

    def _resolve_logged(self, names: Sequence[str]) -> None:
        """A logged value is a metric if the setting has its own column, or a grid accounts for the runs."""
        if not names:
            return
        swept = self._get_swept()
        if not swept:
            self._add_parameters(names)
            return
        short_names = self._assignment.header.short_names
        settings = {short_names[name] for name in self._roles.columns("parameter")}
        unresolved = [name for name in names if known.find_trailing_parameter(name) not in settings]
        if not unresolved:
            return
        is_one_run_each = (
            not self._is_scattered(swept[0]) and self._table.count_groups(swept) == self._run_count
        )
        if not (find_grid(self._table, self._keys) or (len(swept) == 1 and is_one_run_each)):
            raise self._make_ambiguity_error(unresolved)

    def _check_grid(self) -> None:
        """A column that varies irregularly over a complete grid was measured or tuned, whatever its name."""
        swept = self._get_swept()
        grid = find_grid(self._table, [*swept, *self._roles.columns("seed", "step")])
        if grid is None or len(set(grid.factors).intersection(swept)) < 2:
            return
        irregular = [
            name for name in swept if name not in self._assignment.declared and not grid.explains(name)
        ]
        if irregular:
            raise self._make_ambiguity_error(irregular)

    def _check_repeats(self, names: Sequence[str]) -> None:
        """Rows are not pooled as repeats while an unknown number with few values differs between them."""
        keys = [*self._roles.columns("parameter"), *self._keys]
        differing = [
            name
            for name in names
            if self._table.is_numeric(name) and not self._table.is_constant_within(name, keys)
        ]
        if differing:
            raise self._make_ambiguity_error(differing)

    def _check_regular_split(self, name: str) -> None:
        """Where all settings have equally many rows, a swept column divides them all in the same way."""
        table = self._table
        sizes = table.get_group_sizes(self._keys)
        if sizes.min() < sizes.max():
            return
        groups = table.get_groups(self._keys)
        shape = (groups.max() + 1, sizes[0])
        levels = table.codes[name][np.lexsort((table.codes[name], groups))].reshape(shape)
        split_sizes = table.get_group_sizes([*self._keys, name])[np.argsort(groups)].reshape(shape)
        is_even = len(np.unique(np.sort(split_sizes), axis=0)) == 1
        if not is_even or len(np.unique(levels, axis=0)) > max(shape[0] / 2, 1):
            raise self._make_ambiguity_error([name])

    def _check_not_seed(self, name: str) -> None:
        """A column with an unknown name may be a seed if it counts up from 0, or has no effect."""
        if self._roles.columns("seed") or not self._table.is_numeric(name):
            return
        values = np.unique(self._table.get_numbers(name).dropna())
        if len(values) < 3 or not (np.diff(values) == 1).all():
            return
        ranks = self._table.get_numbers(self._roles.columns("objective")[0]).rank()
        effect = ranks.groupby(self._table.codes[name]).transform("mean").var()
        if effect < _MAX_SEED_EFFECT * ranks.var() or values[0] == 0:
            raise InvalidInput(
                "seed", f"say whether {name!r:.80} counts repeats: name it as `seed`, or among `parameters`"
            )

    def _make_ambiguity_error(self, candidates: Sequence[str]) -> InvalidInput:
        subject = " and ".join(f"{name!r:.80}" for name in candidates[:10])
        verb = "were" if len(candidates) > 1 else "was"
        others = ", ".join(name for name in self._get_swept() if name not in candidates) or "none so far"
        return InvalidInput(
            "parameters",
            f"say whether {subject} {verb} swept or measured, with `parameters` or `ignore` "
            f"(other swept columns: {others:.400})",
        )
