# A sweep file as Weights & Biases takes it.
program: train.py
method: random
run_cap: 6
metric:
  name: val/loss
  goal: minimize
parameters:
  batch_size:
    distribution: q_log_uniform_values
    min: 8
    max: 128
    q: 8
  optimizer:
    parameters:
      lr:
        distribution: log_uniform_values
        min: 0.01
        max: 3
