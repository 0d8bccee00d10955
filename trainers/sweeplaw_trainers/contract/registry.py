"""Names for models, datasets, trainers and the rest. A function's parameters are a spec's parameters."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, overload

from sweeplaw_trainers.contract.runs import Config

if TYPE_CHECKING:
    from sweeplaw_trainers.contract.data import DataInfo

type Function = Callable[..., Any]


class Decorator(Protocol):
    def __call__[F: Function](self, function: F, /) -> F: ...


_PACKAGE = "sweeplaw_trainers"
_BUILT_IN = (
    "datasets.mnist",
    "datasets.cifar",
    "datasets.small_tasks",
    "models.deep",
    "models.dense",
    "models.convolutional",
    "models.transformer",
    "optim.sgd",
    "optim.adaptive",
    "optim.muon",
    "optim.schedules",
)


@dataclass(frozen=True)
class Component:
    """A function whose first `positional` arguments, and those named `supplied`, come from the engine."""

    function: Callable[..., Any]
    positional: int = 0
    supplied: tuple[str, ...] = ()

    @cached_property
    def _declared(self) -> dict[str, Parameter]:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            # An annotation may name what is imported only for a type checker.
            return dict(signature(self.function, annotation_format=Format.FORWARDREF).parameters)
        return dict(signature(self.function).parameters)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """Those that a spec can set. One whose default no spec could write keeps it."""
        return {
            name: each
            for name, each in list(self._declared.items())[self.positional :]
            if name not in self.supplied
            and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            and (
                each.default is each.empty
                or isinstance(each.default, bool | int | float | str | list | tuple | dict | None)
            )
        }

    def arguments(self, config: Config) -> dict[str, Any]:
        return {name: config[name] for name in self.parameters if name in config}

    def call(self, config: Config, *first: object, **offered: object) -> Any:
        wanted = {name: value for name, value in offered.items() if name in self._declared}
        return self.function(*first, **wanted, **self.arguments(config))

    @property
    def helpers(self) -> "list[Component]":
        """Its other functions, whose parameters a spec can set too."""
        return []

    @property
    def is_built_in(self) -> bool:
        return self.function.__module__.startswith(f"{_PACKAGE}.")


class Size(NamedTuple):
    weights: int
    multiply_adds: int
    """Of one example's forward pass."""
    activations: int
    """The numbers that one example's forward pass keeps for the backward one."""
    layers: int = 1
    """Those with weights. Each costs a step some kernels, however small it is."""


@dataclass(frozen=True)
class Model(Component):
    size: Callable[..., Size] | None = None
    loss: Component | None = None
    returns_loss: bool = False
    metrics: Mapping[str, Function] = field(default_factory=dict)
    groups: Function | None = None

    @property
    def helpers(self) -> list[Component]:
        return [self.loss] if self.loss else []


@dataclass(frozen=True)
class UpdateRule(Component):
    """A built-in optimiser."""

    slots: int = 0
    by_step: Callable[..., dict[str, Any]] | None = None
    decoupled: bool = False
    others_take: str | None = None
    """If given, it is for hidden matrices alone, and gets them with a first dimension of runs."""


@dataclass(frozen=True)
class Dataset(Component):
    task: str | None = None
    info: "Callable[[Path], DataInfo] | None" = None
    lazy: bool = False
    outputs: int | None = None


@dataclass(frozen=True)
class Trainer(Component):
    metrics: Sequence[str] | None = None


@dataclass(frozen=True)
class Registry:
    models: dict[str, Model] = field(default_factory=dict)
    datasets: dict[str, Dataset] = field(default_factory=dict)
    trainers: dict[str, Trainer] = field(default_factory=dict)
    optimizers: dict[str, Component] = field(default_factory=dict)
    schedules: dict[str, Component] = field(default_factory=dict)

    def entries(self) -> Iterator[tuple[str, str, Component]]:
        """Each component, after its table's name and its own."""
        return (
            (kind, name, each) for kind, table in vars(self).items() for name, each in list(table.items())
        )


_registry = Registry()


@cache
def registered() -> Registry:
    """Everything registered in this process, the built-in components included."""
    for module in _BUILT_IN:
        import_module(f"{_PACKAGE}.{module}")
    return _registry


