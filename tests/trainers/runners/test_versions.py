import json

import pytest

from sweeplaw_trainers.catalog import builtin_catalog
from sweeplaw_trainers.runners import versions
from tests.support import reference_results

STORED = json.loads(versions.REFERENCE_RESULTS.read_bytes())


@pytest.mark.parametrize("part", reference_results.parts())
def test_results_have_not_changed_under_the_same_identity(part, request):
    folder = request.getfixturevalue("real_data") if part.startswith("dataset") else None
    assert reference_results.are_alike(part, STORED.get(part), reference_results.results_of(part, folder)), (
        "If that is meant, run `python -m tests.support.reference_results`, which changes runs' identities."
    )


@pytest.mark.parametrize(
    ("part", "is_used"),
    [("training", True), ("model mlp", True), ("optimizer sgd", True), ("model cnn5", False)],
)
def test_a_runs_version_follows_the_results_of_its_own_parts(part, is_used, tmp_path, monkeypatch):
    config = builtin_catalog().resolve({"steps": 1})
    before = versions.results_version(config, "classification")
    (changed := tmp_path / "changed.json").write_text(json.dumps(STORED | {part: {"usual": 0.5}}))
    monkeypatch.setattr(versions, "REFERENCE_RESULTS", changed)
    monkeypatch.setattr(versions, "_digests", versions._digests.__wrapped__)
    assert (versions.results_version(config, "classification") != before) == is_used
