# The evidence at the scale of Smith and Le: 200 Gaussian inputs, and 800 whole images of two digits.
name: evidence-paper
parameters:
  dataset: [gaussian, two-digits]
  train_size: [200, 800]
  model: linear
  label_noise: [0, 1]
  weight_decay: {min: 0.00001, max: 10, points: 13, log: true}
  momentum: 0.9
  lr: 0.02
  batch_size: 200
  steps: 200000
  evaluations: 1
together: [[dataset, train_size]]
measures: [evidence]
objective: val_loss
fit: {kind: generalization}
