"""Training logs of random formats, rendered from known curves."""

import json
import random
from dataclasses import dataclass

from sweeplaw_trainers.logs.run_log import MetricRequest, RunLog
from sweeplaw_trainers.logs.text import LineDecoder

PREFIXES = [
    "",
    "2031-03-{day:02d} 10:{minute:02d}:07,512 - INFO - ",
    "[03/{day:02d} 23:{minute:02d}:59] trainer INFO: ",
    "I03{day:02d} 04:{minute:02d}:11.031 4021 loop.py:88] ",
    "\x1b[32m[rank0]:\x1b[0m ",
]
NOISE = [
    "UserWarning: this DataLoader will create 8 worker processes, and 2 are suggested",
    "Saved checkpoint to runs/exp3/ckpt_{step}.pt",
    "Downloading: 100%|██████████| 12/12 [00:03<00:00,  3.91it/s]",
    "Best model so far is at step 3",
    "",
]


def read_log(text, objective="loss", *, is_final=True, earlier_attempts=(), **request):
    log = RunLog(MetricRequest(objective, **request))
    for attempt in [*earlier_attempts, text]:
        log.add_text("output", LineDecoder().decode(attempt.encode(), is_final=True))
        if attempt is not text:
            log.end_attempt()
    return log.extract_metrics(is_final=is_final)


def get_curve(metrics, name=None):
    name = name or metrics.objective
    return {step: point[name] for step, point in metrics.build_points().items() if name in point}


@dataclass
class RenderedLog:
    text: str
    objective: str
    curves: list[dict[int, float]]
    """The validation curve, by each counter that is a right answer."""


def render_log(seed, epoch_count=None, batch_count=None):
    rng = random.Random(seed)
    epoch_count, batch_count = epoch_count or rng.randint(3, 9), batch_count or rng.randint(2, 6)
    first_epoch, scale = rng.choice([0, 1]), rng.choice([1, 1, 3000])
    metric, spelling = rng.choice(
        [("loss", "loss"), ("loss", "Loss"), ("acc", "Accuracy"), ("ppl", "perplexity")]
    )
    split = rng.choice(["val", "valid", "Validation", "eval", "dev"])
    layout = rng.choice(
        ["joined", "headed", "one_line", "dictionary", "table", "box", "sections", "running_average"]
    )
    number_format = rng.choice(
        ["{:.4f}", "{:.3e}", "{!r}", *["{:,.2f}"] * (layout not in ("dictionary", "table"))]
    )
    wrapper = rng.choice(["{}", "{}", "tensor({}, device='cuda:0')"]) if layout == "joined" else "{}"
    separator, delimiter = (
        rng.choice(["=", ": ", " ", " = ", ":"]),
        rng.choice([" ", ", ", " | ", " - ", "\t"]),
    )
    epoch_format = rng.choice(["epoch {}", "Epoch [{}/99]", "Epoch: {:03d}", "epoch={}", "Epoch {}/99"])
    batch_format = rng.choice(
        ["step {step}", "[{batch}/{total}]", "iter {batch}", "global_step={step}", None]
    )
    prefix = rng.choice(PREFIXES) if layout not in ("table", "box") else ""
    has_noise, has_epoch_line = rng.random() < 0.6, rng.random() < 0.4
    lines, by_epoch, by_step = [], {}, {}

    def draw_value():
        return number_format.format(scale * rng.uniform(0.1, 0.9))

    def format_pairs(*pairs):
        return delimiter.join(f"{name}{separator}{wrapper.format(value)}" for name, value in pairs)

    def add_line(*parts):
        stamp = prefix.format(day=1 + len(by_epoch) // 3 % 28, minute=len(lines) % 60)
        lines.append(stamp + delimiter.join(filter(None, parts)))

    if rng.random() < 0.5:
        settings = [
            "epochs",
            "eval_interval",
            "loss_scale",
            "max_steps",
            "width",
            "depth",
            "heads",
            "seed",
            "epoch",
        ]
        lines += [f"{name}: {rng.randint(2, 500)}" for name in settings]
    if layout == "table":
        cell_separator = rng.choice(["   ", " | ", ",", "\t"])
        lines.append(cell_separator.join(["epoch", f"train_{spelling}", f"{split}_{spelling}", "time"]))
    for index in range(epoch_count):
        epoch, step = first_epoch + index, (index + 1) * batch_count * 50
        own_epoch = "" if has_epoch_line else epoch_format.format(epoch)
        if has_epoch_line and layout != "table":
            add_line(epoch_format.format(epoch))
        for batch in (
            range(1, batch_count + 1) if batch_format and layout not in ("table", "sections") else ()
        ):
            counter = batch_format.format(
                step=(index * batch_count + batch) * 50, batch=batch, total=batch_count
            )
            add_line(own_epoch, counter, format_pairs((spelling, draw_value()), ("lr", "0.001")))
        value, train_value = draw_value(), draw_value()
        by_epoch[epoch] = by_step[step] = float(value.replace(",", ""))
        if layout == "joined":
            add_line(own_epoch, format_pairs((f"{split}_{spelling}", value), (f"{split}_f1", "0.5")))
        elif layout == "headed":
            add_line(own_epoch, "train: " + format_pairs((spelling, train_value), ("time", "3.5")))
            add_line(own_epoch, f"{split}: " + format_pairs((spelling, value), ("time", "1.5")))
        elif layout == "one_line":
            pairs = [(f"train {spelling}", train_value), (f"{split} {spelling}", value)]
            add_line(own_epoch, format_pairs(*pairs[:: 1 if seed % 2 else -1]))
        elif layout == "dictionary":
            record = {
                "epoch": epoch,
                "train": {spelling: float(train_value)},
                split: {spelling: float(value)},
            }
            add_line(json.dumps(record) if seed % 2 else repr(record))
        elif layout == "table":
            lines.append(cell_separator.join([str(epoch), train_value, value, "00:12"]))
        elif layout == "box":
            rows = [(f"{split}/", ""), (f"   {spelling}", value), ("time/", ""), ("   epoch", epoch)]
            lines += ["-" * 30, *(f"| {name:14} | {cell:8} |" for name, cell in rows), "-" * 30]
        elif layout == "sections":
            for heading, own_value in (("Training", train_value), (split, value)):
                add_line(own_epoch, heading)
                add_line(format_pairs((spelling, own_value), ("f1", "0.5")))
        else:
            for batch, average in enumerate([train_value, draw_value(), value]):
                add_line(f"{split}: [{batch}/2]", f"{spelling}: {draw_value()} ({average})")
        if has_noise:
            lines.append(rng.choice(NOISE).format(step=step))
    by_occurrence = dict(enumerate(by_epoch.values(), 1))
    has_epochs = has_epoch_line or batch_format or layout != "running_average"
    return RenderedLog(
        "\n".join(lines) + "\n", f"val_{metric}", [by_epoch, by_step] if has_epochs else [by_occurrence]
    )
