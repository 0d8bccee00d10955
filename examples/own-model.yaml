name: own-model
parameters:
  dataset: digits
  model: digit-net
  hidden: 64
  momentum: 0.9
  batch_size: [2, 4, 8, 16]
  lr: {min: 0.001, max: 0.512, points: 10, log: true}
  steps: 500
seeds: 4
objective: val_accuracy
fit: {kind: optimum, parameter: lr}
