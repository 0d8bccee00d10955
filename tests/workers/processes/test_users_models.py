"""Any model gives a plain loop's result, whatever its pack-mates and however it is interrupted.

MODELS=300 draws so many instead of the usual few.
"""

import os
from dataclasses import replace

import pytest

from tests.support import grammar
from tests.support.workers import Sweep, assert_equals_plain_loop, make_run

PLUGINS = {f"drawn-{seed}": grammar.draw(seed) for seed in range(int(os.environ.get("MODELS", 4)))}
PLUGINS |= {habit: grammar.with_habit(habit) for habit in grammar.HABITS}
PACKED_HABITS = [
    *("Doubling", "Residual", "ReadsASetting", "ConstantTensor", "RandomAttribute", "RandomNumber"),
    *(
        "CountsInABuffer",
        "StraightThrough",
        "Noisy",
        "AlwaysDrops",
        "FrozenNorm",
        "LeftInEvalMode",
        "UnusedWeights",
    ),
]


def pack_of(plugin):
    """Two seeds and learning rates, and a run that is the start of another but is evaluated elsewhere."""
    options = plugin.optimizer
    return [
        make_run("long", 0, plugin.data, **options),
        make_run("short", 0, plugin.data, **options, steps=120),
        make_run("other", 1, plugin.data, **options | {"lr": options["lr"] / 2}),
    ]


def check_plugin(training, source, runs, kind, record_property):
    sweep = Sweep(training, source, runs, kind).finish(checkpoint_seconds=0)
    are_close = [assert_equals_plain_loop(sweep, source, run, kind) for run in runs]
    record_property("closely", sum(are_close))
    record_property("routes", [(each.path, each.reason) for each in sweep.routes.values()])

    # A kill leaves the checkpoints so far, in a process that no longer exists.
    kept = {run.id: sweep.checkpoints[run.id] for run in runs}
    middles = {run_id: saved[(len(saved) - 1) * 2 // 3] if saved else None for run_id, saved in kept.items()}
    resumed = Sweep(training, source, [replace(run, saved=middles[run.id]) for run in runs], kind)
    resumed.points.update(sweep.points)
    resumed.finish()
    for run in runs:
        assert_equals_plain_loop(resumed, source, run, kind)
    record_property("resumed", sum(bool(middles[run.id]) and run.id not in resumed.restarted for run in runs))

    # A longer run that is evaluated at half of the steps is offered the first one's latest checkpoint.
    if kept["long"]:
        longer = replace(
            runs[0], id="longer", config={**runs[0].config, "steps": 2 * runs[0].config["steps"]}
        )
        continued = Sweep(training, source, [replace(longer, saved=kept["long"][-1])], kind)
        continued.points["longer"] = dict(list(sweep.points["long"].items())[1::2])
        assert_equals_plain_loop(continued.finish(), source, longer, kind)
    return sweep, resumed


@pytest.mark.parametrize("name", PLUGINS)
def test_every_run_equals_a_plain_loop_whole_resumed_and_continued(training, name, record_property):
    print((plugin := PLUGINS[name]).layers, plugin.optimizer)
    sweep, resumed = check_plugin(training, plugin.source, pack_of(plugin), plugin.data, record_property)
    assert not sweep.deaths + resumed.deaths
    if name in PACKED_HABITS:
        # On a busy machine the plain loop may measure fastest.
        usual = ("its step is proven", "no other path would have been faster", "its step could not be")
        assert all(each.reason.startswith(usual) for each in sweep.routes.values())
    if name in grammar.HABITS:
        # The proof comes first, and the audit should find nothing.
        assert not any("unlike a plain step" in each.reason for each in sweep.routes.values())
        assert bool(sweep.checkpoints["long"]) == (name != "CountsInAnIterator")
        assert not resumed.restarted
