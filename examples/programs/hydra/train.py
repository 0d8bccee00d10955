"""Ridge regression by gradient descent, configured by Hydra. It knows nothing of sweeplaw."""

import logging

import hydra
import numpy as np


@hydra.main(version_base=None, config_path=".", config_name="config")
def main(config):
    rng = np.random.default_rng(config.seed)
    inputs = rng.normal(size=(400, 50))
    targets = inputs @ rng.normal(size=50) + 3 * rng.normal(size=400)
    weights = np.zeros(50)
    for epoch in range(1, config.epochs + 1):
        gradient = inputs[:80].T @ (inputs[:80] @ weights - targets[:80]) / 80
        weights -= config.optimizer.lr * (gradient + config.optimizer.weight_decay * weights)
        logging.info("epoch %d val_loss=%.4f", epoch, np.mean((inputs[80:] @ weights - targets[80:]) ** 2))


if __name__ == "__main__":
    main()
