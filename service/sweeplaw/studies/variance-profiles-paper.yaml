# Variance profiles at the scale of Xiao et al., for GPUs.
name: variance-profiles-paper
parameters:
  dataset: cifar10
  center: true
  model: deep_cnn
  width: 128
  momentum: 0.95
  depth: [32, 128, 512]
  init: gaussian
  spread: [0, 0.1, 0.3, 0.6, 1]
  lr: 0.0003
  batch_size: 100
  steps: 20000
seeds: 3
