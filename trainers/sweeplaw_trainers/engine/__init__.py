"""The one training engine, for any `nn.Module`. docs/trainers.md describes its strategies."""

from sweeplaw_trainers.engine.pack import DeviceLost, device_answers, train_pack, warm_up

__all__ = ["DeviceLost", "device_answers", "train_pack", "warm_up"]
