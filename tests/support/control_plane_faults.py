"""Faults of the control plane, through which every program must keep running."""

import random
import time
from collections import Counter
from contextlib import ExitStack

from tests.support.faults import Service, find_marked_processes, wait_until
from tests.support.programs import program_spec, project

# It logs each start outside its directory. A negative `steps` means until the file `finish` exists.
_PROGRAM = """
    import itertools, os, sys, time
    from pathlib import Path

    shared, steps = Path(sys.argv[1]), int(sys.argv[2])
    with open(shared / "starts", "a") as file:
        print(os.environ["SWEEPLAW_RUN"], file=file)
    for step in itertools.count(1):
        print(f"step={step} loss={step}")
        if step % 5 == 0:
            Path("model.pt").write_text(f"{step} " * 10_000)
            if step == steps or (steps < 0 and (shared / "finish").exists()):
                break
        time.sleep(0.1)
"""
_SHORT_RUN_STEPS = 30


def run_control_plane_faults(fault_count: int, seed: int, *, sqlite: bool = False) -> None:
    """Three programs run through every fault, and short ones start and end beside them in the fourth slot."""
    rng = random.Random(seed)
    with ExitStack() as stack:
        service = Service(stack, sqlite=sqlite, server_trains=False)
        project(service.code, _PROGRAM)
        shared = service.home / "shared"
        shared.mkdir()
        service.server.wait_until_ready(slots=4)

        def submit_sweep(steps: int, run_count: int, max_workers: int) -> str:
            command = ["python", "train.py", str(shared), str(steps), "{x}"]
            spec = program_spec(
                command, {"x": list(range(run_count))}, resources={"max_workers": max_workers}
            )
            return service.server.client.submit(spec, code=service.code).id

        def get_long_steps() -> list[int]:
            return [run.step for run in service.server.client.iter_runs(long_sweep)]

        def wait_for_new_results() -> None:
            steps = wait_until(get_long_steps, "an answer")
            wait_until(
                lambda: all(map(int.__gt__, get_long_steps(), steps, strict=True)),
                "new results of every program",
            )

        long_sweep = submit_sweep(-1, run_count=3, max_workers=3)
        wait_for_new_results()
        short_sweep = submit_sweep(_SHORT_RUN_STEPS, run_count=2 * fault_count, max_workers=1)
        faults = [service.kill_scheduler, service.kill_server, service.restart_server, service.kill_worker]
        faults += [service.kill_raylet, service.unmount_file_store, service.fill_disk]
        faults += [] if sqlite else [service.restart_database]
        for index in range(fault_count):
            if index % len(faults) == 0:
                rng.shuffle(faults)
            started = time.monotonic()
            # Most faults strike a service that has recovered, and the others one that is still recovering.
            if rng.random() < 0.75:
                wait_for_new_results()
            time.sleep(rng.uniform(0, 1))
            fault = faults[index % len(faults)]
            print(f"{index + 1:3} {fault.__name__:18} after {time.monotonic() - started:4.1f} s", flush=True)
            fault()
        wait_for_new_results()
        (shared / "finish").touch()
        client = service.server.client
        runs = [
            run
            for sweep in (long_sweep, short_sweep)
            for run in client.iter_runs(client.wait(sweep, progress=False).id)
        ]
        assert Counter((shared / "starts").read_text().split()) == Counter(run.id for run in runs)
        for run in runs:
            assert (run.state, run.attempt_count) == ("completed", 1), (run, client.output(run.id))
            assert client.history(run.id)["loss"].to_dict() == {step: step for step in range(1, run.step + 1)}
            assert client.file(run.id, "model.pt").decode() == f"{run.step} " * 10_000
            logged = [line for line in client.output(run.id).splitlines()[1:] if line.startswith("step=")]
            assert logged == [f"step={step} loss={step}" for step in range(1, run.step + 1)][-len(logged) :]
        assert {run.step for run in runs[3:]} == {_SHORT_RUN_STEPS}
    wait_until(lambda: not find_marked_processes(service.mark), "the end of every process")
    print(
        f"{len(runs)} programs started once in {fault_count} faults. Longest history: {runs[0].step} steps."
    )
