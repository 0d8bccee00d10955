"""Constraints and user attributes, in studies that Optuna itself wrote."""

import sqlite3
from contextlib import closing

import optuna
import pytest

from sweeplaw.analysis.best import rank_configs
from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from tests.support.tables import read

RANKS = optuna.distributions.IntDistribution(1, 6)


def create_trial(rank, system_attrs=None):
    """A higher rank has a lower value and a higher latency."""
    attributes = {"latency": 10.0 * rank, "val_loss": 1 / rank, "value": -rank, "wobble": rank % 4}
    return optuna.create_trial(
        params={"rank": rank},
        distributions={"rank": RANKS},
        value=1 / rank,
        intermediate_values={1: 9.0},
        user_attrs=attributes,
        system_attrs=system_attrs,
    )


@pytest.fixture(scope="module")
def study_file(tmp_path_factory):
    """The studies by name, and the bytes of their SQLite file."""
    path = tmp_path_factory.mktemp("optuna") / "studies.db"
    storage = optuna.storages.RDBStorage(f"sqlite:///{path}")
    constraints = {
        "unconstrained": lambda rank: {},
        "list": lambda rank: {"constraints": [-1.0, rank - 4.0]},
        "named": lambda rank: {"constraints:memory": float("inf")} if rank > 3 else {},
        "many": lambda rank: {"constraints": [-1.0] * limits.OBJECTIVES + [rank - 2.0]},
    }
    studies = {name: optuna.create_study(storage=storage, study_name=name) for name in constraints}
    for name, study in studies.items():
        study.add_trials([create_trial(rank, constraints[name](rank)) for rank in range(1, 7)])
    with closing(sqlite3.connect(path)) as connection:
        return studies, connection.serialize()


def get_best_config(imported):
    return rank_configs(imported.results, limit=1).items[0].config


@pytest.mark.parametrize(("name", "rank"), [("unconstrained", 6), ("list", 4), ("named", 3), ("many", 2)])
def test_the_best_config_is_optunas_best_feasible_trial(study_file, name, rank):
    studies, body = study_file
    assert get_best_config(read(body, sheet=name)) == studies[name].best_params == {"rank": rank}
    exported = read(studies[name].trials_dataframe(), goal="min")
    assert get_best_config(exported) == {"rank": rank}
    assert (exported.fit is None) == (name != "unconstrained")


def test_a_stored_study_keeps_its_constraints(api, study_file):
    sweep = api.post("/imports?sheet=list", content=study_file[1]).json()
    ranking = api.get(f"/sweeps/{sweep['id']}/best").json()["items"]
    assert [item["config"]["rank"] for item in ranking] == [4, 3, 2, 1, 6, 5]
    assert ranking[-1]["breaks"] == ["constraint_1"]


def test_the_objective_option_selects_a_user_attribute(study_file):
    imported = read(study_file[1], sheet="unconstrained", objective="latency")
    assert get_best_config(imported) == {"rank": 1}
    assert imported.results.metrics.loc[1, ["latency", "value", "user_attrs_value"]].tolist() == [20, 0.5, -2]
    assert imported.results.histories(["latency"])["latency"].isna().all()
    with pytest.raises(InvalidInput, match="'wobble' should be min or max"):
        read(study_file[1], sheet="unconstrained", objective="wobble")


def test_an_attribute_that_repeats_the_value_has_its_history(study_file):
    imported = read(study_file[1], sheet="unconstrained", objective="val_loss")
    assert imported.warnings == []
    assert imported.results.histories(["val_loss"])["val_loss"].tolist() == [9] * 6
