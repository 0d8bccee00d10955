name: own-loop
trainer: least-squares
parameters:
  lr: {min: 1e-4, max: 1, log: true}
  batch_size: {min: 2, max: 256, log: true}
search: tpe
max_runs: 60
early_stopping: halving
