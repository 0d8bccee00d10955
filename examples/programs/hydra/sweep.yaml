# Dotted names reach Hydra as overrides.
name: hydra
command: python train.py {args:hydra}
parameters:
  optimizer.weight_decay: [0.01, 0.03, 0.1, 0.3, 1]
  optimizer.lr: 0.2
seeds: 2
objective: val_loss
