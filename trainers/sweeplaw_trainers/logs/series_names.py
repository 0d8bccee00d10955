"""Giving each series a unique name, and finding the series that a user's name means."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sweeplaw_trainers.contract.metrics import METRIC_SETTING_WORDS
from sweeplaw_trainers.contract.names import words
from sweeplaw_trainers.logs import vocabulary
from sweeplaw_trainers.logs.series import Series
from sweeplaw_trainers.logs.vocabulary import normalize_name

_MAX_PREFIX_WORDS = 2
_SPLIT_TOKENS = frozenset(vocabulary.SPLITS.values())


def assign_unique_names(all_series: Sequence[Series]) -> list[Series]:
    """Among series with one label, the main one keeps it. Where none is the main one, none keeps it."""
    by_label: dict[str, list[Series]] = defaultdict(list)
    for series in _drop_echoes(all_series):
        by_label[series.name].append(series)
    evaluations = [
        series for series in all_series if series.label.split_word and not series.label.is_split_adjacent
    ]
    named = []
    for namesakes in by_label.values():
        namesakes = [series for series in namesakes if series.signature.is_pattern] or namesakes
        main = _select_main_series(namesakes)
        owners = [series for series in main if not _find_own_words(series, main)] if len(main) > 1 else main
        for number, series in enumerate(namesakes, 1):
            if owners == [series] and not _is_shadowed(series, evaluations):
                named.append(series)
            else:
                name = _disambiguate_name(series, namesakes, number)
                named.append(replace(series, name=name, is_contested=True))
    return _number_remaining_namesakes(named)


def match_series(name: str, all_series: Sequence[Series]) -> list[Series]:
    """Return the series that `name` may mean. More than one is an ambiguity."""
    if exact := [series for series in all_series if series.name == name]:
        return exact
    tokens = normalize_name(name)
    synonyms = [
        series for series in all_series if normalize_name(series.name) == tokens and not series.is_contested
    ]
    matches = synonyms or [series for series in all_series if _is_abbreviation(tokens, series)]
    matches = [series for series in matches if not any(_is_preferred_to(other, series) for other in matches)]
    literal = [series for series in matches if words(series.label.text) == words(name)]
    if len(literal) == 1 and all(
        _yields_to_literal(series, literal[0]) for series in matches if series is not literal[0]
    ):
        return literal
    return matches


def _yields_to_literal(series: Series, literal: Series) -> bool:
    """`Acc@1` means the evaluation that is printed so, and not training batches that print `acc1`."""
    is_training_batch = series.is_per_batch and not series.split and literal.split in ("val", "test")
    return is_training_batch or (series.split == literal.split and series.split is not None)


def _drop_echoes(all_series: Sequence[Series]) -> list[Series]:
    """Among series whose names are synonyms, drop those that only repeat another's values."""
    by_tokens: dict[frozenset[str], list[Series]] = defaultdict(list)
    for series in all_series:
        synonyms = by_tokens[normalize_name(series.name)]
        if not any(_is_echo(series, other) for other in synonyms):
            synonyms[:] = [*(other for other in synonyms if not _is_echo(other, series)), series]
    kept = {series for synonyms in by_tokens.values() for series in synonyms}
    return [series for series in all_series if series in kept]


def _is_echo(series: Series, other: Series) -> bool:
    """Return whether `series` only repeats values of `other`, as the line that announces a save does."""
    if series.signature.is_pattern or other.signature.is_pattern or len(series.values) > len(other.values):
        return False
    if series.name != other.name and (series.signature.is_record or series.signature == other.signature):
        return False
    following = np.searchsorted(other.positions, series.positions)
    neighbors = other.values[np.clip([following - 1, following], 0, len(other.values) - 1)]
    is_repeated = (neighbors == series.values).any(axis=0)
    return bool(is_repeated.all() and series.values.any())


def _select_main_series(namesakes: Sequence[Series]) -> list[Series]:
    return [series for series in namesakes if not any(_is_preferred_to(other, series) for other in namesakes)]


def _is_preferred_to(series: Series, other: Series) -> bool:
    """A summary outranks its batches, and a curve outranks an isolated value, of the same split."""
    if series.signature.is_record or (series.split != other.split and series.split and other.split):
        return False
    if other.is_isolated and not series.is_isolated:
        return not _is_evaluation_pass(series)
    is_summary = not series.is_per_batch and (not series.is_isolated or _is_evaluation_pass(other))
    is_same_metric = normalize_name(series.label.text) == normalize_name(other.label.text)
    is_batch = other.is_per_batch and other.line_count >= series.line_count
    return is_summary and is_batch and is_same_metric and series.split in (None, other.split)


def _is_evaluation_pass(series: Series) -> bool:
    return series.is_per_batch and series.line_count > len(series.values) and series.split in ("val", "test")


def _is_shadowed(series: Series, evaluations: Sequence[Series]) -> bool:
    """Return whether a line such as `Test: loss 0.4` prints the same label, so that it is ambiguous."""
    if series.signature.is_pattern or vocabulary.find_split(series.name):
        return False
    return any(
        other.split != "train"
        and normalize_name(other.label.text) == normalize_name(series.name)
        and (series.is_per_batch or not other.is_per_batch)
        and (series.is_isolated or not other.is_isolated)
        for other in evaluations
    )


def _find_own_words(series: Series, namesakes: Sequence[Series]) -> list[str]:
    """Return the words of its line that tell it from the others."""
    shared = {word for other in namesakes if other is not series for word in other.signature.context}
    own_words = [word for word in series.signature.context if word not in shared]
    return own_words[-_MAX_PREFIX_WORDS:] if len(namesakes) > 1 else []


def _disambiguate_name(series: Series, namesakes: Sequence[Series], number: int) -> str:
    if series.signature.is_record and series.signature.context:
        return f"{_find_own_directory(series, namesakes)}/{series.name}"
    if series.is_per_batch and sum(other.is_per_batch for other in namesakes) == 1:
        return f"batch_{series.name}"
    own_words = _find_own_words(series, namesakes)
    return "_".join([*own_words, series.name]) if own_words else f"{series.name}_{number}"


def _find_own_directory(series: Series, namesakes: Sequence[Series]) -> str:
    """Return the parts of its TensorBoard directory that tell it from the others."""
    directories = ["".join(other.signature.context).split("/") for other in namesakes]
    parts = series.signature.context[0].split("/")
    return "/".join(part for part in parts if not all(part in other for other in directories)) or parts[-1]


def _number_remaining_namesakes(all_series: Sequence[Series]) -> list[Series]:
    taken = {series.name for series in all_series if not series.is_contested}
    counts = Counter(series.name for series in all_series)
    named = []
    for series in all_series:
        name, number = series.name, 0
        while series.is_contested and (name in taken or (counts[name] > 1 and not number)):
            number += 1
            name = f"{series.name}_{number}"
        taken.add(name)
        named.append(replace(series, name=name))
    return named


def _is_abbreviation(tokens: frozenset[str], series: Series) -> bool:
    """Return whether `tokens` leave out only words that do not make `series` another metric."""
    own = normalize_name(series.label.name)
    context = {token for word in series.signature.context for token in normalize_name(word)} - _SPLIT_TOKENS
    if not tokens <= {*own, *context, series.split} or not (tokens & own - _SPLIT_TOKENS or tokens == own):
        return False
    omitted = own - tokens
    names_a_metric = any(map(vocabulary.is_metric_name, tokens))
    is_another_metric = names_a_metric and any(map(vocabulary.is_metric_name, omitted))
    return not (is_another_metric or omitted & vocabulary.DERIVED_WORDS or omitted & METRIC_SETTING_WORDS)
