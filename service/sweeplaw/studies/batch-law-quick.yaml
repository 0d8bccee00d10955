# `batch-law` in seconds. Its training sets lie below the bend.
name: batch-law-quick
parameters:
  dataset: mnist-5k
  image_size: 10
  center: true
  label_noise: 0.4
  width: 48
  train_size: [1200, 2000]
  lr: [0.1, 0.2, 0.4, 0.2]
  momentum: [0.9, 0.9, 0.9, 0.8]
  batch_size: [4, 8, 16, 32, 64, 128, 256]
  steps: {expr: "round(2000 * (1 - momentum) / lr)"}
  evaluations: 1
together: [[lr, momentum]]
exclude: ["batch_size * (1 - momentum) / lr > 100"]
seeds: 4
objective: val_error
