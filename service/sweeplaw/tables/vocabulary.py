"""What a column's name suggests, and how the usual tools name theirs. The values have a say too."""

import re
import unicodedata

from sweeplaw_trainers.contract.metrics import counts_steps, judges_quality, usual_goal
from sweeplaw_trainers.contract.names import usual_name, words

# Optuna, scikit-learn, Ray Tune, MLflow, W&B and TensorBoard.
_PARAMETER_MARK = re.compile(
    r"(?i)params?_(?!no_|non_)|(config|params|parameters|hparams|hp|args|hyperparameters)[./]"
)
_METRIC_MARK = re.compile(r"(?i)(metrics|summary|results?)[./]|user_attrs_")
_NOISE_MARK = re.compile(r"(?i)system_attrs_|tags\.|(summary\.|config\.)?_(?!step$)|split\d+_|std_|rank_")
_BATCH_SIZE = re.compile(r"((global|total|effective|eff|train|mini)_?|g)?(bs|bsz|b_?size|batch_?(size|sz)?)")

PARAMETERS = frozenset(
    [
        "batch_size",
        "lr",
        "momentum",
        "weight_decay",
        "train_size",
        "width",
        "depth",
        "dropout",
        "epochs",
        "steps",
        "optimizer",
        "model",
        "dataset",
        "n",
        "d",
        "c",
        "size",
        "tokens",
        "params",
        "label_noise",
    ]
)
"""Whole names."""
_PARAMETER_WORDS = frozenset(
    [
        "accum",
        "accumulation",
        "activation",
        "alpha",
        "augmentation",
        "beta",
        "beta1",
        "beta2",
        "blocks",
        "channels",
        "clip",
        "coef",
        "cutmix",
        "decay",
        "depth",
        "dim",
        "dropout",
        "eps",
        "epsilon",
        "estimators",
        "factor",
        "filters",
        "gamma",
        "heads",
        "hidden",
        "kernel",
        "lambda",
        "layers",
        "length",
        "lr",
        "margin",
        "mixup",
        "mode",
        "momentum",
        "mup",
        "neighbors",
        "neurons",
        "optimizer",
        "patience",
        "penalty",
        "rank",
        "rate",
        "ratio",
        "regularization",
        "scheduler",
        "schedule",
        "size",
        "smoothing",
        "steps",
        "subsample",
        "tau",
        "temperature",
        "threshold",
        "type",
        "units",
        "warmup",
        "weight",
        "width",
    ]
)
_STATISTIC_WORDS = frozenset(
    ["avg", "best", "elapsed", "final", "flops", "mean", "median", "norm", "std", "time"]
)
_SUBJECT_WORDS = frozenset(
    ["dev", "eval", "gpu", "grad", "gradient", "test", "train", "training", "val", "valid", "validation"]
)
"""What is often measured, but has settings too, as `train_samples`."""
_MEASURED_WORDS = _STATISTIC_WORDS | _SUBJECT_WORDS
SEEDS = frozenset(
    [
        "seed",
        "seeds",
        "repeat",
        "repeats",
        "repetition",
        "rep",
        "replicate",
        "replica",
        "replication",
        "fold",
        "restart",
        "rerun",
        "rng",
    ]
)
COUNT_SUFFIXES = frozenset(["count", "total", "m", "millions", "b", "billions"])
_NON_SCALE_WORDS = frozenset(
    ["batch", "embedding", "eval", "max", "mean", "norm", "per", "ratio", "std", "test", "val", "warmup"]
)
"""With one of these, a name that mentions parameters or tokens is neither a model's size nor its data."""
DURATIONS = ("steps", "epochs")
STEPS = ("step", "global_step", "iteration", "training_iteration", "iter", "update", "epoch")
"""The likeliest first."""
RUN_IDS = (
    "run_id",
    "run_uuid",
    "trial_id",
    "id",
    "trial_index",
    "run",
    "trial",
    "number",
    "run_name",
    "name",
)
BOOKKEEPING = frozenset(
    [
        "arm_name",
        "artifact_uri",
        "checkpoint_dir_name",
        "comment",
        "comments",
        "commit",
        "created",
        "created_at",
        "date",
        "datetime_complete",
        "datetime_start",
        "description",
        "done",
        "end_time",
        "exp_name",
        "experiment",
        "experiment_id",
        "experiment_tag",
        "generation_method",
        "generation_node",
        "group",
        "hostname",
        "index",
        "is_feasible",
        "iterations_since_restore",
        "job_type",
        "logdir",
        "node_ip",
        "note",
        "notes",
        "output_dir",
        "pid",
        "should_checkpoint",
        "source_name",
        "source_type",
        "start_time",
        "sweep",
        "tags",
        "timestamp",
        "trial_number",
        "updated",
        "url",
        "user",
    ]
)
SUMMARIES = frozenset(
    [
        "average",
        "avg",
        "best",
        "max",
        "mean",
        "median",
        "min",
        "overall",
        "sd",
        "std",
        "stdev",
        "sum",
        "summary",
        "total",
        "totals",
    ]
)
"""What a row that is no run is labelled."""

