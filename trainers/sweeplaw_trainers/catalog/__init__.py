"""Everything a spec may name, as plain data, and the check that makes a config canonical."""

from collections.abc import Callable, Collection
from functools import cache
from inspect import cleandoc
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from sweeplaw_trainers.catalog import training
from sweeplaw_trainers.catalog.recipe import check_recipe
from sweeplaw_trainers.contract.data import DataInfo
from sweeplaw_trainers.contract.names import unknown_name
from sweeplaw_trainers.contract.parameters import (
    ConfigError,
    Parameter,
    declared_parameters,
    parameters_of,
)
from sweeplaw_trainers.contract.registry import Component, Model, Registry, Trainer, registered
from sweeplaw_trainers.contract.runs import Config, Scalar
from sweeplaw_trainers.datasets import declared_info
from sweeplaw_trainers.measures import MEASURES
from sweeplaw_trainers.models import deep

Parameters = dict[str, Parameter]
Describe = Callable[[str, Config], DataInfo]
"""From a dataset's name and arguments to what it holds."""

SELECTORS = ("dataset", "model", "optimizer", "schedule")
"""The parameters whose values name components, which bring parameters of their own."""


class Entry(BaseModel):
    description: str = ""
    parameters: Parameters
    origin: Literal["built-in", "plugin", "file"]
    module: str | None = None
    """The plugin's."""
    metrics: list[str] | None = None
    """Those that a trainer declares, or that a model adds."""
    loss: Literal["given", "returned"] | None = None
    """How a model brings its own."""


class Catalog(BaseModel):
    training: Parameters
    datasets: dict[str, Entry]
    models: dict[str, Entry]
    trainers: dict[str, Entry]
    optimizers: dict[str, Entry]
    schedules: dict[str, Entry]
    measures: dict[str, str] = Field(
        default_factory=lambda: {name: each.description for name, each in MEASURES.items()}
    )
    problems: dict[str, str] = Field(default_factory=dict)
    """By module, why a plugin could not be imported."""

    def table(self, kind: str) -> dict[str, Entry]:
        return getattr(self, f"{kind}s")

    def entry(self, kind: str, name: object) -> Entry:
        if isinstance(name, str) and name in self.table(kind):
            return self.table(kind)[name]
        broken = "".join(
            f"\n\nThe plugin {module} failed to import:\n{why}" for module, why in self.problems.items()
        )
        raise ConfigError(kind, unknown_name(kind, name, self.table(kind)) + broken)

    def chosen(self, parameters: Config) -> dict[str, Entry]:
        return {
            kind: self.entry(kind, parameters.get(kind, self.training[kind].default)) for kind in SELECTORS
        }

    def resolve(
        self, parameters: Config, describe: Describe | None = None, optional: Collection[str] = ()
    ) -> dict[str, Scalar]:
        """The canonical config: two that mean the same training are equal. Raises ConfigError.

        An `optional` parameter is dropped where it does not apply, and any other is refused there.
        """
        chosen = self.chosen(parameters)
        groups = [self.training, *(entry.parameters for entry in chosen.values())]
        config = complete(parameters, groups, optional)
        training.check_duration(config, {*chosen["model"].parameters, *chosen["dataset"].parameters})
        info = self.data_info(config, describe)
        for name, need in training.inapplicable(info.shape).items():
            if name == "label_smoothing" and name in chosen["model"].parameters:
                continue
            if name in parameters and name not in optional:
                raise ConfigError(
                    name, f"{name} is for {need}, and {config['dataset']} is not that; remove it"
                )
            config.pop(name, None)
        training.fit_to_dataset(config, info)
        check_recipe(config, chosen["model"], chosen["optimizer"], info.shape)
        if config["model"] in deep.MODELS:
            deep.settle(config)
        return {name: config[name] for group in groups for name in group if name in config}

    def data_info(self, config: Config, describe: Describe | None = None) -> DataInfo:
        name = str(config["dataset"])
        arguments = {each: config[each] for each in self.datasets[name].parameters if each in config}
        return (describe or _declared_info)(name, arguments)


def _declared_info(name: str, _: Config) -> DataInfo:
    if (info := declared_info(name)) is None:
        raise ValueError(f"{name} must be loaded to be described")
    return info(Path())


def complete(given: Config, groups: list[Parameters], optional: Collection[str]) -> dict[str, Scalar]:
    """A name that several components declare has one value, and the first one's default."""
    for name in given:
        if name not in optional and not any(name in group for group in groups):
            raise ConfigError(
                name, unknown_name("parameter", name, [each for group in groups for each in group])
            )
    config: dict[str, Scalar] = {}
    for group in groups:
        for name, parameter in group.items():
            if name in given:
                config.setdefault(name, parameter.coerce(name, given[name]))
            elif parameter.default is not None:
                config.setdefault(name, parameter.default)
            elif parameter.required and name not in config:
                raise ConfigError(name, f"{name} has no default; give it a value")
    return config


def entry_of(component: Component) -> Entry:
    metrics = component.metrics if isinstance(component, Trainer | Model) else None
    parameters = declared_parameters(component)
    for helper in component.helpers:
        parameters = declared_parameters(helper) | parameters
    own = component if isinstance(component, Model) else None
    return Entry(
        description=cleandoc(component.function.__doc__ or "").partition("\n")[0],
        parameters=parameters,
        origin="built-in" if component.is_built_in else "plugin",
        module=None if component.is_built_in else component.function.__module__,
        metrics=list(metrics) if metrics else None,
        loss=own and ("returned" if own.returns_loss else "given" if own.loss else None),
    )


def catalog_of(registry: Registry) -> Catalog:
    tables = {
        kind: {name: entry_of(each) for name, each in table.items()} for kind, table in vars(registry).items()
    }
    return Catalog.model_validate({"training": parameters_of(training.Training), **tables})


@cache
def builtin_catalog() -> Catalog:
    everything = vars(registered())
    own = {kind: {k: v for k, v in table.items() if v.is_built_in} for kind, table in everything.items()}
    return catalog_of(Registry(**own))
