# A language model's loss in its size and its tokens. It needs multi30k in the data folder.
name: scaling
parameters:
  dataset: multi30k
  vocabulary: 256
  context: 32
  model: decoder
  depth: 2
  heads: 2
  width: [16, 24, 32, 48, 64]
  tokens: [50000, 100000, 200000, 400000, 800000]
  optimizer: adam
  lr: [0.002, 0.004, 0.008, 0.016, 0.032]
  schedule: wsd
  warmup_steps: 20
  clip_norm: 1
  batch_size: 16
  evaluations: 1
objective: val_loss
fit: {kind: scaling-law, compute: 6e12}
