import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeplaw_trainers.contract.redaction import Redactor
from sweeplaw_trainers.contract.runs import Point

TOKEN = "hf_QmFzZTY0IGlzIG5vdCBlbmNyeXB0aW9uIQ"


@given(st.integers(3, len(TOKEN) - 8), st.integers(8, len(TOKEN)))
def test_any_long_part_of_a_key_is_redacted(start, length):
    assert Redactor([TOKEN]).redact_text(f"key '{TOKEN[start : start + length]}...") == "key '<secret>..."


@pytest.mark.parametrize(
    ("secret", "text", "expected"),
    [
        (
            "1024",
            "loss=0.10245 lr=0.1024 size=1024.5 pin=1024",
            "loss=0.10245 lr=0.1024 size=1024.5 pin=<secret>",
        ),
        ("hunter2", "hunter2, hunter3", "<secret>, hunter3"),
        ("postgresql://me:hunter2@db/x", "postgresql:// needs hunter2", "postgresql:// needs <secret>"),
        ("a123456789b123456789c", "loss=0.123456789", "loss=0.123456789"),
    ],
)
def test_redaction_leaves_other_text_intact(secret, text, expected):
    assert Redactor([secret]).redact_text(text) == expected


def test_metric_names_are_redacted_except_those_in_the_spec():
    point = Point("run", 1, {f"{TOKEN}/size": 1, "val_loss": 2})
    redactor = Redactor([TOKEN, "loss"], public_names={"val_loss"})
    assert redactor.redact_event(point).metrics == {"<secret>/size": 1, "val_loss": 2}
