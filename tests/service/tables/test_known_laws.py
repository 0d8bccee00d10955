"""Known laws, rendered as people's tables. The answer is right, or a question."""

import os
from functools import cache

import numpy as np
import pytest

from sweeplaw.core.errors import InvalidInput
from tests.support.tables import fit, grid, read

TABLES = int(os.environ.get("TABLES", "40"))
PREFIXES = ["", "", "", "config.", "params_", "config/"]
RATES = ["lr", "learning_rate", "Learning Rate", "LR", "optimizer.lr"]
LOSSES = ["val_loss", "eval/loss", "Validation Loss", "rmse", "test_ppl"]
SCORES = ["val_acc", "r2", "dice", "Precision", "score"]
REPEATS = ["seed", "repeat", "fold", "rep", "random_seed", "trial"]
GROUPS = [[True, False], ["a", "b"], ["mse", "kl"]]


def render(rng):
    """A table whose best lr is a power of a size, the size's and the group's names, and the exponents."""

    def pick(choices):
        return choices[rng.integers(len(choices))]

    def made_up():
        return "".join(rng.choice(list("bdgkqvxz"), 5))

    def named(usual):
        return made_up() if rng.random() < 0.2 else pick(usual)

    groups = pick(GROUPS) if rng.random() < 0.5 else [None]
    exponents = dict(zip(groups, [rng.uniform(-1, -0.6), rng.uniform(-0.1, 0.1)], strict=False))
    table = grid(
        group=groups, size=[64, 128, 256, 512], lr=2.0 ** np.arange(-14, -3), seed=range(pick([1, 1, 2, 3]))
    )
    rows = len(table)
    distance = np.log(table["lr"] / (0.002 * (table["size"] / 181) ** table["group"].map(exponents)))
    loss = (
        0.3 + 0.01 * distance**2 * np.where(distance > 0, rng.uniform(1, 2), 1) + rng.normal(0, 0.002, rows)
    )
    is_loss = rng.random() < 0.6
    if is_loss and rng.random() < 0.6:
        loss = loss.mask(distance > 2 + rng.normal(0, 0.2, rows), 10 ** rng.uniform(0.7, 8, rows))
    table["result"] = loss if is_loss else 1 - loss
    extras = {
        "warmup_steps": 100,
        "loss_weight": 0.5,
        made_up(): "same",
        "runtime": rng.uniform(50, 90, rows),
        "run_name": [f"run-{number}" for number in range(rows)],
        "grad_norm": rng.random(rows),
        made_up(): rng.random(rows),
        "n_params": 12 * table["size"] ** 2,
    }
    table = table.assign(**{name: values for name, values in extras.items() if rng.random() < 0.4})
    table = table.drop(columns=[name for name in ("group", "seed") if table[name].nunique() < 2])
    prefix, size, group = (
        pick(PREFIXES),
        named(["width", "d_model", "N"]),
        named(["mup", "loss_type", "arch"]),
    )
    names = {"lr": prefix + pick(RATES), "size": prefix + size, "group": prefix + group}
    names |= {"seed": prefix + named(REPEATS), "result": named(LOSSES if is_loss else SCORES)}
    table = table.iloc[rng.permutation(rows), rng.permutation(table.shape[1])].rename(columns=names)
    return table, (size, group), exponents


@cache
def answer(number):
    table, names, exponents = render(np.random.default_rng([14, number]))
    try:
        return fit(read(table)), names, exponents
    except InvalidInput as question:
        return str(question), names, exponents


@pytest.mark.parametrize("number", range(TABLES))
def test_the_answer_is_right_or_a_question(number):
    found, (size, group), exponents = answer(number)
    if isinstance(found, str):
        assert "say wh" in found
        return
    assert (found.parameter, found.law is None) == ("lr", len(exponents) > 1), found.summary
    assert {law.at.get(group) for law in found.laws} == exponents.keys(), found.summary
    for law in found.laws:
        powers = {name: exponent.estimate for name, exponent in law.exponents.items()}
        # The count of parameters is the size's square, so a law in either is right.
        in_size = powers.pop(size, 0) + 2 * powers.pop("n_params", 0)
        assert in_size == pytest.approx(exponents[law.at.get(group)], abs=0.15), found.summary
        # Repeats under a made-up name may pass for a parameter, which then has no effect.
        assert powers == pytest.approx(dict.fromkeys(powers, 0), abs=0.15), found.summary


def test_most_tables_need_no_question():
    assert np.mean([isinstance(answer(number)[0], str) for number in range(TABLES)]) < 0.5
