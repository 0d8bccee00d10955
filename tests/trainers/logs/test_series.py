import json
import math
import random

import pytest

from sweeplaw_trainers.contract.metrics import MOST_POINTS
from sweeplaw_trainers.logs.run_log import MetricRequest, RunLog
from sweeplaw_trainers.logs.text import LineDecoder
from tests.support.logs import get_curve, read_log, render_log


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("step 250: train loss 1.96, val loss 2.06", {"train_loss": 1.96, "val_loss": 2.06}),
        ("iter 10: loss=3.1e-1, time: 12ms size=5", {"loss": 0.31, "time_ms": 12, "size": 5}),
        ("2031-01-08 09:30:01 INFO acc: 0.5 - top5: 91.5%", {"acc": 0.5, "top5": 91.5}),
        ("{'loss': '0.5', 'eval': {'f1': 0.25}, 'global_step': 7}", {"loss": 0.5, "eval.f1": 0.25}),
        (" 30%|###  | 3/10 [00:01<00:02, 2.9it/s, train/loss=tensor(0.75)]", {"train/loss": 0.75}),
        ("see http://host:8000 for version=1.2.3 at time=10:30", {}),
        ("loss=12,345.5 tokens=1,000,000", {"loss": 12345.5, "tokens": 1e6}),
        ("loss=0,45 acc=0,450 size=1.5k ppl=1 234.5", {}),
        ("loss=−0.5", {"loss": -0.5}),
        ("Accuracy: 30/40 (75%) top1/top5: 70/90", {"Accuracy": 0.75}),
        ("Accuracy of the model on the 500 test images: 81.5 %", {"test_Accuracy": 81.5}),
        ("Validation loss at step 20: 0.25", {"validation_loss": 0.25}),
        ("loss: train 0.3, val 0.4", {"train_loss": 0.3, "val_loss": 0.4}),
        ("loss 0.3, acc 0.9 (test)", {"test_loss": 0.3, "test_acc": 0.9}),
        ("val_loss=0.3 acc=0.9", {"val_loss": 0.3, "acc": 0.9}),
        ("Test set: test_loss=0.3 acc=0.9", {"test_loss": 0.3, "test_acc": 0.9}),
        (
            "recall: [0.1, 0.2, 0.3] acc=[0.5]",
            {"recall_1": 0.1, "recall_2": 0.2, "recall_3": 0.3, "acc": 0.5},
        ),
        ("0.45 loss 0.91 accuracy", {}),
        ("| valid | loss 5.1 | ppl 34.2 | lr 0.1", {"valid_loss": 5.1, "valid_ppl": 34.2, "lr": 0.1}),
    ],
)
def test_line_gives_whole_numbers_named_by_their_context(line, expected):
    assert read_log(line, "absent").results == expected


def test_cached_template_distinguishes_digits_in_names_and_around_commas():
    lines = [f"step {step} top-{k} acc={step * k}.5" for step in (1, 2, 3) for k in (1, 5)]
    lines += ["step 1 loss=1,500", "step 2 loss=2,500", "step 3 loss=3,500", "step 4 loss=4,5"]
    metrics = read_log("\n".join(lines))
    assert metrics.results == {"loss": 3500, "top-1_acc": 3.5, "top-5_acc": 15.5}


