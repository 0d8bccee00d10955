"""Uploading the weights that a built-in run keeps."""

from collections.abc import Callable

from sweeplaw_trainers.contract.files import CHUNK_BYTES, FileStore
from sweeplaw_trainers.contract.runs import Files, StoredFile, Weights
from sweeplaw_trainers.files.transfer import compute_digest, make_chunk_key, retry_while_unavailable


def upload_weights(
    weights: Weights, store: FileStore, key_prefix: str, should_retry: Callable[[], bool]
) -> Files:
    """Raises Stopped if the store is unavailable and `should_retry` returns False."""

    def upload_chunk(offset: int) -> str:
        content = weights.content[offset : offset + CHUNK_BYTES]
        key = make_chunk_key(key_prefix, compute_digest(content))
        retry_while_unavailable(lambda: store.put(key, content), should_retry)
        return key

    size = len(weights.content)
    keys = [upload_chunk(offset) for offset in range(0, size, CHUNK_BYTES)]
    return Files(weights.run_id, 0, {"weights.pt": StoredFile(size, keys)}, weights.score)
