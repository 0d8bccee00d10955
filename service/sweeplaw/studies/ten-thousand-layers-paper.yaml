# A plain CNN of 10,000 layers at the scale of Xiao et al., for GPUs.
name: ten-thousand-layers-paper
parameters:
  dataset: mnist
  model: deep_cnn
  width: 128
  depth: 10000
  bias_variance: 0.000000000001
  momentum: 0.95
  lr: 0.00001
  batch_size: 16
  steps: 50000
measures: [jacobian]
