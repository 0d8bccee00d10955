"""The words by which training logs name splits, counters and statistics."""

import re
from functools import lru_cache
from typing import Literal

from sweeplaw_trainers.contract.metrics import judges_quality, usual_goal
from sweeplaw_trainers.contract.names import words

Split = Literal["train", "val", "test"]
Counter = Literal["epoch", "global_step", "step", "batch"]


def _parse_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SPLIT_WORDS: dict[Split, str] = {
    "train": "train training trn learn",
    "val": "val vali valid validation validate validating dev eval evaluation evaluate evaluating",
    "test": "test testing",
}
SPLITS: dict[str, Split] = {word: split for split, text in _SPLIT_WORDS.items() for word in text.split()}

_COUNTER_WORDS: dict[Counter, str] = {
    "epoch": "epoch ep episode round generation",
    "global_step": "timesteps timestep updates gstep",
    "step": "step iter iteration iterations it itr update",
    "batch": "batch minibatch",
}
_COUNTERS = {word: counter for counter, text in _COUNTER_WORDS.items() for word in text.split()}
_COUNTER_PREFIXES = _parse_words("global trainer cur current optimizer time total num")

STOP_WORDS = _parse_words(
    "a after all an and are at by data dataset done during end for from has images in is model network new "
    "of on or over result results samples set stats subset the this to value was with"
)
UNITS = _parse_words("b day days gb gib h it/s mb mib min mins ms s s/it sec seconds secs")
RECORD_WORDS = _parse_words("best max min maximum minimum highest lowest")
"""They mark the best value so far, which is not the metric's current value."""
RECORD_CONTEXT_WORDS = _parse_words("best highest lowest improved improving")
"""A line that starts with one of these repeats an earlier value and its step."""
CLOSING_WORDS = _parse_words("end ended done finished complete completed")
AVERAGE_WORDS = _parse_words("avg average averaged mean")
DERIVED_WORDS = RECORD_WORDS | _parse_words("std var scale scaler weight previous prev delta improved target")
"""A name with one of these is not a spelling of the name without it."""
QUALIFIERS = AVERAGE_WORDS | DERIVED_WORDS | _parse_words("ema final running total")
SPLITLESS_WORDS = _parse_words("lr rate time eta mem memory elapsed")
"""These metrics do not take the split of an earlier metric on their line."""

_SYNONYMS: dict[str, str] = {
    **SPLITS,
    "accuracy": "acc",
    "top": "acc",
    "perplexity": "ppl",
    "error": "err",
    "precision": "prec",
    "rew": "reward",
    "losses": "loss",
}
_FILLER_WORDS = AVERAGE_WORDS | _parse_words("at value set s")
_LETTERS_OR_DIGITS = re.compile(r"\d+|\D+")
_TOP_K = re.compile(r"(?i)(top|prec)[-_@ ]?\d")


@lru_cache(4096)
def find_split(name: str) -> Split | None:
    """Return the split that a word of `name` states, as in `val_loss` or `Loss/train`."""
    return next((SPLITS[word] for word in words(name) if word in SPLITS), None)


@lru_cache(4096)
def find_counter(word: str) -> Counter | None:
    """Return the kind of counter that `word` names: `global_step` is one, and `warmup_step` is not."""
    *prefixes, last = words(word) or [""]
    if not all(prefix in _COUNTER_PREFIXES or prefix in SPLITS for prefix in prefixes):
        return None
    if "global" in prefixes and last in ("step", "steps", "iter"):
        return "global_step"
    counter = _COUNTERS.get(last)
    is_setting = counter != "global_step" and not {"total", "num"}.isdisjoint(prefixes)
    return None if is_setting else counter


@lru_cache(4096)
def is_quality_name(name: str) -> bool:
    """Return whether `name` is that of a loss, an accuracy or another result of training."""
    return judges_quality(name) or bool(_TOP_K.search(name))


@lru_cache(4096)
def is_metric_name(name: str) -> bool:
    return is_quality_name(name) or usual_goal(name) is not None


@lru_cache(4096)
def normalize_name(name: str) -> frozenset[str]:
    """Return tokens that are equal for `val_acc1`, `Validation Acc@1` and `valid/top-1`."""
    tokens = {token for word in words(name) for token in _LETTERS_OR_DIGITS.findall(word)}
    return frozenset(_SYNONYMS.get(token, token) for token in tokens - _FILLER_WORDS or tokens)
