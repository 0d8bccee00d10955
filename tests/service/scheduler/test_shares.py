from types import SimpleNamespace

import pytest

from sweeplaw.planning.backlog import Backlog, Waiting
from sweeplaw.scheduler.fairness import Fairness
from sweeplaw.scheduler.shares import Lease, Share, pack_to_split
from sweeplaw.scheduler.waiting import why_no_node_will_do
from sweeplaw.spec.model import Resources
from sweeplaw_workers.protocol import Capacity, Node, Worker

GIB = 2**30
WORKER = Worker("node", "cpu", 8 * GIB, 4 * GIB)
NOW = 100.0


def share(packs=0, memory=1, past=0.0, **resources):
    backlog = Backlog([Waiting("run", "packed", "key", "line", "data", "", 1.0, memory, 0)])
    leases = {str(number): Lease(None, WORKER, False, started=NOW - 10) for number in range(packs)}
    return Share(f"{packs} {past}", Resources(**resources), 0, backlog, leases, past)


@pytest.mark.parametrize(
    ("owner", "claimant", "yields"),
    [
        (share(2), share(), True),
        (share(1), share(), True),
        (share(1), share(past=60), False),
        (share(2), share(1), False),
        (share(3), share(1), True),
        (share(3), share(1, max_workers=1), False),
        (share(2), share(gpu=True), False),
        (share(2), share(memory=16 * GIB), False),
    ],
)
def test_a_pack_yields_only_to_a_sweep_that_is_behind_and_can_use_its_worker(owner, claimant, yields):
    assert (Fairness().pack_to_yield([owner, claimant], [], NOW) is not None) == yields
    assert Fairness().pack_to_yield([owner, claimant], [WORKER], NOW) is None


@pytest.mark.parametrize(
    ("waiting", "workers", "reason"),
    [
        (share(gpu=True), [WORKER], "no GPU"),
        (share(memory=16 * GIB), [WORKER], "about 16 GiB of memory, and the largest worker has 8"),
        (share(memory_gb=9), [WORKER], "about 9 GiB"),
        (share(), [Worker("node", "cpu", GIB, GIB, "it is old")], "it is old"),
    ],
)
def test_a_request_that_no_node_meets_says_why(waiting, workers, reason):
    nodes = [Node("node", "127.0.0.1", "cpu", 1, 1, 8 * GIB)]
    assert reason in why_no_node_will_do(waiting, Capacity(nodes, workers, []))
    assert why_no_node_will_do(share(), Capacity(nodes, [], [WORKER])) is None


@pytest.mark.parametrize(("past_work", "left"), [(0, 9), (2, 4), (40, 1)])
def test_running_packs_count_as_far_as_earlier_ones_say_that_they_have_got(past_work, left):
    own = share(packs=1, past=4.0)
    own.past_work, own.leases["0"].pack = past_work, SimpleNamespace(work=8)
    assert own.work_left(NOW) == left


def running(trainings=2, age=10, worker=WORKER, **resources):
    lease = Lease(
        None, worker, False, lineages={str(run): run % trainings for run in range(4)}, started=NOW - age
    )
    return Share("id", Resources(**resources), leases={"pack": lease})


ON_A_GPU = Worker("node", "gpu", GIB, GIB, gpu="0")


@pytest.mark.parametrize(
    ("owner", "idle", "seconds", "splits"),
    [
        (running(), WORKER, 1, True),
        (running(), WORKER, 0.1, False),
        (running(age=0.5), WORKER, 9, False),
        (running(age=3600), WORKER, 9, False),
        (running(trainings=1), WORKER, 9, False),
        (running(max_workers=1), WORKER, 9, False),
        (running(worker=ON_A_GPU), WORKER, 9, False),
        (running(worker=ON_A_GPU), ON_A_GPU, 9, False),
        (running(worker=ON_A_GPU), Worker("node", "gpu", GIB, GIB, gpu="1"), 9, True),
    ],
)
def test_a_pack_is_split_only_for_a_worker_that_could_help_and_has_waited(owner, idle, seconds, splits):
    assert (pack_to_split([owner], [idle], seconds, NOW) is not None) == splits


def test_splits_that_give_the_idle_worker_nothing_become_rare():
    owner = running()
    assert sum(pack_to_split([owner], [WORKER], 5, NOW) is not None for _ in range(20)) == 4
