# Double descent in test error over width × epochs, with 20% wrong labels. Each width and seed is one training.
name: descent-ridge
parameters:
  dataset: mnist
  image_size: 14
  center: true
  train_size: 4000
  label_noise: 0.2
  depth: 5
  optimizer: adam
  lr: 0.002
  batch_size: 64
  width: [6, 8, 12, 16, 20, 28, 40, 56, 80, 128]
  epochs: [4, 6, 8, 11, 16, 23, 32, 45, 64, 91, 128, 181, 256, 362, 512]
  evaluations: 1
seeds: 12
objective: test_error
fit: {kind: double-descent, along: width}
