# Initialisations at the scale of Xiao et al., for GPUs.
name: initializations-paper
parameters:
  dataset: mnist
  model: deep_cnn
  width: 128
  momentum: 0.95
  depth: 4000
  init: [delta_orthogonal, orthogonal_kernel, orthogonal, gaussian]
  lr: [0.00001, 0.00003, 0.0001, 0.0003]
  batch_size: 100
  steps: 10000
measures: [jacobian]
fit: {kind: optimum, parameter: lr}
