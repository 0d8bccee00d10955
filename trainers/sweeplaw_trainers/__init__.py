"""Datasets, models, optimisers and the engine that trains them. Importing this does not import torch."""

from sweeplaw_trainers.contract.registry import dataset, model, optimizer, trainer

__all__ = ["dataset", "model", "optimizer", "trainer"]
