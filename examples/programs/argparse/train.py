"""A small network on noisy waves. It knows nothing of sweeplaw."""

import argparse
from pathlib import Path

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--steps", type=int, default=300)
parser.add_argument("--nesterov", action="store_true")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

torch.manual_seed(args.seed)
inputs = torch.rand(2500, 2) * 4 - 2
targets = inputs.prod(1, keepdim=True).sin() + 0.1 * torch.randn(2500, 1)
model = torch.nn.Sequential(torch.nn.Linear(2, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))
optimizer = torch.optim.SGD(model.parameters(), args.lr, momentum=0.9, nesterov=args.nesterov)

for step in range(1, args.steps + 1):
    batch = torch.randint(2000, (args.batch_size,))
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(inputs[batch]), targets[batch]).backward()
    optimizer.step()
    if step % 50 == 0:
        print(
            f"step {step}: val_loss={torch.nn.functional.mse_loss(model(inputs[2000:]), targets[2000:]):.5f}"
        )

Path("out").mkdir(exist_ok=True)
torch.save(model.state_dict(), "out/model.pt")
