# How deep a plain tanh network trains at each weight variance, beside mean-field theory.
name: trainability
parameters:
  dataset: mnist-5k
  image_size: 14
  center: true
  train_size: 1000
  model: deep_mlp
  width: 64
  init: orthogonal
  bias_variance: 0.00002
  weight_variance: [0.5, 0.7, 0.8, 0.9, critical, 1.5, 2, 3, 4]
  depth: [4, 8, 16, 32, 64, 128, 256]
  momentum: 0.9
  lr: [0.0001, 0.001, 0.01]
  steps: 400
  evaluations: 1
objective: train_accuracy
