# Seven optimisers, each with no regulariser, weight decay, dropout or sparsity, and with lr tuned.
name: optimizers-and-regularizers
parameters:
  dataset: mnist-5k
  image_size: 14
  center: true
  optimizer: [sgd, nesterov, adagrad, adadelta, rmsprop, adam, adamw]
  momentum: {value: 0.9, when: {optimizer: [sgd, nesterov]}}
  lr: {min: 0.0001, max: 10, points: 11, log: true}
  weight_decay: [0, 0.001, 0, 0]
  dropout: [0, 0, 0.3, 0]
  sparsity_weight: [0, 0, 0, 0.001]
  steps: 1000
  evaluations: 2
together: [[weight_decay, dropout, sparsity_weight]]
seeds: 3
objective: val_accuracy
fit: {kind: optimum, parameter: lr}
