# Any of the Trainer's own options can be swept.
name: transformers
command: python train.py --output_dir=out --eval_strategy=steps --eval_steps=20 --report_to=tensorboard {args}
parameters:
  learning_rate: [0.001, 0.01, 0.1]
  max_steps: 80
objective: eval/loss
