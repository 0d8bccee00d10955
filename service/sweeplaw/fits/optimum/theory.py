"""What theory expects of a sweep, and which budget it held equal."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sweeplaw.analysis import axes
from sweeplaw.analysis.estimate import Estimate, Value
from sweeplaw.fits.optimum.answer import Budget, Scaling

# Smith and Le: the best noise scale, lr × train_size / (batch_size × (1 − momentum)), is a constant.
_NOISE_SCALE_POWERS = {"lr": 1, "train_size": 1, "batch_size": -1, "momentum": -1}
_BUDGET_TOLERANCE = 1.05
"""Step counts are rounded."""


def is_plain_sgd(config: Mapping[str, Value]) -> bool:
    """Whether the runs are known to be what the theory is about. Only SGD has a momentum of that name."""
    if "optimizer" not in config:
        return "momentum" in config and not {"beta1", "beta2", "betas"} & config.keys()
    return (
        str(config["optimizer"]).lower() in ("sgd", "nesterov", "momentum")
        and config.get("model") != "transformer"
    )


def expected_exponent(parameter: str, name: str, tuned: tuple[str, ...]) -> float | None:
    """For plain SGD. None where a tuned parameter could hold the noise scale constant instead."""
    if (
        parameter not in ("batch_size", "lr")
        or name not in _NOISE_SCALE_POWERS
        or _NOISE_SCALE_POWERS.keys() & tuned
    ):
        return None
    return -_NOISE_SCALE_POWERS[name] / _NOISE_SCALE_POWERS[parameter]


def scaling_rule(parameter: str, exponents: Mapping[str, Estimate]) -> Scaling | None:
    """Linear scaling is lr ∝ batch_size, and square-root scaling is lr ∝ √batch_size."""
    for fitted, name, square_root in (("batch_size", "lr", 2.0), ("lr", "batch_size", 0.5)):
        if parameter == fitted and name in exponents:
            if exponents[name].covers(1.0):
                return "either" if exponents[name].covers(square_root) else "linear"
            return "square_root" if exponents[name].covers(square_root) else "neither"
    return None


def noise_scale(config: Mapping[str, Value]) -> float | None:
    """lr × (train_size / batch_size − 1) / (1 − momentum), for SGD."""
    values = [config.get(name) for name in ("lr", "train_size", "batch_size")] + [config.get("momentum", 0)]
    numbers = [value for value in values if isinstance(value, int | float)]
    if len(numbers) < len(values) or not is_plain_sgd(config):
        return None
    lr, train_size, batch_size, momentum = numbers
    if batch_size <= 0 or momentum >= 1:
        return None
    scale = lr * (train_size / batch_size - 1) / (1 - momentum)
    return scale if np.isfinite(scale) else None


def budget_held_equal(parameters: pd.DataFrame) -> Budget:
    def column(name: str) -> pd.Series:
        known = name in parameters and axes.is_numeric(parameters[name])
        return parameters[name].astype(float) if known else pd.Series(np.nan, index=parameters.index)

    steps_per_epoch = column("train_size") / column("batch_size")
    steps = column("steps").fillna(column("epochs") * steps_per_epoch)
    epochs = column("epochs").fillna(steps / steps_per_epoch)
    if steps.isna().all() and epochs.isna().all():
        return "unknown"
    budgets: dict[Budget, pd.Series] = {"steps": steps, "epochs": epochs, "lr × steps": column("lr") * steps}
    budgets["lr × steps / (1 − momentum)"] = budgets["lr × steps"] / (1 - column("momentum"))
    for budget, amounts in budgets.items():
        if amounts.notna().all() and amounts.max() <= _BUDGET_TOLERANCE * amounts.min():
            return budget
    return "none"
