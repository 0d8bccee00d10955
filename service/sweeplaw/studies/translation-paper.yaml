# Transformers at the scale of Nakkiran et al., for GPUs. It needs iwslt14 in the data folder.
name: translation-paper
parameters:
  dataset: iwslt14
  vocabulary: 10000
  max_tokens: 64
  train_size: [4000, 18000]
  model: transformer
  d_model: {min: 8, max: 200, step: 8}
  optimizer: adam
  lr: 0.0005
  warmup_steps: 4000
  schedule: inverse_sqrt
  decay_every: 4000
  batch_size: 128
  steps: 80000
seeds: 1
objective: test_loss
fit: {kind: double-descent, along: d_model}
