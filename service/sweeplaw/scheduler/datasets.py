"""Loads datasets in the background, so that a download holds up only the sweeps that need it."""

from concurrent.futures import Future, ThreadPoolExecutor

from sweeplaw.catalog.storage import dataset_path
from sweeplaw.system.settings import Settings
from sweeplaw_trainers.contract.data import DatasetUnavailable, RawData
from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.datasets import load_dataset

_KEPT_UNUSED = 4


class DatasetLoader:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._threads = ThreadPoolExecutor(thread_name_prefix="dataset")
        self._loads: dict[str, Future[RawData | None]] = {}

    def load(self, key: str) -> Future[RawData | None]:
        self._loads[key] = (
            self._loads.pop(key) if key in self._loads else self._threads.submit(self._read, key)
        )
        return self._loads[key]

    def _read(self, key: str) -> RawData | None:
        if not key:
            return None
        if key in registered().datasets:
            return load_dataset(key, self._settings.data)
        if not (path := dataset_path(self._settings.home, key)).exists():
            raise DatasetUnavailable(f"the sweep's copy of its data, {path}, is gone; submit the sweep again")
        return RawData.load(path)

    def forget(self, wanted: int) -> None:
        """All but the most recently used, and failures, since the files may have been put in place since."""
        recent = list(self._loads.items())[-wanted - _KEPT_UNUSED :]
        self._loads = {key: load for key, load in recent if not (load.done() and load.exception())}
