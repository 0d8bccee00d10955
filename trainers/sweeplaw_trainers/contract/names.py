"""The one way to say that a name is unknown."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches

_MOST_LISTED = 30


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """A message that suggests the nearest known name, or lists them."""
    by_folded = {choice.casefold(): choice for choice in sorted(known)}
    start = f"unknown {kind} {name!r:.80}"
    if nearest := get_close_matches(str(name)[:80].casefold(), by_folded, n=1):
        return f"{start}; did you mean {by_folded[nearest[0]]!r}?"
    if not by_folded:
        return f"{start}; there is none to choose from"
    return f"{start}; choose from {', '.join(list(by_folded.values())[:_MOST_LISTED])}"


_ALIASES = {
    "batch_size": (
        "bs",
        "batch",
        "batchsize",
        "bsz",
        "global_batch_size",
        "train_batch_size",
        "per_device_train_batch_size",
    ),
    "lr": ("learning_rate", "learningrate", "learning_rate_init", "base_lr", "max_lr", "peak_lr", "init_lr"),
    "weight_decay": ("wd", "weightdecay"),
    "train_size": ("n_train", "num_train", "training_set_size", "dataset_size"),
    "epochs": ("num_epochs", "n_epochs", "max_epochs", "num_train_epochs"),
    "steps": ("max_steps", "num_steps", "train_steps"),
    "seed": ("random_seed", "random_state", "rng_state"),
    "state": ("status",),
}
_USUAL = {alias: name for name, aliases in _ALIASES.items() for alias in aliases}


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).casefold())


def usual_name(name: str) -> str:
    """`Batch Size` and `bs` as `batch_size`."""
    joined = "_".join(words(name)) or name
    return _USUAL.get(joined, joined)


def match_name(name: str, known: Collection[str]) -> str | None:
    """The known name that is the same, or else the only one that is the same in its usual spelling."""
    if name in known:
        return name
    alike = [each for each in known if usual_name(each) == usual_name(name)]
    return alike[0] if len(alike) == 1 else None


def chosen_on(metric: str, reported: Collection[str]) -> str:
    """Choices are made on validation data, even where a test metric is the one that is read."""
    validation = metric.replace("test", "val", 1)
    return validation if validation in reported else metric
