import pytest
import torch
from torch.nn import functional

from sweeplaw_trainers.engine import substitutes

LARGE = torch.randn(3, 70, 150, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("way", ["numpy", "onednn"])
@pytest.mark.parametrize(
    "compute",
    [
        lambda: functional.linear(LARGE, LARGE[0], LARGE[1, :, 0]),
        lambda: functional.linear(LARGE[0].T, LARGE[1].T),
        lambda: functional.linear(LARGE, LARGE[0, 0]),
        lambda: functional.linear(LARGE, weight=LARGE[0]),
        lambda: functional.linear(LARGE.double(), LARGE[0].double()),
        lambda: LARGE.mT @ LARGE[0],
        lambda: LARGE @ LARGE[0, 0],
        lambda: LARGE.round().mT.argmax(-1),
        lambda: LARGE.masked_fill(LARGE > 2, torch.nan).argmax(-1),
        lambda: torch.tanh(LARGE.permute(2, 0, 1)),
    ],
)
def test_a_substitute_gives_torchs_values_in_torchs_layout(compute, way, monkeypatch):
    monkeypatch.setattr(substitutes, "fastest", lambda _, kernels: way if way in kernels() else "numpy")
    expected = compute()
    for mode in (substitutes.for_evaluating(), substitutes.for_recording(stacked=True)):
        with torch.no_grad(), mode:
            actual = compute()
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4, check_stride=True)
