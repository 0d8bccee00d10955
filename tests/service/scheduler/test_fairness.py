"""Shares over time, on a clock that the test moves. Every pack is endless, and yields at once."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeplaw.planning.backlog import Backlog, Waiting
from sweeplaw.scheduler.fairness import Fairness
from sweeplaw.scheduler.shares import Lease, Share
from sweeplaw.scheduler.waiting import whose_turn_it_is
from sweeplaw.spec.model import Resources
from sweeplaw_workers.protocol import Capacity, Demand, Worker

TICK = 0.25


def sweep(name, priority=0, runs=99, work=1.0, spec=None, **resources):
    """Its owner is its name's first letter."""
    backlog = Backlog(Waiting(str(at), "packed", "", str(at), "", "", work, 1, 0) for at in range(runs))
    return Share(
        name,
        Resources(**resources),
        backlog=backlog,
        owner=name[0],
        spec={"priority": priority} | (spec or {}),
    )


class Cluster:
    def __init__(self, slots, gpus=0):
        devices = ["cpu"] * slots + ["gpu"] * gpus
        self.idle = [Worker("node", device, 2**40, 2**40, id=str(at)) for at, device in enumerate(devices)]
        self.shares, self.fairness, self.now, self.yields = [], Fairness(), 1.0, 0

    def play(self, seconds, *newcomers):
        """The slots that each sweep had, on average."""
        self.shares += newcomers
        had = Counter()
        for _ in range(int(seconds / TICK)):
            self.now += TICK
            self.fairness.count(self.shares, self.now)
            if lease := self.fairness.pack_to_yield(self.shares, self.idle, self.now):
                holder = next(each for each in self.shares if each.leases.get(lease.worker.id) is lease)
                holder.past_seconds += self.now - holder.leases.pop(lease.worker.id).started
                self.idle.append(lease.worker)
                self.yields += 1
            for worker in list(self.idle):
                claimants = [each for each in self.shares if each.wants(worker)]
                for first in self.fairness.in_turn(claimants, self.shares, worker.device, self.now)[:1]:
                    first.leases[worker.id] = Lease(None, worker, False, started=self.now)
                    self.idle.remove(worker)
            had.update({each.id: len(each.leases) * TICK / seconds for each in self.shares})
        return had


@settings(max_examples=25)
@given(
    slots=st.integers(1, 9),
    sweeps=st.lists(st.tuples(st.integers(1, 3), st.integers(-2, 2)), min_size=2, max_size=4),
)
def test_users_get_equal_shares_whatever_their_sweeps_and_priorities(slots, sweeps):
    cluster, users = Cluster(slots), dict(zip("abcd", sweeps, strict=False))
    had = cluster.play(
        120,
        *(sweep(f"{user}{at}", priority) for user, (count, priority) in users.items() for at in range(count)),
    )
    for user in users:
        assert sum(had[name] for name in had if name[0] == user) == pytest.approx(slots / len(users), rel=0.1)


def test_a_newcomer_starts_at_once_and_is_owed_nothing_for_the_past():
    cluster = Cluster(1)
    cluster.play(1000, sweep("a"))
    assert cluster.play(2, sweep("b"))["b"] > 0
    assert cluster.play(200)["a"] == pytest.approx(0.5, rel=0.1)
    before = cluster.yields
    cluster.play(1000)
    assert cluster.yields - before < 25


def test_priority_decides_within_a_users_share_and_what_one_cannot_use_goes_to_the_others():
    cluster = Cluster(8)
    cluster.play(10, sweep("a-low"), sweep("b"))
    cluster.play(10, sweep("a-high", priority=1, max_workers=3))
    assert cluster.play(8) == {"a-low": 1, "a-high": 3, "b": 4}
    cluster.play(10, sweep("c", max_workers=2))
    assert cluster.play(8) == {"a-low": 0, "a-high": 3, "b": 3, "c": 2}
    capacity = Capacity([], [], [])
    assert "a-high has a higher priority" in whose_turn_it_is(cluster.shares[0], cluster.shares, capacity)
    assert "runs of a, b, c end" in whose_turn_it_is(sweep("d"), cluster.shares, capacity)


def test_gpus_are_shared_whatever_cores_a_user_has():
    cluster = Cluster(10, gpus=2)
    cluster.play(10, sweep("a", gpu=True))
    cluster.play(10, sweep("b"))
    assert cluster.play(8) == {"a": 1, "b": 11}


def test_a_lowered_limit_takes_the_newest_packs():
    cluster = Cluster(4)
    cluster.play(1, own := sweep("a"))
    assert own.beyond_cap() == []
    own.resources = Resources(max_workers=1)
    assert own.beyond_cap() == list(own.leases.values())[1:]


@pytest.mark.parametrize(
    ("own", "demand"),
    [
        (sweep("a"), Demand(0, 1, 99, 1)),
        (sweep("a", work=600, gpu=True), Demand(1, 1, 99, 99)),
        (sweep("a", spec={"command": "true"}, max_workers=5), Demand(0, 1, 5, 5)),
        (sweep("a", runs=0), Demand(0, 1, 0, 0)),
    ],
)
def test_only_work_that_lasts_asks_for_new_nodes(own, demand):
    assert own.demand(can_train=True) == demand
    assert own.demand(can_train=False) == demand._replace(waiting=0)
