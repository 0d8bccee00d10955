# Complexity measures on true and on random labels at the scale of Neyshabur et al., for GPUs.
name: measures-by-labels-paper
parameters:
  dataset: cifar10
  center: true
  model: cnn5
  momentum: 0.9
  lr: 0.01
  batch_size: 64
  epochs: 300
  label_noise: [0, 1]
  train_size: [10000, 20000, 30000, 45000]
seeds: 3
measures: [margin, l2, l1_inf, l1_path, l2_path, spectral, vc, sharpness, pac_bayes, hessian]
objective: val_error
