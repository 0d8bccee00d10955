# Random Fourier features at the scale of Nakkiran et al., for GPUs.
name: random-features-paper
parameters:
  dataset: fashion-mnist
  center: true
  model: random_features
  bandwidth: 0.25
  loss: squared
  batch_size: {expr: train_size}
  lr: 20
  momentum: 0.99
  train_size: [250, 500, 1000, 2000]
  width: [62, 125, 250, 350, 500, 700, 1000, 1400, 2000, 4000]
  steps: 100000
seeds: 5
objective: test_error
fit: {kind: double-descent, along: width}
