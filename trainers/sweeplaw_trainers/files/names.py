"""What a file's path indicates: a log, a checkpoint, or one version in a series."""

import re
from dataclasses import dataclass

_LOG = re.compile(r"(?i)\.(log|out|err|csv|tsv|jsonl|wandb|lock)$|tfevents|(^|/)wandb/|(^|[/_.-])logs?\.txt$")
_CHECKPOINT = re.compile(
    r"(?i)\.(pth?|safetensors|h5|keras|npz|pkl|pickle|msgpack|distcp)$|checkpoint|ckpt|model|optim|state|weight"
)
_VERSION_NUMBER = re.compile(r"(?i)((?:shard|rank|part)[_-]?\d+|\d+-of-\d+)|\d+")
_VERSIONED_DIRECTORY = re.compile(
    r"(?i)(^|/)([^/]*(checkpoint|ckpt|epoch|step|iter|snapshot)[^/]*\d[^/]*|\d+)(?=/|$)"
)


@dataclass(frozen=True)
class PathClassifier:
    """Classifies paths that are relative to a run directory."""

    working_directory: str = "."
    """Its name is ignored: `language_model/` holds more than checkpoints, and `step1_sft/` is no version."""

    def is_log_path(self, path: str) -> bool:
        return bool(_LOG.search(self._strip_prefix(path)))

    def is_checkpoint_path(self, path: str) -> bool:
        return bool(_CHECKPOINT.search(self._strip_prefix(path))) and not self.is_log_path(path)

    def get_version_root(self, path: str) -> str | None:
        """Return the prefix of `path` that names one version, such as `out/checkpoint-500`."""
        stripped = self._strip_prefix(path)
        match = _VERSIONED_DIRECTORY.search(stripped)
        return path.removesuffix(stripped[match.end() :]) if match else None

    def _strip_prefix(self, path: str) -> str:
        return path.removeprefix(f"{self.working_directory}/")


def get_series_name(path: str) -> str:
    """Return `path` with version numbers masked, so that `epoch_1.pt` and `epoch_2.pt` are equal.

    Shard numbers are kept, because shards are parts of one version.
    """
    return _VERSION_NUMBER.sub(lambda match: match[1] or "#", path)
