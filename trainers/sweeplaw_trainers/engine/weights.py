"""Sending a run's weights, as a `state_dict` that plain PyTorch loads."""

import io
import math

import torch

from sweeplaw_trainers.contract.names import chosen_on
from sweeplaw_trainers.contract.runs import Channel, Point, Weights
from sweeplaw_trainers.engine.member import Member


class WeightSender:
    """A config's `weights` is `final`, or a goal and a metric, as in `min val_loss`."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._best: dict[str, float] = {}

    def offer(self, member: Member, point: Point, *, is_last: bool) -> None:
        goal, _, metric = member.run.config.get("weights", "").partition(" ")
        if goal == "final" and is_last:
            self._send(member, point.run_id, None)
        elif metric in point.metrics:
            value = point.metrics[chosen_on(metric, point.metrics)]
            score = value if goal == "max" else -value
            if score > self._best.get(point.run_id, -math.inf):
                self._best[point.run_id] = score
                self._send(member, point.run_id, score)

    def _send(self, member: Member, run_id: str, score: float | None) -> None:
        state = member.module.state_dict()
        for name, each in state.items():
            if isinstance(each, torch.Tensor):
                # A view would be saved with the whole stack that it is a part of.
                state[name] = each.to("cpu", copy=True, memory_format=torch.contiguous_format)
        torch.save(state, file := io.BytesIO())
        self._channel.emit(Weights(run_id, file.getvalue(), score))
