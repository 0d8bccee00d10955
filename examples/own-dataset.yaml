name: own-dataset
parameters:
  dataset: waves
  noise: [0.1, 0.3]
  optimizer: [sgd, adam]
  momentum: {values: [0, 0.9], when: {optimizer: sgd}}
  lr: 0.01
  steps: 2000
objective: val_loss
