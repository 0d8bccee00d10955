"""Keeping a program's whole log in the file store, and reading it back."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from sweeplaw_trainers.contract.files import CHUNK_BYTES, FileStore
from sweeplaw_trainers.contract.runs import Channel, LogChunk, Stream
from sweeplaw_trainers.files.transfer import compute_digest, make_chunk_key
from sweeplaw_trainers.logs.run_log import RunLog
from sweeplaw_trainers.logs.text import LineDecoder


@dataclass
class LogWriter:
    """Appends one attempt's log to files in `directory`, from which another thread uploads it."""

    run_id: str
    rank: int
    is_resumed: bool
    directory: Path
    key_prefix: str
    attempt_id: str = field(default_factory=lambda: secrets.token_hex(4))
    is_complete: bool = True
    """False once the node's disk or the file store has had no room for a part of the log."""
    _uploaded_sizes: dict[Stream, int] = field(default_factory=lambda: {"output": 0, "records": 0})

    def append(self, stream: Stream, text: str) -> None:
        try:
            with self._get_path(stream).open("ab") as file:
                file.write(text.encode(errors="replace"))
        except OSError:
            self.is_complete = False

    def upload(self, store: FileStore, channel: Channel) -> None:
        """Upload and report what is new. Raises OSError if `store` is unavailable."""
        for stream, offset in self._uploaded_sizes.items():
            if not self._get_path(stream).exists():
                continue
            with self._get_path(stream).open("rb") as file:
                file.seek(offset)
                while content := file.read(CHUNK_BYTES):
                    self._uploaded_sizes[stream] += self._upload_chunk(stream, content, store, channel)

    def _upload_chunk(self, stream: Stream, content: bytes, store: FileStore, channel: Channel) -> int:
        if len(content) > store.get_free_bytes():
            self.is_complete = False
        else:
            key = make_chunk_key(self.key_prefix, compute_digest(content))
            store.put(key, content)
            channel.emit(
                LogChunk(self.run_id, self.rank, self.attempt_id, self.is_resumed, stream, key, len(content))
            )
        return len(content)

    def _get_path(self, stream: Stream) -> Path:
        return self.directory / f"{stream}.log"


def select_continued_attempts(chunks: Sequence[LogChunk]) -> Sequence[LogChunk]:
    """Return the chunks from the last attempt that started anew. Those before it are not of the history."""
    starts = [chunk.attempt_id for chunk in chunks if not chunk.is_resumed]
    first_index = [chunk.attempt_id for chunk in chunks].index(starts[-1]) if starts else 0
    return chunks[first_index:]


def replay_log(chunks: Sequence[LogChunk], get_chunk: Callable[[str], bytes | None], log: RunLog) -> bool:
    """Add the attempts in `chunks` to `log`, and return whether they are a run's whole history."""
    is_whole = bool(chunks) and not chunks[0].is_resumed
    for _, attempt_chunks in groupby(chunks, lambda chunk: chunk.attempt_id):
        decoders: dict[Stream, LineDecoder] = {"output": LineDecoder(), "records": LineDecoder()}
        for chunk in attempt_chunks:
            content = get_chunk(chunk.key)
            is_whole &= content is not None
            log.add_text(chunk.stream, decoders[chunk.stream].decode(content or b""))
        log.add_text("output", decoders["output"].decode(b"", is_final=True))
        log.end_attempt()
    return is_whole
