"""For Lightning: `Trainer(callbacks=[SweeplawCallback(report)])`."""

from typing import Any

from lightning.pytorch import Callback

from sweeplaw_trainers.callbacks import Report, send


class SweeplawCallback(Callback):  # type: ignore[misc]
    """Reports what the module has logged, after each validation, epoch and test."""

    def __init__(self, report: Report | None = None) -> None:
        self._report = report

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        if trainer.is_global_zero and not trainer.sanity_checking:
            send(self._report, trainer.callback_metrics, trainer.global_step)

    on_train_epoch_end = on_test_end = on_validation_end
