# A plain CNN of 128 layers under four initialisations, each with its own tuned lr.
name: initializations
parameters:
  dataset: mnist-5k
  image_size: 12
  center: true
  model: deep_cnn
  width: 16
  momentum: 0.9
  depth: 128
  init: [delta_orthogonal, orthogonal_kernel, orthogonal, gaussian]
  lr: [0.0001, 0.0003, 0.001, 0.003]
  warmup_steps: 50
  input_scale: 3
  schedule: cosine
  batch_size: 32
  steps: 1500
  evaluations: 1
seeds: 3
measures: [jacobian]
fit: {kind: optimum, parameter: lr}
