# The best weight decay against the inputs' scale. For a linear model it goes with the square.
name: weight-decay-by-input-scale
parameters:
  dataset: mnist-5k
  image_size: 14
  train_size: 500
  center: true
  model: linear
  input_scale: [0.25, 0.5, 1, 2, 4]
  weight_decay: {min: 0.00001, max: 1, points: 16, log: true}
  momentum: 0.9
  lr: {expr: "0.05 / input_scale ** 2"}
  batch_size: 100
  steps: 6000
  evaluations: 2
seeds: 3
objective: val_loss
fit: {kind: optimum, parameter: weight_decay}
