# The law of the best batch size at the scale of Smith and Le, for GPUs.
name: batch-law-paper
parameters:
  dataset: mnist
  width: 800
  train_size: [1000, 2500, 5000, 10000, 20000, 35000, 50000]
  lr: [0.1, 0.3, 1, 0.3, 0.3]
  momentum: [0.9, 0.9, 0.9, 0.8, 0.95]
  steps: {expr: "round(10000 / lr)"}
  batch_size: {min: 1, max: 4096, points: 19, log: true}
together: [[lr, momentum]]
seeds: 5
objective: val_accuracy
