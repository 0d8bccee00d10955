"""Reading what a program logs to files, as they grow, as the records of `logs/records.py`."""

import json
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from sweeplaw_trainers.logs.vocabulary import SPLITS

_HEADER = struct.Struct("<QI")
_FOOTER_SIZE = 4
_SCALAR_FORMATS = {1: "<f", 2: "<d"}
"""By TensorFlow's number for a type."""


class JsonLinesReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0

    def read_new_lines(self) -> str:
        if not self._path.exists():
            return ""
        with self._path.open("rb") as file:
            file.seek(self._offset)
            content = file.read()
        content = content[: content.rfind(b"\n") + 1]
        self._offset += len(content)
        return content.decode(errors="replace")


class TensorBoardReader:
    def __init__(self, directory: Path, restored_paths: Iterable[str]) -> None:
        """What the `restored_paths` in `directory` already hold is not this attempt's."""
        self._directory = directory
        self._offsets = {
            path: (directory / path).stat().st_size for path in self._select_files(restored_paths)
        }

    def read_new_lines(self, paths: Iterable[str]) -> str:
        """Return a line of JSON for each new event with scalars in `paths`."""
        records = []
        for path in self._select_files(paths):
            with suppress(OSError):
                for event in self._read_events(path):
                    records += _convert_event(event, PurePosixPath(path).parent)
        return "".join(json.dumps(record) + "\n" for record in records)

    def _select_files(self, paths: Iterable[str]) -> list[str]:
        files = ((path, self._directory / path) for path in paths if "tfevents" in path)
        return sorted(path for path, file in files if file.is_file() and not file.is_symlink())

    def _read_events(self, path: str) -> Iterator[bytes]:
        size = (self._directory / path).stat().st_size
        with (self._directory / path).open("rb") as file:
            file.seek(self._offsets.get(path, 0))
            while len(header := file.read(_HEADER.size)) == _HEADER.size:
                length = _HEADER.unpack(header)[0] + _FOOTER_SIZE
                if file.tell() + length > size:
                    return
                event = file.read(length)[:-_FOOTER_SIZE]
                self._offsets[path] = file.tell()
                yield event


def _convert_event(content: bytes, directory: PurePosixPath) -> list[dict[str, Any]]:
    from google.protobuf.message import DecodeError
    from tensorboardX.proto.event_pb2 import Event

    try:
        event = Event.FromString(content)
    except DecodeError:
        return []
    scalars = {_get_name(directory.name, value.tag): _get_scalar(value) for value in event.summary.value}
    scalars = {name: scalar for name, scalar in scalars.items() if scalar is not None}
    metadata = {"_step": max(event.step, 0), "_time": event.wall_time, "_directory": str(directory)}
    return [scalars | metadata] if scalars else []


def _get_name(directory_name: str, tag: str) -> str:
    """Keras gives each split a directory, and `add_scalars` each of its lines, all under one tag."""
    if directory_name.startswith(f"{tag.replace('/', '_')}_"):
        return directory_name
    return f"{directory_name}/{tag}" if directory_name.lower() in SPLITS else tag


def _get_scalar(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor = value.tensor
    if tensor.tensor_shape.dim or tensor.dtype not in _SCALAR_FORMATS:
        return None
    numbers = [*tensor.float_val, *tensor.double_val]
    return float(
        numbers[0] if numbers else struct.unpack(_SCALAR_FORMATS[tensor.dtype], tensor.tensor_content)[0]
    )
