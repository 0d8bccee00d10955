"""Known designs under random names and layouts. The roles are right, or an error lists the candidates."""

import os
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from sweeplaw.core.errors import InvalidInput
from tests.support.tables import grid, read

TABLE_COUNT = int(os.environ.get("TABLES", "40"))
LEVELS = {
    "lr": [0.001, 0.002, 0.004, 0.008, 0.016],
    "batch": [16, 32, 64],
    "width": [64, 128, 256, 512],
    "variant": [3, 5, 9],
    "method": ["a", "b", "c"],
}
NAMES = {
    "lr": ["lr", "Learning Rate", "optim.lr"],
    "batch": ["batch_size", "gbs", "total_bsz", "B"],
    "width": ["width", "hidden_dim", "N"],
    "variant": ["kernel_size", "hops", "train_views", "aux_loss_w"],
    "method": ["optimizer", "arch"],
    "seed": ["seed", "fold"],
    "result": ["val_loss", "eval/loss", "loss", "rmse", "val_wobble"],
    "logged_lr": ["train/lr", "epoch/learning_rate", "final_lr"],
    "count": ["loss_tokens", "n_loss_spikes", "error_count", "val_loss_samples"],
    "steps": ["total_steps", "n_iters"],
    "tokens": ["tokens", "D", "num_tokens"],
    "noise": ["grad_norm", "runtime"],
}
RANDOMLY_NAMED = ("batch", "width", "variant", "method", "noise")


@dataclass
class Rendered:
    table: pd.DataFrame
    objective: str
    swept: set[str]
    measured: set[str]


def make_design(rng):
    """A grid, optionally with a range that moves, missing runs, or variations of one baseline."""
    factors = list(rng.choice(list(LEVELS), rng.integers(2, 4), replace=False))
    design = grid(**{name: LEVELS[name] for name in factors})
    layout = rng.choice(["complete", "moving", "missing", "baseline"])
    if layout == "moving" and {"batch", "width"} <= set(factors):
        design["batch"] *= design["width"] // 64
    if layout == "missing":
        design = design.sample(frac=0.85, random_state=rng)
    if layout == "baseline":
        varied = rng.choice([name for name in LEVELS if name not in factors])
        design[varied] = LEVELS[varied][0]
        variations = design.iloc[[0, 0]].assign(**{varied: LEVELS[varied][1:3]})
        design = pd.concat([design, variations])
    return design.reset_index(drop=True)


def render_table(rng):
    table = make_design(rng)
    swept = list(table)
    repeats = rng.choice(["none", "none", "numbered", "unique", "unlabelled"])
    if repeats != "none":
        table = table.merge(pd.DataFrame({"seed": range(rng.integers(2, 4))}), how="cross")
    row_count = len(table)
    if repeats == "unique":
        table["seed"] = rng.choice(10_000, row_count, replace=False)
    if repeats == "unlabelled":
        del table["seed"]
    effects = sum(rng.random(row_count)[pd.factorize(table[name])[0]] for name in swept)
    table["result"] = 2 + effects + rng.normal(0, 0.01, row_count)
    batch_size = table.get("batch", 32)
    outputs = {
        "logged_lr": table.get("lr", 0.001) * 0.5 ** rng.integers(0, 4, row_count),
        "count": rng.integers(1000, 90_000, row_count),
        "steps": 64_000 // batch_size,
        "tokens": 50_000_000 + 1000 * batch_size,
        "noise": rng.random(row_count),
    }
    outputs = {name: values for name, values in outputs.items() if rng.random() < 0.4}
    table = table.assign(**outputs)
    names = {name: str(rng.choice(NAMES[name])) for name in table}
    for name in RANDOMLY_NAMED:
        if name in table and rng.random() < 0.4:
            names[name] = "".join(rng.choice(list("bdgkqvxz"), 5))
    table = table.iloc[rng.permutation(row_count), rng.permutation(table.shape[1])].rename(columns=names)
    measured = {names[name] for name in ("logged_lr", "count", "noise") if name in outputs}
    return Rendered(table, names["result"], {names[name] for name in swept}, measured)


@cache
def classify_reading(index):
    """Returns "right", "question", or a description of what is wrong."""
    rendered = render_table(np.random.default_rng([30, index]))
    try:
        imported = read(rendered.table, goal="min")
    except InvalidInput as error:
        is_objective = "which column is the result" in str(error)
        candidates = [rendered.objective] if is_objective else rendered.swept | rendered.measured
        return "question" if any(name in str(error) for name in candidates) else str(error)
    varying = {name for name in imported.roles.columns("parameter") if rendered.table[name].nunique() > 1}
    is_right = (
        imported.roles.columns("objective") == [rendered.objective]
        and rendered.swept <= varying
        and rendered.measured.isdisjoint(varying)
    )
    return "right" if is_right else f"swept {rendered.swept}, but: {imported.reading}"


def test_the_roles_are_right_or_the_error_lists_candidates():
    outcomes = {index: classify_reading(index) for index in range(TABLE_COUNT)}
    assert {index: text for index, text in outcomes.items() if text not in ("right", "question")} == {}


def test_most_tables_are_read_without_a_question():
    assert np.mean([classify_reading(index) == "right" for index in range(TABLE_COUNT)]) > 0.7
