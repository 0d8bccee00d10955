# Double descent over weight decay × epochs, and what the best weight decay does to the peak along width.
name: decay-ridge
parameters:
  dataset: mnist
  image_size: 14
  center: true
  input_scale: 3 # With smaller inputs, the strongest decay keeps some networks at chance.
  train_size: 4000
  label_noise: 0.2
  depth: 4
  optimizer: adam
  lr: 0.002
  batch_size: 64
  weight_decay: [0, 0.0005, 0.001, 0.002, 0.003, 0.004, 0.006, 0.008, 0.012]
  width: [6, 10, 14, 20, 32, 80]
  epochs: [8, 11, 16, 23, 32, 45, 64, 91, 128, 181, 256, 362]
  evaluations: 1
exclude: # The map needs every decay at the largest width only.
  - {width: [6, 10, 14, 20, 32], weight_decay: [0.0005, 0.001, 0.002, 0.003, 0.006]}
seeds: [12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23] # The pilots had the first twelve.
objective: test_error
fit: {kind: double-descent, along: weight_decay}
