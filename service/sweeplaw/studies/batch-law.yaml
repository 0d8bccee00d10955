# The best batch size as one law in the learning rate, the training-set size and the momentum.
name: batch-law
parameters:
  dataset: mnist
  image_size: 10
  center: true
  label_noise: 0.4
  depth: 3
  width: 64
  train_size: [1500, 3000, 6000, 12000, 24000, 48000]
  lr: [0.05, 0.1, 0.2, 0.1, 0.1]
  momentum: [0.9, 0.9, 0.9, 0.8, 0.95]
  batch_size: [6, 8, 11, 16, 23, 32, 45, 64, 91, 128, 181, 256, 362, 512, 724]
  steps: {expr: "round(6000 * (1 - momentum) / lr)"}
  evaluations: 1
together: [[lr, momentum]]
exclude: # Each slice keeps five to seven batch sizes, about where pilots found its optimum.
  - batch_size * (1 - momentum) / lr < max(train_size, 11000) / 1100
  - batch_size * (1 - momentum) / lr > max(train_size, 6000) / 125
seeds: 10
objective: val_error
fit: {kind: optimal-batch-size, predict: "lr:0.03,train_size:36000,momentum:0.9"}
