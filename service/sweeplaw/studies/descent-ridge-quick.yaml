# `descent-ridge` in seconds.
name: descent-ridge-quick
parameters:
  dataset: mnist-5k
  image_size: 10
  center: true
  train_size: 1000
  input_scale: 3
  label_noise: 0.3
  depth: 2
  optimizer: adam
  lr: 0.005
  batch_size: 50
  width: [6, 9, 14, 24, 64]
  epochs: [10, 25, 60, 150]
  evaluations: 1
seeds: 8
objective: test_error
fit: {kind: double-descent, along: width}
