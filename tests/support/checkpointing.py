"""Programs that checkpoint in different ways, and a loop that interrupts them at random moments."""

import contextlib
import random
import signal
import time

import psutil

from sweeplaw.core.errors import SweeplawError
from tests.support.programs import processes_with

STYLES = ("in_place", "rename", "several_files", "several_renames", "versioned_directories")
STEP_COUNT = 24
# It trusts whatever it finds, so a truncated or mixed checkpoint gives a wrong result and no error.
PROGRAM = f"""
    import os, shutil, sys, time
    from pathlib import Path

    style, print_first = sys.argv[1], sys.argv[2] == "True"

    def write(path, *numbers):
        text = " ".join(map(str, numbers))
        with open(path, "w") as file:
            file.write(text[: len(text) // 2])
            file.flush()
            time.sleep(0.04)
            file.write(text[len(text) // 2 :])

    def read(*paths):
        numbers = [int(word) for path in paths if path.exists() for word in path.read_text().split()]
        return [*numbers, 0, 0, 0][:3]

    def list_versions():
        return sorted(Path().glob("step-*"), key=os.path.getmtime)

    def save(step, weight, momentum):
        if style == "in_place":
            write("a", step, weight, momentum)
        elif style == "rename":
            write("a.tmp", step, weight, momentum)
            os.replace("a.tmp", "a")
        elif style == "several_renames":
            write("a.tmp", step, weight), write("b.tmp", momentum)
            os.replace("a.tmp", "a"), time.sleep(0.1), os.replace("b.tmp", "b")
        else:
            directory = Path(f"step-{{step}}" if style == "versioned_directories" else ".")
            directory.mkdir(exist_ok=True)
            write(directory / "a", step, weight), time.sleep(0.1), write(directory / "b", momentum)
            for old in list_versions()[:-2]:
                shutil.rmtree(old)

    latest = [Path(), *list_versions()][-1]
    start, weight, momentum = read(latest / "a", latest / "b")
    print("resumed" if start else "fresh")
    log = open("train.log", "w")
    for step in range(start + 1, {STEP_COUNT} + 1):
        time.sleep(0.15)
        momentum = (3 * momentum + step) % 99991
        weight = (7 * weight + momentum) % 99991
        print(step, file=log, flush=True)
        if print_first:
            print(f"step={{step}} loss={{weight}}")
        save(step, weight, momentum)
        if not print_first:
            print(f"step={{step}} loss={{weight}}")
"""


def compute_expected_history():
    history, weight, momentum = {}, 0, 0
    for step in range(1, STEP_COUNT + 1):
        momentum = (3 * momentum + step) % 99991
        history[step] = weight = (7 * weight + momentum) % 99991
    return history


def interrupt_at_random(client, sweep_id, tag, seed, interruption_count):
    """Interrupt the sweep whose programs have `tag` as an argument, and return once it has completed."""
    rng = random.Random(seed)

    def wait_for_programs():
        while not (programs := processes_with(tag)) and not client.sweep(sweep_id).finished:
            time.sleep(0.02)
        return programs

    def stop_and_resume(stop):
        with contextlib.suppress(SweeplawError):  # It may have just completed.
            stop(sweep_id)
            time.sleep(rng.uniform(0.1, 0.5))
            client.resume(sweep_id)

    def send_signal(signal_number, *, to_supervisor=False):
        for program in wait_for_programs():
            with contextlib.suppress(psutil.Error):
                target = program.parent() if to_supervisor else program
                # An orphan's parent is init.
                if not to_supervisor or "sweeplaw_workers" in " ".join(target.cmdline()):
                    target.send_signal(signal_number)

    interruptions = [
        lambda: stop_and_resume(client.pause),
        lambda: stop_and_resume(client.cancel),
        lambda: send_signal(signal.SIGTERM),
        lambda: send_signal(signal.SIGKILL),
        lambda: send_signal(signal.SIGKILL, to_supervisor=True),
    ]
    for index in range(interruption_count):
        if index % len(interruptions) == 0:
            rng.shuffle(interruptions)
        wait_for_programs()
        time.sleep(rng.uniform(0.2, 1.8))
        interruptions[index % len(interruptions)]()
        # A run fails after three kills without a new checkpoint.
        client.retry(sweep_id)
    while client.wait(sweep_id, progress=False).counts["failed"]:
        errors = [run.error for run in client.iter_runs(sweep_id, state="failed")]
        assert all("kept dying" in error for error in errors), errors
        client.retry(sweep_id)
