"""A Lightning module that logs to TensorBoard. It knows nothing of sweeplaw."""

import argparse

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset


class Regressor(lightning.LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.lr = lr
        self.net = torch.nn.Sequential(torch.nn.Linear(2, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))

    def training_step(self, batch, _):
        return torch.nn.functional.mse_loss(self.net(batch[0]), batch[1])

    def validation_step(self, batch, number):
        self.log("val_loss", self.training_step(batch, number))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.lr)


def loader(size):
    inputs = torch.rand(size, 2) * 4 - 2
    return DataLoader(TensorDataset(inputs, inputs.prod(1, keepdim=True).sin()), batch_size=32)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--epochs", type=int, default=4)
    args = parser.parse_args()
    lightning.seed_everything(0)
    lightning.Trainer(max_epochs=args.epochs).fit(Regressor(args.lr), loader(1024), loader(256))
