# Sharpness after small and large batches at the scale of Smith and Le, for GPUs.
name: sharpness-by-batch-paper
parameters:
  dataset: mnist
  width: 800
  train_size: 1000
  momentum: 0.9
  lr: 0.1
  steps: 10000
  batch_size: [10, 30, 100, 300, 1000]
  weight_decay: [0, 0.001]
seeds: 4
measures: [sharpness, hessian, noise_scale, pac_bayes]
objective: val_error
