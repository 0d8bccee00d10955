# The trainability map at the scale of Xiao et al., for GPUs.
name: trainability-paper
parameters:
  dataset: mnist
  model: deep_cnn
  width: 128
  init: gaussian
  bias_variance: 0.00002
  weight_variance: {min: 0.5, max: 4, step: 0.25}
  depth: [10, 20, 40, 80, 160, 320, 600]
  momentum: 0.9
  lr: [0.0001, 0.001]
  batch_size: 100
  steps: 2500
  evaluations: 2
objective: train_accuracy
