# Gaussian kernels whose variance is spread ever more evenly over their taps.
name: variance-profiles
parameters:
  dataset: mnist
  image_size: 20
  center: true
  input_scale: 3
  model: deep_cnn
  width: 16
  momentum: 0.9
  depth: 16
  init: gaussian
  spread: [0, 0.1, 0.3, 0.6, 1]
  lr: [0.001, 0.004]
  warmup_steps: 50
  schedule: cosine
  batch_size: 32
  steps: 1500
  evaluations: 1
  eval_size: 2000
seeds: 3