def _decorator(kind: str, name: Any, make: Callable[[Any], Component]) -> Any:
    """Works with a name and without one."""

    def register(function: Function) -> Function:
        own, component = name if isinstance(name, str) else function.__name__, make(function)
        table = vars(_registry if component.is_built_in else registered())[kind]
        if own in table and table[own].function.__module__ != function.__module__:
            taken = "built in" if table[own].is_built_in else f"in {table[own].function.__module__} too"
            raise ValueError(f"the name {own!r} is {taken}; choose another")
        table[own] = component
        return function

    return register(name) if callable(name) else register


@overload
def model[F: Function](name: F) -> F: ...
@overload
def model(
    name: str | None = None,
    *,
    loss: Function | None = None,
    returns_loss: bool = False,
    metrics: Mapping[str, Function] | None = None,
    groups: Function | None = None,
    size: Callable[..., Size] | None = None,
) -> Decorator: ...
def model(
    name: Any = None,
    *,
    loss: Any = None,
    returns_loss: bool = False,
    metrics: Any = None,
    groups: Any = None,
    size: Any = None,
) -> Any:
    """Register a function that returns an `nn.Module`. If it has a parameter `shape`, that is a DataShape.

    `loss(outputs, targets)` gives a batch's mean, unless the module `returns_loss` itself. Each of the
    `metrics` takes a whole split's outputs and targets. `groups(module, config)` gives parameter groups as
    torch.optim takes them. For a built-in model, `size` takes the same arguments, and estimates it or
    refuses them without torch.
    """
    if loss and returns_loss:
        raise ValueError("a model has a `loss` or `returns_loss`, and not both")
    recipe = loss and Component(loss, 2), returns_loss, dict(metrics or {}), groups
    return _decorator("models", name, lambda function: Model(function, 0, ("shape",), size, *recipe))


@overload
def dataset[F: Function](name: F) -> F: ...
@overload
def dataset(
    name: str | None = None,
    *,
    task: str | None = None,
    lazy: bool = False,
    outputs: int | None = None,
    info: "Callable[[Path], DataInfo] | None" = None,
) -> Decorator: ...
def dataset(
    name: Any = None, *, task: Any = None, lazy: bool = False, outputs: int | None = None, info: Any = None
) -> Any:
    """Register a function that returns examples. If it has a parameter `folder`, that is the data folder.

    The targets decide the `task`, unless it is given. A `lazy` dataset is never read whole, so `outputs`
    says how many classes or tokens there are. `info` describes a built-in one without loading it.
    """
    return _decorator(
        "datasets", name, lambda function: Dataset(function, 0, ("folder",), task, info, lazy, outputs)
    )


@overload
def trainer[F: Function](name: F) -> F: ...
@overload
def trainer(name: str | None = None, *, metrics: Sequence[str] | None = None) -> Decorator: ...
def trainer(name: Any = None, *, metrics: Sequence[str] | None = None) -> Any:
    """Register `function(config, report)`, a whole training loop.

    Further parameters declare what a spec may set; without any, it may set anything. `metrics` lets a
    mistyped objective be refused.
    """
    return _decorator("trainers", name, lambda function: Trainer(function, 2, (), metrics))


@overload
def optimizer[F: Function](name: F) -> F: ...
@overload
def optimizer(name: str | None = None) -> Decorator: ...
def optimizer(name: Any = None) -> Any:
    """Register `function(module)`, which returns a `torch.optim.Optimizer`."""
    return _decorator("optimizers", name, lambda function: Component(function, 1))


def update_rule(
    name: str,
    *,
    slots: int,
    by_step: Callable[..., dict[str, Any]] | None = None,
    decoupled: bool = False,
    others_take: str | None = None,
) -> Decorator:
    """Register `rule(weight, gradient, *state, **coefficients)`, which updates one weight in place.

    `state` is `slots` tensors shaped like the weight, zero at first. Each coefficient arrives as a float, or
    as a tensor that broadcasts against the weight where it differs between runs or steps. `by_step` takes
    the updates' numbers from 1 and the coefficients, and returns those that the rule gets in their place.
    """
    return _decorator(
        "optimizers",
        name,
        lambda rule: UpdateRule(rule, 2 + slots, (), slots, by_step, decoupled, others_take),
    )


def rule_of(config: Config) -> UpdateRule | None:
    """None for a user's optimiser."""
    found = registered().optimizers.get(str(config["optimizer"]))
    return found if isinstance(found, UpdateRule) else None


def schedule(name: str) -> Decorator:
    """Register `function(done, config, **parameters)`: the factor on lr after each count of updates."""
    return _decorator("schedules", name, lambda function: Component(function, 2))
