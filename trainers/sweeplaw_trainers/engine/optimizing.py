"""Which of a model's parameters take which optimiser's settings."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from sweeplaw_trainers.contract.names import unknown_name
from sweeplaw_trainers.contract.registry import UpdateRule, registered, rule_of
from sweeplaw_trainers.contract.runs import Config

TABLES = (nn.Embedding, nn.EmbeddingBag)


class Group(NamedTuple):
    names: tuple[str, ...]
    config: Config
    """The run's, with the group's own settings."""
    rule: UpdateRule


def parameter_groups(module: nn.Module, config: Config) -> list[Group]:
    """A parameter that is in none is frozen. A user's optimiser makes its own, so there are none for it."""
    if not (rule := rule_of(config)):
        return []
    names = {parameter: name for name, parameter in module.named_parameters()}
    make = registered().models[str(config["model"])].groups
    groups, left = list[Group](), set(names)
    for given in make(module, dict(config)) if make else [{"params": list(names)}]:
        settings = dict(given)
        listed = settings.pop("params")
        own = {
            each[1] if isinstance(each, tuple) else each
            for each in ([listed] if isinstance(listed, Tensor) else listed)
        }
        if not own <= left:
            raise ValueError("each parameter of a group must be the model's own, and in no other group")
        left -= own
        groups += _by_rule(
            module, [each for each in names if each in own], names, {**config, **_checked(settings, rule)}
        )
    for parameter in left:
        parameter.requires_grad_(False)
    return groups


def _checked(settings: dict[str, Any], rule: UpdateRule) -> dict[str, float]:
    settings.pop("name", None)
    if "betas" in settings:
        settings["beta1"], settings["beta2"] = settings.pop("betas")
    for name in settings.keys() - rule.parameters.keys():
        raise ValueError(unknown_name("setting of a group", name, rule.parameters))
    return {name: float(value) for name, value in settings.items()}


def _by_rule(
    module: nn.Module, parameters: list[nn.Parameter], names: Mapping[nn.Parameter, str], config: Config
) -> Iterator[Group]:
    rule = rule_of(config)
    assert rule is not None
    if rule.others_take:
        ends = embeddings_and_head(module)
        others = [each for each in parameters if each.dim() < 2 or each in ends]
        yield from _by_rule(module, others, names, {**config, "optimizer": rule.others_take})
        parameters = [each for each in parameters if each.dim() >= 2 and each not in ends]
    if parameters:
        yield Group(tuple(names[each] for each in parameters), config, rule)


def embeddings_and_head(module: nn.Module, least_outputs: int = 0) -> set[Tensor]:
    """The weights of its tables, and of its last linear layer if that has so many outputs."""
    linear = [part for part in module.modules() if isinstance(part, nn.Linear)]
    heads = [part for part in linear[-1:] if part.out_features >= least_outputs]
    return {
        part.weight for part in (*heads, *(each for each in module.modules() if isinstance(each, TABLES)))
    }


def users_optimizer(module: nn.Module, config: Config) -> torch.optim.Optimizer | None:
    if rule_of(config):
        return None
    made = registered().optimizers[str(config["optimizer"])].call(config, module)
    if not (hasattr(made, "param_groups") and hasattr(made, "step")):
        raise TypeError(
            f"{config['optimizer']!r} must return a torch.optim.Optimizer, not a {type(made).__name__}"
        )
    return made
