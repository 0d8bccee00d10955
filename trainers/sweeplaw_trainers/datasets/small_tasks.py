"""The two tasks on which Smith and Le compute the evidence of logistic regression."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sweeplaw_trainers.contract.registry import dataset
from sweeplaw_trainers.datasets import load_dataset

Digit = Annotated[int, Field(ge=0, le=9)]


@dataset("gaussian")
def gaussian(dimensions: Annotated[int, Field(ge=1, le=10_000, description="Of each input")] = 200) -> Any:
    """12,500 standard normal inputs, labelled by the sign of their sum."""
    inputs = np.random.RandomState(0).standard_normal((12_500, dimensions)).astype(np.float32)
    return inputs, inputs.sum(axis=1) > 0


@dataset("two-digits")
def two_digits(folder: Path, first_digit: Digit = 0, second_digit: Digit = 1) -> Any:
    """Two of the digits of mnist-5k: 800 images to train on."""
    splits = load_dataset("mnist-5k", folder).splits.values()
    images, labels = (
        np.concatenate([vars(split)[part] for split in splits]) for part in ("inputs", "targets")
    )
    chosen = np.isin(labels, (first_digit, second_digit))
    return images[chosen], labels[chosen]
