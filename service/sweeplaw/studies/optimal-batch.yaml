# The best batch size against the learning rate, with lr × steps held equal.
name: optimal-batch
parameters:
  dataset: mnist-5k
  image_size: 14
  train_size: 1000
  model: mlp
  width: 100
  optimizer: sgd
  momentum: 0.9
  lr: [0.025, 0.05, 0.1, 0.2]
  batch_size: {min: 2, max: 256, points: 8, log: true}
  steps: {expr: "round(100 / lr)"}
seeds: 3
objective: {metric: val_accuracy, goal: max}
search: grid
