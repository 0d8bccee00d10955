"""Data-parallel least squares on gloo. It knows nothing of sweeplaw."""

import argparse

import torch
import torch.distributed as distributed

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
args = parser.parse_args()

distributed.init_process_group("gloo")
rank = distributed.get_rank()
torch.manual_seed(rank)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
optimizer = torch.optim.SGD(model.parameters(), args.lr)
# Each rank's data has another slope, so the weight ends at their mean.
inputs = torch.linspace(-2, 2, 32)[:, None]
for step in range(1, 101):
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(inputs), (1 + 2 * rank) * inputs)
    loss.backward()
    optimizer.step()
    if rank == 0 and step % 20 == 0:
        print(f"step={step} loss={loss:.5f} processes={distributed.get_world_size()}")
if rank == 0:
    torch.save(model.module.state_dict(), "weights.pt")
distributed.destroy_process_group()
