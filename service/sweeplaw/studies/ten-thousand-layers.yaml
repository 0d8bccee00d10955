# A plain CNN of 10,000 layers takes its first steps, and its Jacobian neither vanishes nor explodes.
name: ten-thousand-layers
parameters:
  dataset: two-digits
  image_size: 12
  center: true
  train_size: 200
  model: deep_cnn
  width: 16
  depth: 10000
  bias_variance: 0.0000000001
  momentum: 0.9
  lr: 0.00001
  batch_size: 16
  steps: 40
  evaluations: 4
measures: [jacobian]
objective: train_loss
