# One job on two nodes. torchrun finds its peers in its environment.
name: torchrun
command: torchrun train.py {args}
parameters:
  lr: 0.1
objective: loss
resources: {nodes: 2}
