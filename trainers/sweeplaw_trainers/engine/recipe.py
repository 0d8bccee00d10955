"""Calling a model as its author meant, and the loss and the metrics that they gave it."""

import math
from collections.abc import Callable, Mapping
from inspect import Parameter, signature
from typing import Any

import torch
from torch import Tensor, nn

from sweeplaw_trainers.contract.data import DataShape
from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.tasks.base import described

_TARGET_NAMES = ("labels", "targets", "label", "target", "y")

type Forward = Callable[..., Any]


class Recipe:
    def __init__(self, config: Config, shape: DataShape, module: nn.Module) -> None:
        self._config, self._layout = config, shape.layout
        self._model = model = registered().models[str(config["model"])]
        self.metrics = model.metrics
        self.returns_loss, self.has_loss = model.returns_loss, bool(model.loss or model.returns_loss)
        self._fields = () if model.is_built_in else shape.layout.fields
        self._is_plain = not (self._fields or self.returns_loss)
        if not self._is_plain:
            self._read_signature(list(signature(module.forward).parameters.values()))

    def _read_signature(self, declared: list[Parameter]) -> None:
        names = [each.name for each in declared if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        takes_any = any(each.kind is each.VAR_KEYWORD for each in declared)
        given = [field.name for field in self._fields]
        self._is_a_tuple = all(map(str.isdecimal, given))
        self._by_name = (
            [] if self._is_a_tuple else [name for name in given if name in names or (takes_any and not names)]
        )
        self._by_name += [name for name in given if takes_any and self._by_name and name not in self._by_name]
        # As in `forward(self, batch)`.
        self._takes_a_batch = (
            len(declared) == len(names) == 1 and not self._by_name and (len(given) > 1 or names == ["batch"])
        )
        named = (name for name in (self._layout.target_name, *_TARGET_NAMES) if name in names[1:])
        self._targets_name = next(named, "labels" if takes_any else None)
        self._has_room = len(names) > max(len(given), 1) and not self._by_name

    def call(self, forward: Forward, inputs: Tensor, targets: Tensor) -> tuple[Any, Tensor | None]:
        """The outputs, and the batch's mean loss where that is the user's own."""
        returned = forward(inputs) if self._is_plain else self._call_by_signature(forward, inputs, targets)
        if self.returns_loss:
            return _outputs_and_loss(returned)
        if self._model.loss:
            return returned, _one_number(
                self._model.loss.call(self._config, logits_of(returned), self.as_given(targets))
            )
        return returned, None

    def as_given(self, targets: Tensor) -> Tensor:
        shape = self._layout.target_shape
        return targets if shape is None else targets.reshape(len(targets), *shape)

    def _call_by_signature(self, forward: Forward, inputs: Tensor, targets: Tensor) -> Any:
        parts = self._unpacked(inputs)
        wanted = [self.as_given(targets)] if self.returns_loss and self._layout.target_name else []
        if self._takes_a_batch:
            batch = parts | dict(zip([self._layout.target_name], wanted, strict=False))
            return forward(tuple(batch.values()) if self._is_a_tuple else batch)
        arguments = [] if self._by_name else list(parts.values())
        named = {name: parts[name] for name in self._by_name}
        if wanted and self._targets_name:
            named[self._targets_name] = wanted[0]
        elif self._has_room:
            arguments += wanted
        return forward(*arguments, **named)

    def _unpacked(self, inputs: Tensor) -> dict[str, Tensor]:
        if len(self._fields) < 2:
            return {self._fields[0].name if self._fields else "0": inputs}
        pieces = inputs.split([math.prod(field.shape) for field in self._fields], 1)
        return {
            field.name: piece.reshape(len(inputs), *field.shape).to(getattr(torch, field.dtype)).contiguous()
            for field, piece in zip(self._fields, pieces, strict=True)
        }


def logits_of(returned: Any) -> Any:
    """Hugging Face's models return them in a dict."""
    return returned["logits"] if isinstance(returned, Mapping) and "logits" in returned else returned


def _outputs_and_loss(returned: Any) -> tuple[Any, Tensor]:
    if isinstance(returned, Mapping):
        return logits_of(returned), _one_number(returned.get("loss"))
    parts = list(returned) if isinstance(returned, tuple | list) else [returned]
    losses = [each for each in parts if isinstance(each, Tensor) and each.dim() == 0]
    if len(losses) != 1:
        raise ValueError(
            "the model must return its loss alone, as the one scalar in a tuple, or as `loss` in a dict"
        )
    return next((each for each in parts if each is not losses[0]), None), losses[0]


def _one_number(loss: Any) -> Tensor:
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        raise ValueError(f"the loss must be a batch's mean, as a tensor of one number, not {described(loss)}")
    return loss.reshape(())
