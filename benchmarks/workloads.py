"""The sweeps that are timed against the rival. Each is short, and has the shape of a real one."""

from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples" / "plugins"
ARCHITECTURES = Path(__file__).parent / "plugins"
_CIFAR = {"dataset": "cifar10", "center": True, "train_size": 1000, "optimizer": "adam", "evaluations": 2}
_SMALL = {"center": True, "momentum": 0.9, "evaluations": 2}


def _spec(parameters: dict, seeds: int = 2) -> dict:
    return {"parameters": parameters, "seeds": seeds, "objective": "val_loss"}


PAPERS_NETWORK = _spec(
    {
        "width": 800,
        "train_size": 1000,
        "momentum": 0.9,
        "lr": 0.02,
        "batch_size": [8, 16, 32, 64, 128],
        "steps": 1500,
    },
    seeds=4,
)
MODELS = {
    "5-layer CNN": _spec(_CIFAR | {"model": "cnn5", "width": [2, 4, 8], "steps": 300}),
    "ResNet18": _spec(_CIFAR | {"model": "resnet18", "width": [2, 4, 8], "steps": 150}),
    "Transformer": _spec(
        {
            "dataset": "multi30k",
            "vocabulary": 500,
            "max_tokens": 16,
            "train_size": 1000,
            "model": "transformer",
        }
        | {
            "depth": 2,
            "heads": 2,
            "d_model": [8, 16, 32],
            "optimizer": "adam",
            "batch_size": 16,
            "steps": 400,
            "evaluations": 2,
        }
    ),
    "Decoder": _spec(
        {"dataset": "multi30k", "vocabulary": 256, "context": 32, "train_size": 1000, "model": "decoder"}
        | {"heads": 2, "width": [16, 32, 64], "optimizer": "adam", "lr": [0.003, 0.01], "batch_size": 16}
        | {"steps": 200, "evaluations": 2}
    ),
    "256-layer CNN": _spec(
        _SMALL
        | {"image_size": 12, "train_size": 1000, "model": "deep_cnn", "depth": 256, "width": 16}
        | {"lr": [0.0001, 0.0003], "batch_size": 16, "steps": 120, "evaluations": 1}
    ),
    "Random features": _spec(
        _SMALL
        | {"image_size": 10, "model": "random_features", "bandwidth": 0.25, "loss": "squared", "lr": 20}
        | {"train_size": 100, "batch_size": 100, "width": [25, 50, 100, 200, 400], "steps": 4000},
        seeds=4,
    ),
    "A plugin's model": _spec(
        {
            "dataset": "digits",
            "model": "digit-net",
            "momentum": 0.9,
            "lr": [0.003, 0.01, 0.03],
            "batch_size": [8, 32],
            "steps": 6000,
        },
        seeds=4,
    ),
}
PLAIN_PATH = _spec(
    _SMALL | {"image_size": 14, "model": "row-lstm", "hidden": [16, 64], "lr": [0.03, 0.1], "steps": 1500}
)
VISION_TRANSFORMER = _spec(_CIFAR | {"model": "vit", "size": [32, 64], "lr": [0.0003, 0.001], "steps": 300})
WIDER_CNN = _spec(
    _CIFAR
    | {"model": "cnn5", "image_size": 16, "width": 24, "crop_padding": 2, "flip": True}
    | {"lr": [0.0003, 0.001], "batch_size": 64, "steps": 80}
)
# No change to the engine was chosen by looking at these.
UNTUNED = {
    "Four hidden layers, AdamW": _spec(
        {"image_size": 14, "center": True, "depth": 4, "width": [48, 192], "activation": "tanh"}
        | {"optimizer": "adamw", "weight_decay": [0.01, 0.3], "batch_size": 64, "steps": 1000}
    ),
    "A plugin's LeNet-5": _spec(_SMALL | {"model": "lenet5", "lr": [0.003, 0.01, 0.03], "steps": 500}),
    "24 layers of 96 units": _spec(
        {"model": "deep_mlp", "depth": 24, "width": 96, "momentum": 0.5, "lr": [0.001, 0.003, 0.01]}
        | {"batch_size": 50, "steps": 600}
    ),
}
WIDTH_BY_EPOCHS = _spec(
    {
        "image_size": 14,
        "center": True,
        "train_size": 1000,
        "label_noise": 0.2,
        "optimizer": "adam",
        "batch_size": 125,
    }
    | {"width": [4, 8, 16, 32, 64], "epochs": [50, 100, 200, 400], "evaluations": 3},
    seeds=3,
)
