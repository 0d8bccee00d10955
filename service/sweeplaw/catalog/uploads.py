"""From an uploaded .tar.gz to a snapshot. Nothing is written to a disk on the way."""

import gzip
import io
import posixpath
import tarfile
import zlib
from pathlib import PurePosixPath

from pydantic import BaseModel, Field, ValidationError

from sweeplaw.catalog.snapshot import Snapshot, make_snapshot, plugin_modules
from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput, TooLarge
from sweeplaw_trainers.contract.files import MODULE_LIST, ORIGIN

_HEADER_BYTES = 3 * 1024 * limits.CODE_FILES
_LONGEST_NAME, _LONGEST_PATH = 255, 800


class _Origin(BaseModel, extra="forbid"):
    folder: str = Field(pattern=r"^/[^\x00]*$", max_length=4096)
    commit: str | None = Field(None, pattern="^[0-9a-f]{40,64}$")
    dirty: bool | None = Field(None, strict=True)


def read_upload(body: bytes) -> Snapshot:
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limits.CODE_BYTES + _HEADER_BYTES + 1)
        _check_size(len(unpacked) - _HEADER_BYTES, 0)
        with tarfile.open(fileobj=io.BytesIO(unpacked), mode="r:") as archive:
            files, executable = _read(archive)
    except (tarfile.TarError, OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise InvalidInput("code", f"it is not a whole .tar.gz file: {error}") from None
    for name in files:
        if clash := next(
            (
                each
                for each in map(str, PurePosixPath(name).parents)
                if each in (ORIGIN, MODULE_LIST) or each in files
            ),
            None,
        ):
            raise InvalidInput("code", f"{clash!r:.80} is both a file and a folder")
    try:
        if ORIGIN in files:
            _Origin.model_validate_json(files[ORIGIN])
    except ValidationError:
        raise InvalidInput("code", f"its {ORIGIN} is not as sweeplaw's client writes it") from None
    return make_snapshot(files, plugin_modules(files), executable)


def _read(archive: tarfile.TarFile) -> tuple[dict[str, bytes], set[str]]:
    """A link becomes a copy of the file that it leads to."""
    members: dict[str, tarfile.TarInfo] = {}
    for number, member in enumerate(archive):
        _check_size(0, max(len(members), number // 2))
        if not member.isdir():
            members[_checked(member.name)] = member
    files, executable, size = {}, set(), 0
    for name, member in members.items():
        if member.issym() or member.islnk():
            target = posixpath.join(posixpath.dirname(name) if member.issym() else "", member.linkname)
            member = members.get(posixpath.normpath(target), member)
        if not (member.isfile() and (file := archive.extractfile(member))):
            raise InvalidInput(
                "code", f"{name!r:.80} is neither a file nor a link to one in the archive; pack with `tar -h`"
            )
        _check_size(size := size + member.size, len(members))
        files[name] = file.read()
        if member.mode & 0o100:
            executable.add(name)
    return files, executable


def _checked(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise InvalidInput("code", f"{name!r:.80} lies outside the archive's folder")
    if (
        not name.isprintable()
        or len(name.encode()) > _LONGEST_PATH
        or max(len(part.encode()) for part in path.parts) > _LONGEST_NAME
    ):
        raise InvalidInput("code", f"the name {name!r:.80} is too long, or not printable")
    return str(path)


def _check_size(size: int, files: int) -> None:
    if size > limits.CODE_BYTES:
        raise TooLarge("unpacked code", limits.CODE_BYTES)
    if files > limits.CODE_FILES:
        raise InvalidInput("code", f"it may hold {limits.CODE_FILES:,} files; name data under `inputs`")
