"""A tiny GPT-2 that learns to count, under Hugging Face's Trainer. It knows nothing of sweeplaw."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, HfArgumentParser, Trainer, TrainingArguments, set_seed


def sequences(count):
    tokens = (torch.randint(32, (count, 1)) + torch.randint(1, 4, (count, 1)) * torch.arange(16)) % 32
    return [{"input_ids": each, "labels": each} for each in tokens]


if __name__ == "__main__":
    [args] = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
    set_seed(args.seed)
    sizes = {"vocab_size": 32, "n_positions": 16, "n_embd": 32, "n_layer": 1, "n_head": 2}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    Trainer(model, args, train_dataset=sequences(512), eval_dataset=sequences(64)).train()
