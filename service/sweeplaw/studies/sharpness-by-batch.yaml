# Sharpness after small and large batches, with and without L2.
name: sharpness-by-batch
parameters:
  dataset: mnist-5k
  image_size: 14
  train_size: 1000
  momentum: 0.9
  lr: 0.1
  steps: 3000
  batch_size: [16, 64, 250, 1000]
  weight_decay: [0, 0.001]
  evaluations: 2
seeds: 4
measures: [sharpness, hessian, noise_scale, pac_bayes]
objective: val_error
