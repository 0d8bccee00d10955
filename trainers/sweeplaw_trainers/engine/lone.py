"""The plain loop, which is the meaning of a run: one run after another, eagerly, on the user's own module."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor

from sweeplaw_trainers.engine.batches import Batches
from sweeplaw_trainers.engine.forward import forward_pass
from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.engine.optimizing import Group
from sweeplaw_trainers.engine.update import Target, denormals_flushed, parts_of, stand_in_for_loss, update
from sweeplaw_trainers.optim.schedules import coefficients, scheduled
from sweeplaw_trainers.state.seeding import seed_everything

_UNWATCHED = nullcontext()


class LoneStepper:
    """The forward and the backward pass each run within `watch`."""

    def __init__(
        self, members: Sequence[Member], train: Batches, watch: AbstractContextManager[object] = _UNWATCHED
    ) -> None:
        self.members = members
        self._train = train
        self._watch = watch

    def advance(self, batches: Tensor) -> None:
        for member, own_batches in zip(self.members, batches.unbind(1), strict=True):
            steps = len(own_batches)
            tables = [
                {name: np.broadcast_to(each, steps).tolist() for name, each in own.items()}
                for own in member.coefficients(steps)
            ]
            for ahead, batch in enumerate(own_batches):
                seed_everything(member.noise_seed(ahead))
                self._compute_gradients(member, batch)
                if most := member.run.config.get("clip_norm"):
                    torch.nn.utils.clip_grad_norm_(member.parameters.values(), most)
                if member.optimizer:
                    _step(member, member.optimizer, member.step + ahead)
                with denormals_flushed():
                    for group, table in zip(member.groups, tables, strict=True):
                        _update(
                            member,
                            group,
                            member.step + ahead,
                            {name: each[ahead] for name, each in table.items()},
                        )

    def _compute_gradients(self, member: Member, batch: Tensor) -> None:
        inputs, targets = self._train.gather(batch)
        for parameter in member.parameters.values():
            parameter.grad = None
        for part in parts_of(member, inputs[None], targets[None]):
            # A view would tie the parts together for autograd, where a model writes to its inputs.
            own = (
                (inputs, targets) if part.share is None else (part.inputs[0].clone(), part.targets[0].clone())
            )
            with self._watch:
                results = forward_pass(member, member.module, *own)
            if not member.recipe.has_loss:
                member.task.check(results[0], own[1])
            loss = stand_in_for_loss(member, [results[0][None], *results[1:]], part)
            with self._watch:
                loss.backward()


def _step(member: Member, optimizer: torch.optim.Optimizer, done: int) -> None:
    config = member.run.config
    # An optimiser that sets its own rate is left alone unless the spec has a schedule.
    if config["schedule"] != "constant" or done < config["warmup_steps"]:
        for group, rate in zip(optimizer.param_groups, member.base_rates, strict=False):
            group["lr"] = np.asarray(scheduled(rate, config, done, 1)).item()
    optimizer.step()


def _update(member: Member, group: Group, done: int, usual: Mapping[str, float]) -> None:
    """As torch.optim does: a parameter without a gradient is left alone, and counts its own updates."""
    on_time = []
    for name in group.names:
        if (parameter := member.parameters[name]).grad is None:
            member.missed[name] += 1
            continue
        tensors = [parameter, parameter.grad.to_dense(), *member.slots_of(name)]
        tensors = list(map(_as_real, tensors)) if parameter.is_complex() else tensors
        weight, gradient, *slots = (
            (each.detach()[None] for each in tensors) if group.rule.others_take else tensors
        )
        if missed := member.missed[name]:
            own = coefficients(group.config, done, 1, missed)
            update(
                group.rule,
                [Target(weight, gradient, slots)],
                {key: np.asarray(own[key]).item() for key in own},
            )
        else:
            on_time.append(Target(weight, gradient, slots))
    update(group.rule, on_time, usual)


def _as_real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.detach().resolve_conj())
