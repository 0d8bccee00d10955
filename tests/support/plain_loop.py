"""The rival's training loop: one run in plain PyTorch, tuned as far as eager float32 goes.

It has resident tensors, the fused optimiser, shuffles made many epochs at a time and no denormals. It
starts from the same weights, meets the same batches and makes the same evaluations as sweeplaw's engine.
"""

from collections.abc import Iterator

import torch
from torch.nn import functional

from sweeplaw_trainers.contract.data import PADDING, RawData
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.contract.timeline import evaluation_steps
from sweeplaw_trainers.engine.batches import resident_splits
from sweeplaw_trainers.engine.evaluation import evaluate
from sweeplaw_trainers.engine.forward import set_gpu_precision
from sweeplaw_trainers.engine.member import build_model
from sweeplaw_trainers.engine.order import batch_indices
from sweeplaw_trainers.tasks import task_of


def _optimizer(model: torch.nn.Module, config: Config) -> torch.optim.Optimizer:
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[config["optimizer"]]
    options = {name: config[name] for name in ("lr", "momentum", "weight_decay") if name in config}
    return kind(model.parameters(), **options, fused=True)


def _loss(outputs: torch.Tensor, targets: torch.Tensor, config: Config) -> torch.Tensor:
    if config.get("loss") == "squared":
        return functional.mse_loss(outputs, functional.one_hot(targets, outputs.shape[-1]).float())
    if outputs.dim() == 3:
        return functional.cross_entropy(outputs.flatten(0, 1), targets.flatten(), ignore_index=PADDING)
    return functional.cross_entropy(outputs, targets)


def plain_loop(
    config: Config, seed: int, data: RawData, device: str = "cpu", seeding: bool = False
) -> Iterator[tuple[int, dict[str, float]]]:
    """Train a canonical config at a constant lr, yielding each evaluation. A non-finite loss ends the run.

    With `seeding` it draws the engine's random numbers too, at a cost that a rival need not bear.
    """
    if device == "cuda":
        set_gpu_precision(config)
    splits = resident_splits(data, config, device)
    inputs, targets = splits["train"]
    shape, size = data.shape.resized(config.get("image_size")), int(config["batch_size"])
    model = build_model(config, seed, shape).to(device)
    optimizer, done = _optimizer(model, config), 0
    for step in evaluation_steps(config):
        batches = batch_indices(seed, len(targets), size, done * size, step - done)
        torch.set_flush_denormal(True)
        for number, batch in enumerate(torch.from_numpy(batches).to(device), done):
            if seeding:
                torch.manual_seed(hash((seed, number)) % 2**32)
            optimizer.zero_grad()
            _loss(model(inputs.index_select(0, batch)), targets.index_select(0, batch), config).backward()
            optimizer.step()
        metrics = evaluate(model, task_of(config, shape), splits).metrics
        torch.set_flush_denormal(False)
        done = step
        yield step, metrics
        if not torch.tensor(list(metrics.values())).isfinite().all():
            return
