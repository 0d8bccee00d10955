# The best batch size against the learning rate at the scale of Smith and Le, for GPUs.
name: optimal-batch-paper
parameters:
  dataset: mnist
  width: 800
  train_size: 1000
  momentum: 0.9
  lr: [0.01, 0.03, 0.1, 0.3, 1]
  steps: {expr: "round(10000 / lr)"}
  batch_size: {min: 1, max: 1000, points: 16, log: true}
seeds: 5
objective: val_accuracy
