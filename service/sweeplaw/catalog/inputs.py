"""The code and the data that one sweep trains with. What it has once taken, it keeps."""

import json
import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from functools import cached_property

from pydantic import BaseModel, Field

from sweeplaw.catalog import datafiles
from sweeplaw.catalog.probing import ProbeFailed, contents, probe
from sweeplaw.catalog.snapshot import NO_CODE, Snapshot, take_snapshot
from sweeplaw.catalog.storage import keep_dataset
from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.system.settings import Settings
from sweeplaw_trainers.catalog import Catalog, Entry, builtin_catalog
from sweeplaw_trainers.contract.data import DataInfo, DatasetUnavailable, DataShape
from sweeplaw_trainers.contract.parameters import ConfigError
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.datasets import declared_info, load_dataset

Tables = Mapping[str, Mapping[str, Entry]]
_measurable: set[object] = set()


class Pinned(BaseModel):
    """What is stored with a sweep."""

    snapshot: str | None = None
    commit: str | None = None
    dirty: bool | None = None
    entries: dict[str, dict[str, Entry]] = Field(default_factory=dict)
    """The components that it names and that are not built in."""
    data: dict[str, DataInfo] = Field(default_factory=dict)
    """By a dataset's name and arguments."""
    salt: str = Field(default_factory=lambda: secrets.token_hex(8))
    """Sets the runs that it does not share apart from equal ones."""
    environment_digest: str = ""
    """A keyed hash of its `env`, since the stored spec hides the secret values."""


class SweepInputs:
    def __init__(
        self,
        settings: Settings,
        pinned: Pinned | None = None,
        stored: Callable[[str], Snapshot] | None = None,
        *,
        sampling: bool = False,
    ) -> None:
        """With `sampling`, a user's Dataset is described from a few of its examples, and is not kept."""
        self._sampling = sampling
        self._settings = settings
        self.pinned = pinned or Pinned()
        self._stored = stored
        self.catalog = _with(builtin_catalog(), self.pinned.entries)

    @cached_property
    def snapshot(self) -> Snapshot:
        pinned = self.pinned.snapshot
        return self._stored(pinned) if pinned and self._stored else take_snapshot(self._settings)

    def code_mentions(self, text: bytes) -> bool:
        return any(
            text in content for name, content in self.snapshot.files() if not name.endswith((".md", ".txt"))
        )

    def list_code_paths(self) -> list[str]:
        return self.snapshot.list_paths()

    def read_code_file(self, path: str) -> bytes:
        return self.snapshot.read_file(path)

    def everything(self) -> Catalog:
        """All that could be named. Plugins come before files of the same name."""
        found = contents(self.snapshot)
        files = _with(builtin_catalog(), {"datasets": datafiles.entries(self._settings.data)})
        return _with(files, found.tables).model_copy(update={"problems": found.problems})

    def cover(self, choices: Mapping[str, Iterable[str]]) -> None:
        """Take in the components that these values name. A sweep of built-in ones runs no user's code."""
        missing = [
            (kind, name) for kind in choices for name in choices[kind] if name not in self.catalog.table(kind)
        ]
        if not missing:
            return
        everything = self.everything()
        for kind, name in missing:
            entry = self.pinned.entries.setdefault(f"{kind}s", {})[str(name)] = everything.entry(kind, name)
            if entry.origin == "plugin":
                self.pinned.snapshot = self.snapshot.id
        self.catalog = _with(builtin_catalog(), self.pinned.entries)

    def describe(self, name: str, arguments: Config) -> DataInfo:
        if declared := declared_info(name):
            return declared(self._settings.data)
        if (key := json.dumps([name, arguments], sort_keys=True)) not in self.pinned.data:
            if len(self.pinned.data) >= limits.DATASETS_PER_SWEEP:
                raise ConfigError(
                    "dataset", f"a sweep may make {limits.DATASETS_PER_SWEEP} variants of its datasets"
                )
            try:
                self.pinned.data[key] = self._prepare(name, arguments)
            except (DatasetUnavailable, ProbeFailed, InvalidInput) as error:
                raise ConfigError("dataset", f"{name} cannot be used: {error}") from None
        return self.pinned.data[key]

    def check_structure(self, config: Config, shape: DataShape) -> None:
        """Each kind of architecture is built once, in a child process."""
        entry = self.catalog.models[config["model"]]
        # Sizes seldom change a model's structure, except that of having no hidden layer.
        kinds = [each if isinstance(each, str) else bool(each) for each in map(config.get, entry.parameters)]
        snapshot = self.snapshot if entry.module else NO_CODE
        if (key := (snapshot.id, config["model"], config["measures"], shape, *kinds)) not in _measurable:
            job = {
                "modules": [entry.module] if entry.module else [],
                "config": dict(config),
                "shape": asdict(shape),
            }
            try:
                probe(snapshot, limits.PLUGIN_IMPORT_SECONDS, kind="measures", **job)
            except ProbeFailed as error:
                raise ConfigError("measures", str(error)) from None
            _measurable.add(key)

    def _prepare(self, name: str, arguments: Config) -> DataInfo:
        entry, home, folder = self.catalog.datasets[name], self._settings.home, self._settings.data
        if entry.origin == "file":
            return datafiles.prepare(home, folder, name, arguments)
        if entry.origin == "built-in":
            return keep_dataset(home, load_dataset(name, folder, arguments))
        job = {
            "modules": [entry.module],
            "name": name,
            "arguments": dict(arguments),
            "folder": folder,
            "home": home,
            "sampling": self._sampling,
        }
        return DataInfo(**probe(self.snapshot, limits.PLUGIN_DATASET_SECONDS, kind="dataset", **job))


def _with(catalog: Catalog, tables: Tables) -> Catalog:
    built_in = builtin_catalog()
    return catalog.model_copy(
        update={
            kind: getattr(catalog, kind) | table | getattr(built_in, kind) for kind, table in tables.items()
        }
    )
