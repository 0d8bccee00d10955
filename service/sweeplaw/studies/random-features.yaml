# Random Fourier features under squared loss: the peak where the features equal the examples.
name: random-features
parameters:
  dataset: mnist-5k
  image_size: 10
  center: true
  model: random_features
  bandwidth: 0.25
  loss: squared
  batch_size: {expr: train_size}
  lr: 20
  momentum: 0.99
  train_size: [50, 100, 200]
  width: [12, 25, 35, 50, 70, 100, 140, 200, 280, 400, 800]
  steps: 6000
  evaluations: 4
seeds: 4
objective: test_loss
fit: {kind: double-descent, along: width}
