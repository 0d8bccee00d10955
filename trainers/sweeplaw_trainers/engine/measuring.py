"""Taking a run's measures."""

from collections.abc import Callable

import torch

from sweeplaw_trainers.contract.data import DataShape
from sweeplaw_trainers.contract.runs import Config, Run
from sweeplaw_trainers.engine.member import Member, build_model
from sweeplaw_trainers.measures import MEASURES, Undefined, measures_of
from sweeplaw_trainers.measures.subject import Subject
from sweeplaw_trainers.tasks import task_of
from sweeplaw_trainers.tasks.base import Examples

TrainApart = Callable[[Run, Callable[[], None]], dict[str, float]]
"""Trains one more run on the same data, giving signs of life, and returns its final metrics."""


def measure(
    member: Member,
    train: Examples,
    heartbeat: Callable[[], None],
    train_apart: TrainApart,
    *,
    on_a_copy: bool,
) -> dict[str, float]:
    """Only a proven model can be copied by its tensors. Any other is unfit for training afterwards."""
    config, seed, device = member.run.config, member.run.seed, train.inputs.device

    def retrain(changes: Config) -> dict[str, float]:
        kept = {
            name: value for name, value in config.items() if name not in ("measures", "epochs", "weights")
        }
        run = Run(
            "retrained",
            {**kept, **changes, "steps": member.step, "evaluations": 1},
            seed,
            plain=member.run.plain,
        )
        return train_apart(run, heartbeat)

    module = member.module
    if on_a_copy:
        module = build_model(config, seed, member.task.shape, train).to(device)
        for name, tensor in (*module.named_parameters(), *module.named_buffers()):
            tensor.detach().copy_(member.module_tensors[name].detach())
    else:
        module.register_forward_pre_hook(lambda _, inputs: inputs[0].clone(), prepend=True)
    module.eval()
    return Subject(module, member.initial, member.task, config, seed, train, heartbeat, retrain).measure()


def check_structure(config: Config, shape: DataShape) -> None:
    """Try the measures that only some architectures have, on an untrained model. Raises Undefined."""
    module = build_model(config, 0, shape)
    module.eval()
    train = Examples(torch.rand(4, *shape.inputs), torch.zeros(4, dtype=torch.int64))
    subject = Subject(module, [], task_of(config, shape), config, 0, train, lambda: None, lambda _: {})
    for name in measures_of(config):
        try:
            if MEASURES[name].structural:
                subject.compute(name)
        except Undefined as error:
            raise Undefined(f"{name} is not defined for the model {config['model']}: {error}") from None
