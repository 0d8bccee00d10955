# Sample-wise double descent: whether more data hurts near the interpolation threshold of `descent-ridge`'s network.
name: descent-by-train-size
parameters:
  dataset: mnist
  image_size: 14
  center: true
  label_noise: 0.2
  depth: 5
  width: 24
  optimizer: adam
  lr: 0.002
  batch_size: 64
  steps: 30000
  train_size: [250, 500, 1000, 2000, 3000, 4500, 7000, 10000, 20000]
  evaluations: 1
seeds: 8
objective: test_error
fit: {kind: double-descent, along: train_size}
