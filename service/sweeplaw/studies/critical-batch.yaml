# The critical batch size: steps to 88% validation accuracy against the batch size, with the learning rate tuned.
name: critical-batch
parameters:
  dataset: mnist-5k
  image_size: 14
  width: 100
  momentum: 0.9
  lr: {min: 0.00625, max: 0.8, points: 8, log: true}
  batch_size: {min: 4, max: 1024, points: 9, log: true}
  steps: {expr: "round(150 + 8000 / batch_size)"}
  evaluations: 40
seeds: 3
objective: val_accuracy
fit: {kind: critical-batch-size, target: 0.88}
