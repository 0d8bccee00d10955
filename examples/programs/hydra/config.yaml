seed: 0
epochs: 100
optimizer:
  lr: 0.1
  weight_decay: 0.0
