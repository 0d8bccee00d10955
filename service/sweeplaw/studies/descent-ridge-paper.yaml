# Width × epochs at the scale of Nakkiran et al., for GPUs.
name: descent-ridge-paper
parameters:
  dataset: cifar10
  center: true
  label_noise: 0.15
  crop_padding: 4
  flip: true
  batch_size: 128
  model: resnet18
  optimizer: adam
  lr: 0.0001
  width: [1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64]
  epochs: {min: 1, max: 4000, points: 20, log: true}
  evaluations: 1
seeds: 5
objective: test_error
fit: {kind: double-descent, along: width}
