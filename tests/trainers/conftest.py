import pytest
import torch

from sweeplaw_trainers.contract.registry import model, registered
from sweeplaw_trainers.engine.progress import PackProgress


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def register_model():
    """Registers a function as the model `custom` for one test."""
    yield model("custom")
    registered().models.pop("custom", None)


@pytest.fixture
def fallbacks(monkeypatch):
    """A function that lists the reasons for which runs were kept from the fast path."""
    reasons, route = [], PackProgress.route

    def noting(ledger, routed):
        if "could not be" in routed.reason or (routed.path == "plain" and "been faster" not in routed.reason):
            reasons.append(routed.reason)
        route(ledger, routed)

    monkeypatch.setattr(PackProgress, "route", noting)
    return lambda: reasons


@pytest.fixture
def own_registry():
    yield
    for table in (registered().models, registered().datasets, registered().optimizers):
        table.pop("own", None)
