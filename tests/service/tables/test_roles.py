"""Which column is what."""

import numpy as np
import pandas as pd
import pytest

from sweeplaw.core.errors import InvalidInput
from sweeplaw_trainers.contract.metrics import usual_goal
from tests.support.tables import BEST, RATES, best_lr, bowl, fit, grid, read, sweep

NEAR_BEST = pytest.approx(BEST, rel=0.15)


@pytest.mark.parametrize(
    "name",
    [
        "warmup_steps",
        "decay_steps",
        "loss_weight",
        "loss_scale",
        "acc_steps",
        "score_threshold",
        "val_fraction",
        "zeta",
    ],
)
def test_a_fragment_of_a_name_gives_no_role(name):
    imported = read(sweep(**{name: [100, 400]}))
    assert imported.roles.of == {name: "parameter", "lr": "parameter", "val_loss": "objective"}
    assert imported.reading.startswith(
        f"Minimising val_loss. Parameters: {name}, lr. Seeds: none. Steps: none."
    )


@pytest.mark.parametrize("name", ["seed", "Repeat", "rep", "fold", "init_seed", "seed_id", "run", "trial"])
def test_repeats_are_seeds_under_any_of_their_names(name):
    imported = read(sweep(**{name: [0, 1, 2]}))
    assert (imported.roles.of[name], imported.results.swept) == ("seed", ["lr"])


def test_a_column_that_may_count_repeats_is_asked_about():
    table = sweep(k=[0, 1, 2])
    with pytest.raises(InvalidInput, match="whether 'k' counts repeats"):
        read(table)
    assert read(table, seed="k").results.swept == ["lr"]
    assert read(table, parameters="k,lr").results.swept == ["k", "lr"]


def test_what_varies_and_is_left_out_is_named():
    table = sweep().assign(hostname=list("abcdefg"), runtime=np.arange(7.5, 14))
    assert read(table).reading.endswith("Other metrics: runtime. Ignored: hostname.")


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_row_for_each_step_is_a_history(with_ids):
    table = grid(lr=RATES, epoch=[1, 2, 3, 4])
    # Early on a higher rate is better, so a mean over the steps would mislead.
    table["val_loss"] = bowl(table["lr"], BEST * 3 ** (4 - table["epoch"])) + 4 - table["epoch"]
    imported = read(table.assign(run_id="r" + table["lr"].astype(str)) if with_ids else table)
    assert (len(imported.results.state), len(imported.results.histories(["val_loss"]))) == (7, 28)
    assert best_lr(imported) == NEAR_BEST


def test_every_drawn_number_of_a_random_search_is_a_parameter():
    rng = np.random.default_rng(3)
    drawn = {
        "lr": 10 ** rng.uniform(-3.5, -1, 80),
        "tau": 10 ** rng.uniform(-1, 1, 80),
        "cutmix": rng.random(80),
    }
    imported = read(pd.DataFrame(drawn).assign(val_loss=bowl(drawn["lr"]) + bowl(drawn["tau"], 0.8)))
    assert imported.results.swept == ["lr", "tau", "cutmix"]
    assert best_lr(imported) == NEAR_BEST
    assert fit(imported, parameter="tau").optima[0]["tau"].estimate == pytest.approx(0.8, rel=0.2)


LOSS, IDS, NAMES = bowl(np.array(RATES)), list(range(7)), list("abcdefg")
EXPORTS = {
    "W&B": {"Name": NAMES, "State": "finished", "Runtime": IDS, "_wandb": "", "lr": RATES, "val/loss": LOSS},
    "W&B's API": {
        "summary": [{"val_loss": float(each), "_step": 9} for each in LOSS],
        "config": [{"optim": {"lr": each}, "amp": True} for each in RATES],
        "name": NAMES,
    },
    "Ray Tune": {"val_loss": LOSS, "training_iteration": 5, "trial_id": NAMES, "config/lr": RATES},
    "MLflow": {"run_id": NAMES, "status": "FINISHED", "metrics.rmse": LOSS, "params.lr": RATES},
    "Ax": {"trial_index": IDS, "arm_name": NAMES, "trial_status": "COMPLETED", "mse": LOSS, "lr": RATES},
    "scikit-learn": {
        "mean_fit_time": LOSS[::-1],
        "param_net__learning_rate": RATES,
        "params": [{"net__learning_rate": each} for each in RATES],
        "split0_test_neg_mean_squared_error": -LOSS,
        "mean_test_neg_mean_squared_error": -LOSS,
        "rank_test_neg_mean_squared_error": IDS,
    },
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_the_usual_tools_exports_need_no_option(tool):
    imported = read(pd.DataFrame(EXPORTS[tool]))
    assert (imported.results.swept, best_lr(imported)) == (["lr"], NEAR_BEST)


def test_a_charts_export_is_refused_with_the_one_to_take():
    with pytest.raises(InvalidInput, match=r"W&B chart.*table of runs"):
        read("Step,a - acc,a - acc__MIN,a - acc__MAX\n1,0.5,0.5,0.5\n")


@pytest.mark.parametrize(
    ("row", "warning"),
    [
        ("0.0005,0,FAILED", "Failed, so its value is not used: line 9."),
        ("0.0005,0,preempting", "Unfinished, so not a result: line 9."),
        ("0.0005,OOM,ok", "No val_loss, so not a result: line 9."),
        ("Mean,0,", "Not data, so skipped: line 9."),
    ],
)
def test_a_row_that_is_no_result_is_named_and_does_not_win(row, warning):
    imported = read(sweep().assign(job_status="ok").to_csv(index=False) + row)
    assert (imported.warnings, best_lr(imported)) == ([warning], NEAR_BEST)


def test_constants_do_not_count_against_the_limit_on_parameters():
    constants = pd.DataFrame({f"config.option_{number}": [number] * 7 for number in range(150)})
    assert best_lr(read(sweep().rename(columns={"lr": "config.lr"}).join(constants))) == NEAR_BEST


@pytest.mark.parametrize(
    ("goal", "metrics"),
    [
        ("max", "r2 precision val_dice score mIoU eval/f1 test_auc BLEU top1_acc mean_reward neg_log_loss"),
        ("min", "loss rmse val_ppl wer FID dice_loss test_error mae brier_score"),
        (None, "value wobble result"),
    ],
)
def test_the_fields_metrics_have_their_direction(goal, metrics):
    assert {name: usual_goal(name) for name in metrics.split()} == dict.fromkeys(metrics.split(), goal)


def test_an_unknown_metric_is_asked_about_and_an_odd_goal_pointed_out():
    with pytest.raises(InvalidInput, match="'wobble' should be min or max"):
        read(sweep().rename(columns={"val_loss": "wobble"}))
    assert "val_loss" in read(sweep(), goal="max").warnings[0]


def test_a_choice_that_a_search_drew_from_a_grid_is_a_parameter():
    table = grid(lr=RATES, batch_size=[16, 32, 64, 128], seed=range(9), body=["tall", "wide"])
    drawn = table.sample(40, random_state=0)
    assert read(drawn.assign(val_loss=bowl(drawn["lr"], BEST))).roles.of["body"] == "parameter"
