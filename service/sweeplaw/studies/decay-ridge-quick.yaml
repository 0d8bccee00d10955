# `decay-ridge` in seconds. It shows the best decay removing the peak along width, but no ridge.
name: decay-ridge-quick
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
  weight_decay: [0, 0.003, 0.01, 0.03]
  width: [6, 9, 20, 64]
  epochs: [10, 40, 150]
  evaluations: 1
seeds: 6
objective: test_error
fit: {kind: double-descent, along: weight_decay}
