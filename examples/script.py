"""A plain PyTorch script, as it was before sweeplaw. docs/own-code.md turns it into `plugins/digits.py`."""

import torch
from sklearn.datasets import load_digits
from torch import nn

images, labels = load_digits(return_X_y=True)
inputs, targets = torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels)
net = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
optimizer = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)
for _ in range(1000):
    batch = torch.randint(1400, (16,))
    optimizer.zero_grad()
    nn.functional.cross_entropy(net(inputs[batch]), targets[batch]).backward()
    optimizer.step()
print("accuracy", (net(inputs[1400:]).argmax(1) == targets[1400:]).float().mean().item())
