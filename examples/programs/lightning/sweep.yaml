# The curves come from TensorBoard's event files, and Lightning's checkpoints come back.
name: lightning
command: python train.py {args}
parameters:
  lr: [0.001, 0.01, 0.1]
objective: val_loss
