"""How fast `sweeplaw parse-log` reads logs of several formats."""

import argparse
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.harness import SWEEPLAW


def format_pairs(step, rng):
    prefix = f"2031-03-01 10:{step % 60:02d}:07,512 INFO"
    line = f"{prefix} step {step} | loss={rng.random():.4f} lr={rng.random():.2e}\n"
    return line + f"step {step} | val loss {rng.random():.4f}\n" * (step % 500 == 0)


def format_short_lines(step, rng):
    return f"step {step} loss={rng.random():.4f}\n"


def format_json(step, rng):
    return json.dumps({"step": step} | {f"loss_{name}": rng.random() for name in "abcdefghijkl"}) + "\n"


def format_progress_bar(step, rng):
    epoch, batch = divmod(step, 1000)
    bar = f"{batch // 10:3d}%|{'█' * (batch // 100):10}| {batch}/1000"
    timing = f"00:{batch % 60:02d}<00:41, {99 * rng.random():.2f}it/s"
    return f"\rEpoch {epoch}: {bar} [{timing}, loss={rng.random():.3f}]"


def format_table(step, rng):
    row = f"{step:8d}  {rng.random():10.5f}  {rng.random():10.5f}  {rng.random():10.5f}  00:12\n"
    return "epoch  train_loss  valid_loss  accuracy  time\n" * (step == 1) + row


def format_generated_text(step, rng):
    words = ("".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 8))) for _ in range(14))
    return f"sample {step}: {' '.join(words)}\n" if step % 10 else format_short_lines(step, rng)


FORMATS = [
    format_pairs,
    format_short_lines,
    format_json,
    format_progress_bar,
    format_table,
    format_generated_text,
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    megabytes = parser.parse_args().megabytes
    for format_line in FORMATS:
        with tempfile.TemporaryDirectory() as directory:
            path, rng, step, size = Path(directory, "train.log"), random.Random(0), 0, 0
            with path.open("wb") as file:
                while size < megabytes * 1e6:
                    step += 1
                    size += file.write(format_line(step, rng).encode())
            started = time.monotonic()
            preview = subprocess.check_output([*SWEEPLAW, "parse-log", path, "--json"])
            seconds, series_count = time.monotonic() - started, len(json.loads(preview)["items"])
        name = format_line.__name__.removeprefix("format_")
        print(f"{name:15} {step:>10,} lines  {series_count:3} series  {seconds:5.1f} s", flush=True)


if __name__ == "__main__":
    main()
