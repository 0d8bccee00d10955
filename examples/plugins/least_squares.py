"""A whole training loop, here in NumPy."""

import numpy as np

from sweeplaw_trainers import trainer


@trainer("least-squares", metrics=["val_loss"])
def least_squares(config, report, lr: float = 0.01, batch_size: int = 8, epochs: int = 20):
    """Minibatch SGD on a noisy linear problem."""
    problem = np.random.default_rng(0)
    inputs = problem.normal(size=(1000, 20))
    targets = inputs @ problem.normal(size=20) + problem.normal(size=1000)
    done, weights, rng = report.restored or (0, np.zeros(20), np.random.default_rng(config["seed"]))
    for epoch in range(done + 1, epochs + 1):
        for batch in np.array_split(rng.permutation(800), max(800 // batch_size, 1)):
            weights -= lr * inputs[batch].T @ (inputs[batch] @ weights - targets[batch]) / len(batch)
        report(step=epoch, val_loss=np.mean((inputs[800:] @ weights - targets[800:]) ** 2))
        report.save((epoch, weights, rng))
    print("The weights' norm is", np.linalg.norm(weights))
