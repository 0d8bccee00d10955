# The law of `optimal-batch`, from a search that spends its runs near the optima.
name: optimal-batch-search
parameters:
  dataset: mnist-5k
  image_size: 14
  train_size: 1000
  model: mlp
  width: 100
  optimizer: sgd
  momentum: 0.9
  lr: [0.025, 0.05, 0.1, 0.2]
  batch_size: {min: 2, max: 256, log: true}
  steps: {expr: "round(100 / lr)"}
seeds: 3
objective: {metric: val_accuracy, goal: max}
search: law
precision: 0.1
