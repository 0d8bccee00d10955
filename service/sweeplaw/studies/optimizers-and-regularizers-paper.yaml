# Optimisers and regularisers with lr tuned, on all of MNIST, for GPUs.
name: optimizers-and-regularizers-paper
parameters:
  dataset: mnist
  width: 800
  center: true
  optimizer: [sgd, nesterov, adagrad, adadelta, rmsprop, adam, adamw]
  momentum: {value: 0.9, when: {optimizer: [sgd, nesterov]}}
  lr: {min: 0.0001, max: 10, points: 11, log: true}
  weight_decay: [0, 0.001, 0, 0]
  dropout: [0, 0, 0.3, 0]
  sparsity_weight: [0, 0, 0, 0.001]
  batch_size: 128
  epochs: 50
together: [[weight_decay, dropout, sparsity_weight]]
seeds: 3
objective: val_accuracy
fit: {kind: optimum, parameter: lr}
