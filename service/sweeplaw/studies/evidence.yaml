# The Bayesian evidence of logistic regression against its prior, on true and on random labels.
name: evidence
parameters:
  dataset: two-digits
  image_size: 14
  model: linear
  label_noise: [0, 1]
  weight_decay: {min: 0.00001, max: 10, points: 13, log: true}
  momentum: 0.9
  lr: 0.02
  batch_size: 200
  steps: 10000
  evaluations: 1
measures: [evidence]
objective: val_loss
fit: {kind: generalization}