@pytest.mark.parametrize(
    ("lines", "objective", "expected"),
    [
        (["loss=3", "acc=0", "loss=2", "loss=1"], "loss", {1: 3, 2: 2, 3: 1}),
        (["step 5 loss=3", "step 10 loss=2", "step 5 loss=1"], "loss", {5: 3, 10: 2, 15: 1}),
        (["Epoch 4", "loss=3", "Epoch 5", "loss=2"], "loss", {4: 3, 5: 2}),
        (["acc=0.1", "Epoch 4 done", "acc=0.2", "Epoch 5 done"], "acc", {4: 0.1, 5: 0.2}),
        (
            ["step 100 loss=3", "eval iter 2", "val_loss=4", "step 200 loss=2", "eval iter 2", "val_loss=3"],
            "val_loss",
            {100: 4, 200: 3},
        ),
        (
            ["step 2 val_loss=1", "step 4 val_loss=2", "Best model at step 2: val_loss=1"],
            "val_loss",
            {2: 1, 4: 2},
        ),
        (["[0]\ttrain-rmse:3\tvalid-rmse:4", "[5]\ttrain-rmse:1\tvalid-rmse:2"], "val_rmse", {0: 4, 5: 2}),
        (
            ["{'eval_loss': 2, 'epoch': 0.25}", "{'eval_loss': 1, 'epoch': 0.5}"],
            "val_loss",
            {0.25: 2, 0.5: 1},
        ),
        (["acc=0.1", "Epoch 1 end", "acc=0.2", "Epoch 2 end", "acc=0.3"], "acc", {1: 0.1, 2: 0.2, 3: 0.3}),
        (["shard 0/1", "acc=0.5", "acc=0.5", "acc=0.7"], "acc", {1: 0.5, 2: 0.5, 3: 0.7}),
        (["7epoch results: acc=0.5", "8epoch results: acc=0.6"], "acc", {7: 0.5, 8: 0.6}),
        (
            [f"epoch {epoch} acc=0.{index}" for index, epoch in enumerate([0, 1, 2, 0], 1)],
            "acc",
            {0: 0.1, 1: 0.2, 2: 0.3},
        ),
        (
            ["epoch  loss  mark   dur", "    1  0.50     +  11.5", "    2  0.60        11.5"],
            "loss",
            {1: 0.5, 2: 0.6},
        ),
        (
            ["acc 1.0 (1.0)", "acc 3.0 (2.0)", "* acc 4.5", "acc 5.0 (5.0)", "* acc 6.5"],
            "acc",
            {1: 4.5, 2: 6.5},
        ),
        (
            ["acc=0.1", "step 510 loss=2", "acc=0.2", "step 520 loss=1", "acc=0.3"],
            "acc",
            {500: 0.1, 510: 0.2, 520: 0.3},
        ),
        (
            ["Epoch 1 Val Loss: 2.5", "saved (val_loss=2.5)", "Epoch 2 Val Loss: 3.5"],
            "val_loss",
            {1: 2.5, 2: 3.5},
        ),
        (["epoch 1 PSNR=30.5dB", "epoch 2 PSNR=31.5dB"], "psnr", {1: 30.5, 2: 31.5}),
        (["s:0 loss:3.5", "s:50 loss:2.5"], "loss", {0: 3.5, 50: 2.5}),
        (
            [
                f"iter {step} loss=1.5" if step % 10 == 0 else f"AP={step}"
                for step in sorted([*range(10, 120, 10), 35, 75, 115])
            ],
            "AP",
            {40: 35, 80: 75, 120: 115},
        ),
        (["loss=3\rloss=2", "loss=5\rloss=1"], "loss", {1: 2, 2: 1}),
        (
            ["step 1 loss=3.5", "step 2 loss=2.5 lr=0.1", "step 3 loss=1.5", "saving, loss=1.5"],
            "loss",
            {1: 3.5, 2: 2.5, 3: 1.5},
        ),
    ],
)
def test_step_is_the_counter_that_advances_with_the_series(lines, objective, expected):
    assert get_curve(read_log("\n".join(lines), objective)) == expected


@pytest.mark.parametrize(
    ("lines", "candidates"),
    [
        (["val loss: 0.4 | train loss: 0.1"], ["val_loss", "train_loss"]),
        (["Epoch 1", "loss=1", "loss=2", "Epoch 2", "loss=3", "loss=4"], ["loss_1", "loss_2"]),
        (
            ["step 1 val loss 3.5", "step 2 val loss 2.5", "dev loss 2.4", "test loss 2.6"],
            ["val_loss", "test_loss"],
        ),
        (["Train", "loss=1", "Test", "loss=2"], ["train_loss", "test_loss"]),
        (["fold 1 step 1 loss=1.5", "fold 2 step 1 loss=2.5"], ["fold1_loss", "fold2_loss"]),
    ],
)
def test_ambiguous_objective_lists_candidates_that_each_select_one_series(lines, candidates):
    metrics = read_log("\n".join(lines))
    assert "loss" not in metrics.results
    assert [series.name for series in metrics.candidates] == candidates
    assert all(f"{name}, as in: " in metrics.format_objective_problem() for name in candidates)
    assert len({read_log("\n".join(lines), name).results[name] for name in candidates}) == 2


def test_settings_are_no_metrics_but_a_few_constants_are():
    training = "step 1 loss=2.5\nstep 2 loss=1.5"
    settings = "".join(f"option_{letter}: 3\n" for letter in "abcdefghijkl")
    assert read_log(settings + training).results == {"loss": 1.5}
    assert read_log("params=900\n" + training).results == {"loss": 1.5, "params": 900}


def test_unfinished_evaluation_pass_is_not_a_value_of_the_objective():
    text = "".join(
        f"Epoch {epoch}\nTest: [0/1] acc: 90.0 (90.0)\n" + "Test: [1/1] acc: 10.0 (50.0)\n" * (epoch == 1)
        for epoch in (1, 2)
    )
    assert get_curve(read_log(text, "acc", is_final=False)) == {1: 50}


