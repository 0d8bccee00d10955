"""Text for a language model, as bytes or as subwords."""

import io
from collections.abc import Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sweeplaw_trainers.contract.data import PADDING, DatasetUnavailable, RawData
from sweeplaw_trainers.datasets import token_files

UNKNOWN, START, END = 1, 2, 3
BYTES = 256
_TOKENIZER_LINES = 400_000
_MOST_TOKENIZED_BYTES = 256 * 2**20


def read(
    path: Path,
    context: token_files.Context = 64,
    vocabulary: Annotated[
        int, Field(ge=64, le=100_000, description="Subwords to learn; 256 takes bytes")
    ] = BYTES,
) -> RawData:
    """Text for a language model."""
    if vocabulary == BYTES:
        return token_files.read(path, context)
    files = token_files.files_of(path)
    if sum(file.stat().st_size for file in files.values()) > _MOST_TOKENIZED_BYTES:
        raise DatasetUnavailable(
            "subwords are learnt for up to 256 MiB of text; take bytes, or give a file of tokens"
        )
    return from_lines({split: lines_of(file) for split, file in files.items()}, context, vocabulary)


def from_lines(lines: Mapping[str, Sequence[str]], context: int, vocabulary: int) -> RawData:
    if vocabulary == BYTES:
        tokens = {split: np.frombuffer("\n".join(own).encode(), np.uint8) for split, own in lines.items()}
        return token_files.windows(tokens, context, BYTES, may_be_lazy=False)
    train = lines["train"]
    model = tokenizer(train[:: -(-len(train) // _TOKENIZER_LINES)], vocabulary)
    tokens = {
        split: np.fromiter(
            (
                token
                for batch in batched(own, 10_000, strict=False)
                for line in model.encode(list(batch), add_eos=True)
                for token in line
            ),
            np.int32,
        )
        for split, own in lines.items()
    }
    return token_files.windows(tokens, context, model.vocab_size(), may_be_lazy=False)


def lines_of(file: Path) -> list[str]:
    try:
        # Only a line feed ends a line: corpora hold stray returns and other separators.
        return file.read_bytes().decode("utf-8-sig").rstrip().split("\n")
    except UnicodeDecodeError as error:
        raise DatasetUnavailable(f"{file.name} is not UTF-8 ({error})") from None


def tokenizer(lines: Sequence[str], vocabulary: int) -> Any:
    import sentencepiece

    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=vocabulary,
            hard_vocab_limit=False,
            pad_id=PADDING,
            unk_id=UNKNOWN,
            bos_id=START,
            eos_id=END,
            num_threads=1,
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        raise DatasetUnavailable(f"no tokenizer could be made; raise `vocabulary` ({error})") from None
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
