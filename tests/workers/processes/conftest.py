import pytest

from sweeplaw_workers.processes.pool import ProcessPool
from tests.trainers.conftest import one_thread  # noqa: F401


@pytest.fixture(scope="session")
def training(tmp_path_factory):
    training = ProcessPool("cpu", tmp_path_factory.mktemp("node"))
    assert training.probe_device().problem is None
    return training