_SPELLINGS = {
    "completed": "completed complete finished terminated done succeeded success successful ok",
    "diverged": "diverged nan",
    "pruned": "pruned stopped early_stopped",
    "failed": "failed fail failure crashed crash error errored oom out_of_memory timeout timed_out",
    # Nothing will finish a run that was still going when its table was exported.
    "cancelled": (
        "cancelled canceled killed aborted abandoned interrupted preempted preempting running waiting queued "
        "pending paused scheduled staged candidate stale"
    ),
}
STATES = {word: state for state, spellings in _SPELLINGS.items() for word in spellings.split()}


def state_of(text: str) -> str | None:
    text = unicodedata.normalize("NFKC", text)
    return STATES.get(
        "_".join(word for word in words(text) if word not in ("trial", "trialstate", "state", "status"))
    )


def marked_as_parameter(column: str) -> bool:
    return bool(_PARAMETER_MARK.match(column))


def marked_as_metric(column: str) -> bool:
    return bool(_METRIC_MARK.match(column))


def is_exported_objective(column: str) -> bool:
    """Whether it is named as Optuna and scikit-learn name a result."""
    return column.lower() == "value" or column.startswith(("values_", "mean_test_"))


def is_an_exporters_own(column: str) -> bool:
    return bool(_NOISE_MARK.match(column))


def unmarked(column: str) -> str:
    mark = _PARAMETER_MARK.match(column) or _METRIC_MARK.match(column)
    return column[mark.end() :] or column if mark else column


def short_name(column: str) -> str:
    """`config.optimizer.learning_rate` as `lr`. A symbol such as `N` keeps its case."""
    last = re.split(r"[./](?=[^\W\d])|__", unmarked(column))[-1] or column
    if _BATCH_SIZE.fullmatch("_".join(words(last))):
        return "batch_size"
    return (
        last
        if len(last) <= 2 and usual_name(last) == last.lower() and last.lower() != "lr"
        else usual_name(last)
    )


def find_trailing_parameter(column: str) -> str | None:
    """The usual parameter that the name ends in: `lr` for `train/lr` and `final_learning_rate`."""
    parts = words(column)
    endings = (usual_name("_".join(parts[index:])) for index in range(len(parts)))
    return next((ending for ending in endings if ending in PARAMETERS), None)


def get_counted_scale(column: str) -> str | None:
    """`params` for a name such as `trainable_params`, and `tokens` for one such as `Tokens (B)`."""
    parts = set(words(column))
    if parts & _NON_SCALE_WORDS or usual_goal(column):
        return None
    if parts & {"param", "params", "nparams", "parameters"}:
        return "params"
    return "tokens" if parts & {"tokens", "ntokens"} else None


def has_metric_as_modifier(column: str) -> bool:
    """Whether a metric's name only modifies a later noun, as in `loss_tokens` but not in `loss_mean`."""
    if not judges_quality(column) or counts_steps(column):
        return False
    qualifiers = {*_MEASURED_WORDS, *SUMMARIES, *STEPS, "", "top", "at", "rate", "pct", "percent"}
    nouns = [word for word in words(column) if word.rstrip("0123456789") not in qualifiers]
    return judges_quality("_".join(nouns[:-1])) and not judges_quality(nouns[-1])


def names_a_statistic(column: str) -> bool:
    return not _STATISTIC_WORDS.isdisjoint(words(column))


def suggests_a_parameter(column: str) -> bool:
    """By its last word: `loss_weight` is a weight, and `weight_norm` a norm."""
    last = re.sub(r"\d+$", "", (words(column) or [""])[-1])
    return last in _PARAMETER_WORDS or words(column)[:1] in (["num"], ["n"], ["max"], ["use"], ["warmup"])


def suggests_a_measurement(column: str) -> bool:
    return not _MEASURED_WORDS.isdisjoint(words(column))
