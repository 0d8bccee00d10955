import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec.options import ImportOptions
from sweeplaw.tables.table import read_results

CLEAN = "lr,batch_size,seed,accuracy\n0.1,8,0,0.875\n0.1,1024,1,0.5\n7.5e-05,8,0,0.0\n"


def read(text, **options):
    return read_results(text if isinstance(text, bytes) else text.encode(), ImportOptions(**options))


def rows(imported):
    results = imported.results
    table = results.parameters.assign(
        seed=results.seed, state=results.state, result=results.metrics[results.metric]
    )
    return table.astype(object).where(table.notna(), None).to_dict("records")


SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1024", "1.024"),
    "thousands commas": CLEAN.replace("1024", '"1,024"'),
    "percent": CLEAN.replace("0.875", "87.5%"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Windows title": ("Résultats, août\n\n" + CLEAN).encode("cp1252"),
    "wide title": "Results of the sweep, by lr, size, seed, and so on, final\n" + CLEAN,
    "remarks": "# Exported: today\nsep=,\n" + CLEAN + "```\n",
    "empty rows": CLEAN.replace("0.5\n", "0.5\n\n,,,\n  \n"),
    "words": CLEAN.replace("lr,batch_size,seed,accuracy", "Learning Rate, Batch Size ,SEED,Accuracy"),
    "two files in one": CLEAN.replace("0.5\n", "0.5\nlr,batch_size,seed,accuracy\n"),
    "pandas index": pd.read_csv(io.StringIO(CLEAN)).to_csv(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(name):
    assert rows(read(SAVED[name])) == [
        {"lr": 0.1, "batch_size": 8, "seed": 0, "state": "completed", "result": 0.875},
        {"lr": 0.1, "batch_size": 1024, "seed": 1, "state": "completed", "result": 0.5},
        {"lr": 7.5e-05, "batch_size": 8, "seed": 0, "state": "completed", "result": 0.0},
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no header"),
        ("lr,accuracy\n", {}, "no rows"),
        (CLEAN + "0.1,8,0,#DIV/0!\n", {"objective": "accuracy"}, "line 5: '#DIV/0!' in 'accuracy'"),
        (CLEAN + "0.1,8,0,0,9\n", {}, "line 5 has 5 values"),
        (CLEAN + "0.1,8,1,0.5\nabout 0.1,8,0,0.9\n", {}, "line 6: 'about 0.1' in 'lr'"),
        ('bs;steps_to_target\n"1,024";5\n', {}, "a decimal or a thousand"),
        ("lr,lr,loss\n1,2,3\n", {}, "two columns are called 'lr'"),
        (CLEAN, {"objective": "acuracy"}, "did you mean 'accuracy'"),
        (CLEAN, {"parameters": "batch_size:size"}, "unknown column 'size'"),
        ("lr,loss,accuracy\n1,2,3\n", {}, r"which column is the result \(loss, accuracy\)"),
        ("number,value,params_lr\n0,1,2\n", {}, "min or max"),
        (b"PK\x03\x04\x00\x00\x81\x8d", {}, "not text"),
    ],
)
def test_a_bad_or_ambiguous_table_is_refused_with_the_cause(text, options, message):
    with pytest.raises(InvalidInput, match=message):
        read(text, **options)


def test_no_row_is_dropped_silently():
    imported = read("Title\n" + CLEAN + "0.2,8,0,NaN\n0.2,16,0,\n,16,0,0.5\n0.1,8,0,0.875\n")
    assert list(imported.results.state[3:]) == ["diverged", "failed", "completed", "completed"]
    assert imported.warnings == [
        "Not data, so skipped: line 1.",
        "The same as an earlier row, and kept: line 9.",
        "No accuracy, so not a result: line 7.",
        "No lr: line 8.",
    ]


def test_optunas_own_export_is_recognised():
    import optuna

    def objective(trial):
        trial.suggest_float("learning_rate", 0.1, 1), trial.suggest_categorical("opt", ["sgd"])
        if trial.number == 1:
            raise optuna.TrialPruned
        return [0.25, 0, float("nan")][trial.number]

    study = optuna.create_study()
    study.optimize(objective, n_trials=3)
    found = rows(read(study.trials_dataframe().to_csv(), goal="min"))
    assert [(row["state"], row["result"]) for row in found] == [
        ("completed", 0.25),
        ("pruned", None),
        ("failed", None),
    ]
    assert [(row["lr"], row["opt"]) for row in found] == [
        tuple(each.params.values()) for each in study.trials
    ]


def test_the_exports_of_ray_tune_and_wandb_are_recognised():
    tune = read(
        "trial_id,val_loss,loss,training_iteration,done,time_total_s,config/train/lr,config/units,config/seed,logdir\n"
        "a_0,0.5,0.4,3,True,1.5,0.1,64,7,a_0\n"
    )
    assert rows(tune) == [{"lr": 0.1, "units": 64, "seed": 7, "state": "completed", "result": 0.5}]
    wandb = read(
        '"Name","State","Notes","Created","Runtime","batch_size","layers","epoch","train/loss","val/accuracy"\n'
        + "".join(
            f'"run-{n}","finished","-","2027-01-01","{n}","8","{n % 2}","4","0.{n}","0.9"\n' for n in range(3)
        )
        + '"run-3","crashed","-","2027-01-01","2","8","1","1","",""\n'
    )
    assert (wandb.results.metric, wandb.results.goal) == ("val_accuracy", "max")
    assert rows(wandb)[3] == {"batch_size": 8, "layers": 1, "seed": 0, "state": "failed", "result": None}


def test_steps_that_follow_the_learning_rate_are_a_budget():
    lines = [f"{lr},{round(100 / lr)},{size},0.5" for lr in (0.03, 0.1, 0.3) for size in (2, 4)]
    assert read("\n".join(["lr,steps,bs,loss", *lines])).results.swept == ["lr", "batch_size"]


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
)
def test_any_float_survives(table, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("lr", "loss"), *table])
    assert [(row["lr"], row["result"]) for row in rows(read(text.getvalue()))] == table