def test_batches_are_placed_between_the_epochs_of_the_objective():
    text = "".join(
        f"epoch {epoch} [1/2] loss={epoch}.1\nepoch {epoch} [2/2] loss={epoch}.2\nval_acc=0.{epoch}\n"
        for epoch in (1, 2)
    )
    metrics = read_log(text, "val_acc")
    assert get_curve(metrics) == {1: 0.1, 2: 0.2}
    assert get_curve(metrics, "loss") == {0.5: 1.1, 1: 1.2, 1.5: 2.1, 2: 2.2}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("epoch 1 loss=5\nepoch 2 loss=4\nepoch 3 loss=3", "epoch 3 loss=2", {1: 5, 2: 4, 3: 2}),
        ("loss=5\nloss=4", "loss=3", {1: 5, 2: 4, 3: 3}),
        (
            "epoch 1 iter 1 loss=9\nepoch 1 iter 2 loss=8\nepoch 2 iter 1 loss=7",
            "epoch 2 iter 1 loss=6\nepoch 2 iter 2 loss=5",
            {1: 9, 2: 8, 3: 6, 4: 5},
        ),
        ("epoch 1 loss=5\nepoch 2 loss=4", "epoch 1 loss=6", {1: 6}),
    ],
)
def test_resumed_attempt_replaces_only_what_it_trains_again(first, second, expected):
    assert get_curve(read_log(second, earlier_attempts=[first])) == expected


def test_patterns_name_their_own_series_and_steps():
    patterns = {"score": r"=> (\S+)", "step": r"^#(\d+)"}
    metrics = read_log("#7 epoch 1 => 1,200.5pts\n#9 score=3\n=> 2.5,", "score", patterns=patterns)
    assert get_curve(metrics) == {7: 1200.5, 9: 2.5}


def test_long_history_is_thinned_and_keeps_each_value_at_its_step():
    last_step = MOST_POINTS * 3 // 2 + 1
    curve = get_curve(read_log("".join(f"step {step} loss={step}\n" for step in range(last_step + 1))))
    assert MOST_POINTS // 4 < len(curve) <= MOST_POINTS and max(curve) == last_step
    assert all(step == value for step, value in curve.items())


@pytest.mark.parametrize(
    ("later", "is_nan"),
    [
        ("'loss': 0.0, 'grad_norm': nan", True),
        ("'loss': 0.0, 'grad_norm': 0.1", False),
        ("'loss': 0.0", True),
    ],
)
def test_loss_that_transformers_logs_as_zero_is_nan(later, is_nan):
    first = later.replace("0.0", "2.5").replace("nan", "9.0")
    lines = [
        f"{{{pairs}, 'learning_rate': 0.1, 'epoch': {epoch}}}"
        for epoch, pairs in enumerate([first, later, later])
    ]
    assert math.isnan(read_log("\n".join(lines)).results["loss"]) == is_nan


def read_records(records, objective):
    log = RunLog(MetricRequest(objective))
    log.add_text("records", "".join(json.dumps(record) + "\n" for record in records))
    return log.extract_metrics()


def test_tensorboard_directories_are_separate_series():
    records = [
        {"loss": value + step, "_step": step, "_time": step, "_directory": f"runs/{directory}"}
        for step in (1, 2)
        for directory, value in (("fit", 10), ("holdout", 20))
    ]
    assert read_records(records, "loss").results == {"fit/loss": 12, "holdout/loss": 22}
    assert get_curve(read_records(records, "holdout/loss")) == {1: 21, 2: 22}


def test_records_by_batch_take_the_axis_of_an_objective_by_epoch():
    records = []
    for step in range(1, 301):
        records.append({"loss": step, "_step": step, "_time": step, "_directory": "."})
        records += [{"acc": step, "_step": step // 100, "_time": step, "_directory": "."}] * (step % 100 == 0)
    points = read_records(records, "acc").build_points()
    assert (max(points), points[2], points[2.5]) == (3, {"acc": 200, "loss": 200}, {"loss": 250})


@pytest.mark.parametrize("seed", range(4))
def test_random_formats_give_their_curve_or_list_the_candidates(seed):
    right_count = 0
    for log in map(render_log, range(100 * seed, 100 * seed + 100)):
        metrics = read_log(log.text, log.objective)
        if log.objective in metrics.results:
            assert get_curve(metrics) in log.curves, log.text
            right_count += 1
        else:
            assert list(log.curves[0].values()) in [series.values.tolist() for series in metrics.candidates]
    assert right_count >= 95


def test_damaged_logs_parse_alike_in_any_blocks():
    insertions = [
        "nan",
        "İnf",
        "9" * 400,
        "1e999",
        "−",
        "\r",
        "\r\n",
        "\x1b[0m",
        "\b",
        "epoch ",
        *"0,./|({}':=",
    ]
    for seed in range(40):
        rng, text = random.Random(seed), render_log(seed).text
        for _ in range(20):
            index = rng.randrange(len(text))
            text = text[:index] + rng.choice(insertions) + text[index:]
        content, decoder, log = text.encode(), LineDecoder(), RunLog(MetricRequest("loss"))
        for start in range(0, len(content), 37):
            log.add_text("output", decoder.decode(content[start : start + 37]))
        log.add_text("output", decoder.decode(b"", is_final=True))
        assert repr(log.extract_metrics().build_points()) == repr(read_log(text).build_points())
