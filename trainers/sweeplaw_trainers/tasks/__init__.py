"""What a model is trained to do. `base.py` has the contract."""

from pkgutil import resolve_name

from sweeplaw_trainers.contract.data import DataShape
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.tasks.base import Task

_CLASSES = {
    "classification": "classification:Classification",
    "regression": "regression:Regression",
    "tokens": "tokens:Tokens",
    "custom": "custom:Custom",
    "translation": "translation:Translation",
}
TASKS: dict[str, type[Task]] = {name: resolve_name(f"{__name__}.{own}") for name, own in _CLASSES.items()}


def task_of(config: Config, shape: DataShape) -> Task:
    return TASKS[shape.task](config, shape)
