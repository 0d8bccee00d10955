# Sample-wise double descent at the scale of Nakkiran et al., for GPUs.
name: descent-by-train-size-paper
parameters:
  dataset: cifar10
  center: true
  label_noise: 0.15
  crop_padding: 4
  flip: true
  batch_size: 128
  model: cnn5
  lr: 0.1
  schedule: inverse_sqrt
  decay_every: 512
  steps: 500000
  train_size: [5625, 11250, 22500, 45000]
  width: [1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64]
seeds: 5
objective: test_error
fit: {kind: double-descent, along: width}
