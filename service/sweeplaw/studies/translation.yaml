# Double descent of a one-layer Transformer on 300 sentence pairs. It needs multi30k in the data folder.
name: translation
parameters:
  dataset: multi30k
  vocabulary: 500
  max_tokens: 16
  train_size: 300
  model: transformer
  depth: 1
  heads: 2
  d_model: [4, 8, 12, 16, 24, 32, 48, 64, 96]
  optimizer: adam
  lr: 0.003
  batch_size: 30
  steps: 2500
  evaluations: 5
seeds: 3
objective: test_loss
fit: {kind: double-descent, along: d_model}
