"""For Hugging Face's Trainer: `Trainer(callbacks=[SweeplawCallback(report)])`."""

from typing import Any

from transformers import TrainerCallback

from sweeplaw_trainers.callbacks import Report, send


class SweeplawCallback(TrainerCallback):  # type: ignore[misc]
    """Reports all that the Trainer logs."""

    def __init__(self, report: Report | None = None) -> None:
        self._report = report

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if state.is_world_process_zero:
            send(self._report, logs or {}, state.global_step)
