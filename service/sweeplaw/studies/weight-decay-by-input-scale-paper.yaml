# The best weight decay against the inputs' scale, on all of MNIST, for GPUs.
name: weight-decay-by-input-scale-paper
parameters:
  dataset: mnist
  center: true
  model: linear
  input_scale: [0.25, 0.5, 1, 2, 4]
  weight_decay: {min: 0.000001, max: 1, points: 16, log: true}
  momentum: 0.9
  lr: {expr: "0.05 / input_scale ** 2"}
  batch_size: 100
  steps: 100000
seeds: 3
objective: val_loss
fit: {kind: optimum, parameter: weight_decay}
