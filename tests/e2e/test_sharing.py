"""Fair shares and control, on real workers."""

import subprocess
from contextlib import contextmanager

from sweeplaw.client import Client
from tests.support.harness import SWEEPLAW, descendants
from tests.support.sweeps import eventually, small_spec, wait_for


@contextmanager
def endless(client, data_seed, **resources):
    spec = small_spec(4, steps=10**9, data_seed=data_seed, width=[8, 9]) | {"resources": resources}
    sweep_id = client.submit(spec).id
    try:
        yield sweep_id
    finally:
        client.delete(sweep_id)
    eventually(lambda: client.cluster().busy == 0)


def test_a_small_sweep_passes_a_huge_one_which_loses_no_work(server):
    client = server.client
    with endless(client, 101) as huge:
        steps = []
        # On a busy machine, a pack can be asked to make way before it has taken a step.
        while len(steps) < 4 and not any(steps):
            eventually(lambda: client.cluster().busy == 2)
            assert wait_for(client, small_spec(data_seed=1020 + len(steps))).state == "completed"
            eventually(lambda: client.cluster().busy == 2)
            steps.append(max(run.step for run in client.iter_runs(huge)))
        assert any(steps)


def test_a_pause_frees_the_workers_and_a_resume_goes_on_from_there(server):
    client = server.client
    with endless(client, 103, max_workers=1) as sweep_id:
        eventually(lambda: client.cluster().busy)
        wait_for(client, small_spec(data_seed=104))
        assert client.sweep(sweep_id).counts["running"] == 4
        client.pause(sweep_id)
        eventually(lambda: client.cluster().busy == 0 and client.sweep(sweep_id).counts["queued"] == 8)
        client.resume(sweep_id)
        eventually(lambda: any(run.step and run.state == "running" for run in client.iter_runs(sweep_id)))


def test_a_sweep_that_needs_a_gpu_says_so_and_blocks_no_one(server):
    client = server.client
    with endless(client, 105, gpu=True) as sweep_id:
        assert "no GPU" in eventually(lambda: client.sweep(sweep_id).waiting)
        assert wait_for(client, small_spec(data_seed=106)).state == "completed"
        assert client.sweep(sweep_id).state == "queued"


def test_a_pack_is_split_when_the_other_workers_runs_have_ended(server):
    client = server.client
    spec = small_spec(2, lr=[1e30, 0.01], steps=10**9, evaluations=30, evaluation_spacing="log")
    sweep_id = client.submit(spec).id
    eventually(lambda: client.sweep(sweep_id).counts["diverged"] == 2)
    # Far enough that the pack of the diverged runs has long been released.
    eventually(lambda: max(run.step for run in client.iter_runs(sweep_id)) > 5000)
    eventually(lambda: client.cluster().busy == 2 and client.sweep(sweep_id).counts["running"] == 2)
    client.cancel(sweep_id)


def test_training_has_no_higher_priority_than_its_worker(server):
    with endless(server.client, 107):
        eventually(lambda: server.client.cluster().busy == 2)
        [niceness] = {each.nice() for each in descendants(server.process, "ray::Pack")}
        _shared, *forked = descendants(server.process, "processes.child")
        assert {each.nice() for each in forked} == {niceness}


def test_another_user_gets_half_and_a_limit_and_a_priority_apply_at_once(server):
    def sweeplaw(*arguments):
        return subprocess.check_output([*SWEEPLAW, *map(str, arguments), "--url", client.url], text=True)

    def held():
        return {work.sweep: work.slots for node in client.cluster().nodes for work in node.work}

    client = server.client
    with (
        Client(client.url, sweeplaw("users", "add", "colleague").strip()) as colleague,
        endless(client, 108) as first,
        endless(client, 109) as second,
    ):
        sweeplaw("edit", second, "--priority", 5, "--tags", "urgent,big")
        eventually(lambda: held() == {second: 2})
        assert "higher priority" in eventually(lambda: client.sweep(first).waiting)
        theirs = colleague.submit(small_spec(4, steps=10**9, data_seed=110)).id
        eventually(lambda: held() == {second: 1, theirs: 1})
        listed = sweeplaw("status", "--tag", "urgent", "--owner", "administrator")
        assert [each in listed for each in (first, second, theirs)] == [False, True, False]
        colleague.delete(theirs)
        eventually(lambda: held() == {second: 2})
        client.change(second, max_workers=1)
        eventually(lambda: held() == {first: 1, second: 1})
        client.cancel(first)
