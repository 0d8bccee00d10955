"""Logistic regression that logs to Weights & Biases. It knows nothing of sweeplaw."""

import numpy as np
import wandb

with wandb.init(project="logistic", config={"epochs": 20}) as run:
    rng, config = np.random.default_rng(0), run.config
    inputs = rng.normal(size=(600, 20))
    labels = inputs @ rng.normal(size=20) + rng.normal(size=600) > 0
    weights = np.zeros(20)
    for _ in range(config.epochs):
        for start in range(0, 400, config.batch_size):
            batch = slice(start, min(start + config.batch_size, 400))
            errors = 1 / (1 + np.exp(-inputs[batch] @ weights)) - labels[batch]
            weights -= config.optimizer["lr"] * inputs[batch].T @ errors / len(errors)
        margins = np.where(labels[400:], 1, -1) * (inputs[400:] @ weights)
        wandb.log({"val/loss": np.logaddexp(0, -margins).mean(), "val/accuracy": np.mean(margins > 0)})
