# Complexity measures of ever wider networks that all fit their data.
name: measures-by-width
parameters:
  dataset: mnist
  image_size: 14
  center: true
  momentum: 0.9
  lr: 0.1
  batch_size: 64
  evaluations: 2
  train_size: 10000
  epochs: 50
  width: [32, 64, 128, 256, 512, 1024, 2048]
seeds: 3
measures: [margin, l2, l1_inf, l1_path, l2_path, spectral, vc, sharpness, pac_bayes, hessian]
objective: val_error
