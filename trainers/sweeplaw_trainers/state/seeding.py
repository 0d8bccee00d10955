"""Seeding the generators that users' code draws from without saying so."""

import random
import sys
from typing import Any

import numpy as np


def seed_everything(seed: int, *, with_torch: bool = True) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if with_torch:
        import torch

        # torch.manual_seed also queues a call, with its traceback, for every kind of device.
        torch.default_generator.manual_seed(seed)
        for generator in torch.cuda.default_generators:
            generator.manual_seed(seed)


def generator_states() -> object:
    """Equal until something draws from one of them."""
    numpys: Any = np.random.get_state()
    torch = sys.modules.get("torch")
    return random.getstate(), numpys[1].tobytes(), numpys[2:], torch and torch.get_rng_state().tolist()
