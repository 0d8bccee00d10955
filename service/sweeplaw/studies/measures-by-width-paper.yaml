# Complexity measures along width at the scale of Neyshabur et al., for GPUs.
name: measures-by-width-paper
parameters:
  dataset: mnist
  momentum: 0.9
  lr: 0.01
  batch_size: 64
  epochs: 200
  width: {min: 32, max: 8192, points: 9, log: true}
seeds: 3
measures: [margin, l2, l1_inf, l1_path, l2_path, spectral, vc, sharpness, pac_bayes, hessian]
objective: val_error
