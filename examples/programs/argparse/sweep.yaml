# The best learning rate at each batch size, for a script that only prints.
name: argparse
command: python train.py {args}
parameters:
  lr: {min: 0.005, max: 0.16, points: 6, log: true}
  batch_size: [4, 16, 64]
  nesterov: true
objective: val_loss
fit: {kind: optimum, parameter: lr, over: batch_size}
keep: {runs: 3}
