# Weight decay × epochs at the scale of Nakkiran et al., for GPUs.
name: decay-ridge-paper
parameters:
  dataset: cifar10
  center: true
  label_noise: 0.15
  crop_padding: 4
  flip: true
  batch_size: 128
  model: resnet18
  lr: 0.1
  schedule: inverse_sqrt
  decay_every: 512
  weight_decay: [0, 0.00001, 0.00005, 0.0002, 0.001, 0.005, 0.02]
  epochs: [1, 4, 16, 64, 250, 1000]
seeds: 1
objective: test_error
fit: {kind: double-descent, along: weight_decay}
