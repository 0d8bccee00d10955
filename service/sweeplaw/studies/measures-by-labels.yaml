# Complexity measures of networks that fit true labels, and of those that fit random ones.
name: measures-by-labels
parameters:
  dataset: mnist-5k
  image_size: 14
  center: true
  momentum: 0.9
  lr: 0.1
  batch_size: 64
  evaluations: 2
  width: 128
  steps: 6000
  label_noise: [0, 1]
  train_size: [125, 250, 500, 1000]
seeds: 3
measures: [margin, l2, l1_inf, l1_path, l2_path, spectral, vc, sharpness, pac_bayes, hessian]
objective: val_error
