"""The contract of an action."""

import inspect
import pkgutil
from importlib import import_module

import pytest
import sqlalchemy as sa

from sweeplaw import actions
from sweeplaw.actions.base import Context
from sweeplaw.core.errors import NotFound, Unauthorized
from sweeplaw.records import ADMINISTRATOR
from sweeplaw.spec.model import Extension
from sweeplaw.spec.options import Judging
from sweeplaw.store.schema import metadata
from tests.support.sweeps import small_spec, submit

MODULES = [
    import_module(f"{actions.__name__}.{each.name}") for each in pkgutil.iter_modules(actions.__path__)
]
ACTIONS = {
    name: function
    for module in MODULES
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__
    and name[0] != "_"
    and "context" in inspect.signature(function).parameters
}
ARGUMENTS = {
    "sweep_id": "none",
    "run_id": "none",
    "name": "cancel",
    "wanted": [Extension(seeds=2)],
    "limit": 1,
    "options": Judging(),
}


def parameters(name):
    return list(inspect.signature(ACTIONS[name]).parameters)[1:]


@pytest.mark.parametrize("name", sorted(ACTIONS.keys() - {"health", "identify"}))
def test_a_stranger_is_refused_before_anything_is_read(name):
    with pytest.raises(Unauthorized):
        ACTIONS[name](Context(settings=None, database=None), *map(ARGUMENTS.get, parameters(name)))


def test_an_action_on_what_does_not_exist_says_so_and_changes_nothing(api, settings, database):
    def everything():
        with database.read() as connection:
            return [connection.execute(sa.select(table)).all() for table in metadata.sorted_tables]

    submit(api, small_spec())
    before, addressed = (
        everything(),
        [name for name in ACTIONS if {"sweep_id", "run_id"} & {*parameters(name)}],
    )
    assert len(addressed) >= 10
    for name in addressed:
        with pytest.raises(NotFound):
            ACTIONS[name](Context(settings, database, ADMINISTRATOR), *map(ARGUMENTS.get, parameters(name)))
    assert everything() == before
