"""One run's whole training state."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sweeplaw_trainers.contract import timeline
from sweeplaw_trainers.contract.data import DataShape
from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.contract.runs import Config, Run
from sweeplaw_trainers.contract.stages import STAGES, stages_of
from sweeplaw_trainers.engine.batches import Batches
from sweeplaw_trainers.engine.evaluation import evaluating
from sweeplaw_trainers.engine.optimizing import Group, parameter_groups, users_optimizer
from sweeplaw_trainers.engine.order import batch_indices
from sweeplaw_trainers.engine.recipe import Recipe
from sweeplaw_trainers.optim.schedules import coefficients
from sweeplaw_trainers.state.seeding import seed_everything
from sweeplaw_trainers.tasks import task_of
from sweeplaw_trainers.tasks.base import Examples

Tensors = Mapping[str, Tensor]


def build_model(config: Config, seed: int, shape: DataShape, examples: Examples | None = None) -> nn.Module:
    """A model whose weights depend on the seed alone. It is built on the CPU, to be alike on any device.

    Lazy layers take their sizes from the first two of the `examples`.
    """
    seed_everything(seed)
    module = registered().models[str(config["model"])].call({**config, "seed": seed}, shape=shape)
    if not isinstance(module, nn.Module):
        raise TypeError(
            f"the model {config['model']!r} must return an nn.Module, not a {type(module).__name__}"
        )
    if any(map(nn.parameter.is_lazy, [*module.parameters(), *module.buffers()])):
        with torch.no_grad(), evaluating(module):
            if examples is None:
                module(torch.zeros(2, *shape.inputs))
            else:
                Recipe(config, shape, module).call(
                    module, *(each[:2].to("cpu", copy=True) for each in examples)
                )
    return module


class Member:
    """One training, and the runs that are read off it. The first of those is the longest."""

    def __init__(self, family: Sequence[Run], shape: DataShape, examples: Examples) -> None:
        """`examples` are on the device."""
        self.run = run = family[0]
        self.module = build_model(run.config, run.seed, shape, examples)
        # An override of either need not return the module.
        self.module.to(examples.inputs.device)
        self.module.train()
        self.task = task_of(run.config, shape)
        self.recipe = Recipe(run.config, shape, self.module)
        self._groups_until = {
            timeline.planned_steps(each): parameter_groups(self.module, each)
            for each in stages_of(run.config)
        }
        self.step = 0
        self.optimizer = users_optimizer(self.module, run.config)
        """Where it is the user's own, in place of the groups."""
        self.base_rates = (
            [float(each["lr"]) for each in self.optimizer.param_groups] if self.optimizer else []
        )
        self._slot_counts = {name: group.rule.slots for group in self.groups for name in group.names}
        self.parameters: Tensors = dict(self.module.named_parameters())
        """All that an optimiser would hold. A frozen one may thaw."""
        self.module_tensors: Tensors = {**self.parameters, **dict(self.module.named_buffers())}
        self.weights = {name: each for name, each in self.parameters.items() if each.requires_grad}
        self.slots: dict[str, list[Tensor]] = {}
        for name in self.weights:
            self.slots_of(name)
        self.missed: Counter[str] = Counter()
        """For each parameter, the steps in which it had no gradient."""
        self.initial = [each.detach().clone() for each in self.weights.values() if "measures" in run.config]
        self.seconds = 0.0
        self._family, steps = family, timeline.planned_steps(run.config)
        self._forks = {
            each.id: fork
            for each in family
            if (fork := timeline.trunk_steps(each.config)) < timeline.planned_steps(each.config) < steps
        }
        self.start_at(run.saved.step if run.saved else 0)

    @property
    def groups(self) -> list[Group]:
        """With the settings of the next step. Each stage ends in an evaluation, so no burst spans two."""
        ends = self._groups_until
        return ends[next((end for end in ends if end > self.step), max(ends))]

    def start_at(self, step: int) -> None:
        self.step = self.saved_step = step
        self.evaluations_due = {
            run.id: deque(each for each in timeline.evaluation_steps(run.config) if each >= step)
            for run in self._family
        }

    def slots_of(self, name: str) -> list[Tensor]:
        """The optimiser's state for a parameter."""
        if name not in self.slots:
            self.slots[name] = [
                torch.zeros_like(self.parameters[name]) for _ in range(self._slot_counts.get(name, 0))
            ]
        return self.slots[name]

    def call_with(self, tensors: Tensors, /, *arguments: Any, **named: Any) -> Any:
        """The module's outputs with other tensors in place of the named ones.

        torch's `functional_call` leaves them there if a layer is in the model twice.
        """
        others = {id(self.module_tensors[name]): tensor for name, tensor in tensors.items()}
        tables: list[Any] = [
            each for part in self.module.modules() for each in (part._parameters, part._buffers)
        ]
        places = [(table, name, own) for table in tables for name, own in table.items() if id(own) in others]
        try:
            for table, name, own in places:
                table[name] = others[id(own)]
            return self.module(*arguments, **named)
        finally:
            for table, name, own in places:
                table[name] = own

    def worth_keeping(self, least_seconds: float) -> bool:
        return self.seconds >= least_seconds or self.saved_step > 0 or STAGES in self.run.config

    def noise_seed(self, steps_ahead: int) -> int:
        """The seed of one step's random numbers, such as dropout's. A CPU generator reads 32 bits."""
        return hash((self.run.seed, self.step + steps_ahead)) % 2**32

    @property
    def evaluation_seed(self) -> int:
        return hash((self.run.seed, self.step, 0)) % 2**32

    @property
    def named_state(self) -> dict[str, list[Tensor]]:
        """Each of the module's tensors, and then the optimiser's slots for it."""
        return {name: [tensor, *self.slots.get(name, ())] for name, tensor in self.module_tensors.items()}

    @property
    def state(self) -> list[Tensor]:
        """Every tensor that training a proven model may change, in a checkpoint's order."""
        return [*self.module_tensors.values(), *(slot for slots in self.slots.values() for slot in slots)]

    @property
    def state_names(self) -> list[str]:
        of_slots = (f"the optimiser's state for {name}" for name, slots in self.slots.items() for _ in slots)
        return [*self.module_tensors, *of_slots]

    @property
    def state_bytes(self) -> int:
        return sum(tensor.numel() * tensor.element_size() for tensor in self.state)

    @property
    def steps_to_evaluation(self) -> int:
        return min(due[0] for due in self.evaluations_due.values()) - self.step

    @property
    def forks(self) -> dict[str, int]:
        """The step at which each of its shorter runs leaves to cool down, where they do."""
        return {run_id: fork for run_id, fork in self._forks.items() if run_id in self.evaluations_due}

    @property
    def steps_left(self) -> int:
        return max((due[-1] for due in self.evaluations_due.values()), default=self.step) - self.step

    @property
    def stage(self) -> timeline.Stage:
        return timeline.stage_at(self.run.config, self.step)

    def coefficients(self, steps: int) -> list[dict[str, Any]]:
        """For each group."""
        own = [coefficients(group.config, self.step, steps) for group in self.groups]
        if self.groups is self._groups_until[max(self._groups_until)]:
            return own
        # A recording would take a float for a constant, and a later stage may change it.
        return [{name: np.broadcast_to(value, steps) for name, value in each.items()} for each in own]

    def next_batches(self, steps: int, views: int) -> NDArray[np.int64]:
        config = self.run.config
        seen = timeline.examples_seen(config, self.step)
        return batch_indices(
            self.run.seed, int(config["train_size"]), self.stage.batch_size, seen, steps, views
        )

    @property
    def trained(self) -> list[Tensor]:
        return [self.parameters[name] for name in self.slots]


@torch.no_grad()
def with_finite_weights(members: Sequence[Member]) -> list[Member]:
    """Lengths are quick to take, for all the members at once, but can overflow where no weight does."""
    weights = [weight for member in members for weight in member.trained]
    if not weights or torch.stack(torch._foreach_norm(weights)).isfinite().all():
        return list(members)
    return [each for each in members if torch.stack([own.isfinite().all() for own in each.trained]).all()]


def next_batches(members: Sequence[Member], steps: int, train: Batches) -> Tensor:
    """(steps, members, batch) indices, sent to the device in one transfer. They hold until the next call."""
    if train.is_a_stream:
        seen, size = (
            timeline.examples_seen(members[0].run.config, members[0].step),
            members[0].stage.batch_size,
        )
        return torch.arange(seen, seen + steps * size).view(steps, 1, size)
    return train.prepared(np.stack([member.next_batches(steps, train.views) for member in members], axis=1))
