"""What can be measured of a trained model. This table needs no torch; the functions that it names do."""

from typing import NamedTuple

from sweeplaw_trainers.contract.runs import Config


class Undefined(Exception):
    """A measure means nothing for this model or data. The message says why."""


class Measure(NamedTuple):
    module: str
    metrics: tuple[str, ...]
    description: str
    classifies: bool = True
    structural: bool = False
    """Whether it is defined for only some architectures."""


def _norm(name: str, description: str) -> Measure:
    return Measure(
        "capacity", (f"log_{name}",), f"The log of {description}, over the squared margin", structural=True
    )


MEASURES = {
    "margin": Measure(
        "capacity", ("margin",), "The 5th percentile of the true logit's lead, on training data"
    ),
    "l2": _norm("l2", "∏ 4‖W‖²_F"),
    "l1_inf": _norm("l1_inf", "∏ ‖W‖²_{1,∞}"),
    "l1_path": _norm("l1_path", "(Σ_paths ∏ 2|w|)²"),
    "l2_path": _norm("l2_path", "Σ_paths ∏ 4hw²"),
    "spectral": _norm("spectral", "∏ h‖W‖²₂"),
    "vc": Measure("capacity", ("log_vc",), "The log of depth × parameters", classifies=False),
    "rademacher": Measure("capacity", ("rademacher",), "The fit to random labels, from 0 at chance to 1"),
    "sharpness": Measure("flatness", ("sharpness",), "The largest rise of the loss nearby", classifies=False),
    "pac_bayes": Measure(
        "flatness",
        ("expected_sharpness", "pac_bayes_sigma", "pac_bayes_kl", "pac_bayes_bound"),
        "The rise of the error under Gaussian noise, against the KL from the initial weights",
    ),
    "hessian": Measure("flatness", ("hessian_top",), "The Hessian's largest eigenvalue", classifies=False),
    "noise_scale": Measure("flatness", ("gradient_noise_scale",), "tr(Σ) / ‖G‖²", classifies=False),
    "jacobian": Measure(
        "flatness",
        ("log_jacobian_min", "log_jacobian_rms", "log_jacobian_max"),
        "The input-output Jacobian's singular values",
        classifies=False,
    ),
    "evidence": Measure(
        "evidence",
        ("evidence", "log_occam_factor"),
        "Below 0 where the model beats guessing",
        structural=True,
    ),
}


def measures_of(config: Config) -> list[str]:
    return [name for name in str(config.get("measures", "")).split(",") if name]
