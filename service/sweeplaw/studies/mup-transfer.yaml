# The best learning rate in width, with and without μP. It needs multi30k in the data folder.
name: mup-transfer
parameters:
  dataset: multi30k
  vocabulary: 256
  context: 32
  model: decoder
  depth: 2
  heads: 2
  base_width: 16
  width: [16, 32, 64, 128]
  mup: [false, true]
  optimizer: adam
  lr: {min: 0.002, max: 0.128, points: 7, log: true}
  schedule: linear
  batch_size: 16
  steps: 300
  eval_size: 500
  evaluations: 1
seeds: 2
objective: val_loss
fit: {kind: optimum, parameter: lr, over: width}
