"""The data and the model of `script.py`. Its loop is no longer needed."""

from sklearn.datasets import load_digits
from torch import nn

from sweeplaw_trainers import dataset, model


@dataset("digits")
def digits():
    """scikit-learn's 8×8 digits."""
    images, labels = load_digits(return_X_y=True)
    inputs = images / 16
    return {"train": (inputs[:1400], labels[:1400]), "val": (inputs[1400:], labels[1400:])}


@model("digit-net")
def digit_net(hidden: int = 64):
    """One hidden layer."""
    return nn.Sequential(nn.Linear(64, hidden), nn.ReLU(), nn.Linear(hidden, 10))
