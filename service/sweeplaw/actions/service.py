"""Asking about the service itself."""

from importlib.metadata import version

from sweeplaw.actions.base import Context, action, administrative
from sweeplaw.catalog.inputs import SweepInputs
from sweeplaw.core.errors import NotFound
from sweeplaw.records import Cluster, Health
from sweeplaw.store import nodes
from sweeplaw.store.leader import scheduler_status
from sweeplaw.store.sweeps import count_runs_by_owner
from sweeplaw_trainers.catalog import Catalog
from sweeplaw_trainers.contract.names import unknown_name

VERSION = version("sweeplaw")


def health(context: Context) -> Health:
    """The one thing that anyone may ask."""
    with context.database.read() as connection:
        ready = scheduler_status(connection).ready
    return Health(ready=ready, version=VERSION, problem=None if ready else context.scheduler_problem())


@action
def get_cluster(context: Context) -> Cluster:
    with context.database.read() as connection:
        return scheduler_status(connection).model_copy(update={"problem": context.scheduler_problem()})


@action
def count_runs(context: Context) -> dict[tuple[str, str], int]:
    """By owner and state."""
    with context.database.read() as connection:
        return {(owner, state): count for owner, state, count in count_runs_by_owner(connection)}


@administrative
def drain_node(context: Context, node: str, is_drained: bool = True) -> None:
    """`node` is a name or an id. A name stays drained while its node is away."""
    with context.database.write() as connection:
        names = {each.id: each.name for each in scheduler_status(connection).nodes}
        known = {*names.values(), *nodes.drained_names(connection)}
        if (name := names.get(node, node)) not in known:
            raise NotFound(unknown_name("node", node, sorted(known)))
        nodes.set_drained(connection, name, is_drained)


@action
def get_catalog(context: Context) -> Catalog:
    return SweepInputs(context.settings).everything()
