"""Every kind of fit, and the choice between them. `base.py` has the contract."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from sweeplaw.analysis.estimate import Finding
from sweeplaw.analysis.filtering import filtered
from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits.base import FitDefinition, Outline
from sweeplaw.fits.optimum.definition import LawOptions
from sweeplaw.spec.options import Shown, names, pairs
from sweeplaw_trainers.contract.names import unknown_name

_CLASSES = (
    "transfer.definition:SettingsAtScale",
    "critical.definition:CriticalBatchSize",
    "trainability:Trainability",
    "generalization:Generalization",
    "scaling.definition:Scaling",
    "descent.definition:DoubleDescent",
    "optimum.definition:OptimalBatchSize",
    "optimum.definition:AnyOptimum",
)
"""The first that suits a sweep answers it."""
FITS: dict[str, FitDefinition[Any, Any]] = {
    fit.name: fit for fit in (resolve_name(f"{__name__}.{each}")() for each in _CLASSES)
}
_DEFAULT = "optimal-batch-size"

Choice = Mapping[str, Any]
"""A fit's `kind` beside the options of its endpoint."""


def usual_fit(outline: Outline) -> dict[str, Any] | None:
    for kind, fit in FITS.items():
        if (options := fit.suits(outline)) is not None:
            return {"kind": kind, **options}
    return None


def choose_fit(
    usual: Choice | None, asked: Choice, objective: str | None = None
) -> tuple[str, dict[str, Any]]:
    """The kind and options that were asked for, completed by the sweep's own where it is the same fit."""
    own, options = dict(usual or {}), dict(asked)
    if not options.keys() & {"kind", "parameter"} and own.get("parameter") in _get_input_names(options):
        # `predict=lr:0.4` asks for the best batch size at that lr, although the sweep's own fit is of lr.
        own = {}
    own_kind = own.pop("kind", _DEFAULT)
    taking = (
        each
        for each in (own_kind, _DEFAULT, *FITS)
        if options.keys() <= FITS[each].options.model_fields.keys()
    )
    kind = options.pop("kind", None) or next(taking, own_kind)
    if not isinstance(kind, str) or kind not in FITS:
        raise InvalidInput("kind", unknown_name("fit", kind, FITS))
    same = kind == own_kind and options.get("parameter") in (None, own.get("parameter"))
    if "over" in options and own.get("tuned") in names(str(options["over"])):
        del own["tuned"]
    if objective and options.get("metric") not in (None, own.get("metric", objective)):
        fields = FITS[own_kind].options.model_fields
        own = {name: own[name] for name in own if "metric" not in Shown.of(name, fields[name]).follows}
    options = (own if same else {}) | options
    return kind, FITS[kind].options.read(options).model_dump(exclude_defaults=True)


def _get_input_names(options: Choice) -> list[str]:
    """Return the parameters that `options` give another role than that of the fitted one."""
    roles = LawOptions.read({key: options.get(key) for key in ("over", "tuned", "predict")})
    return [name for text in (roles.over, roles.tuned, roles.predict) for name, _ in pairs(text)]


def run_fit(kind: str, options: Mapping[str, Any], results: Results) -> Finding:
    read = FITS[kind].options.read(options)
    judged = filtered(results.judged_by(read.metric, read.goal), read.where)
    finding = FITS[kind].compute(judged, read)
    finding.reading = reading(judged, read.where)
    return finding


def definition_of(finding: Finding) -> FitDefinition[Any, Any]:
    return next(fit for fit in FITS.values() if type(finding) is fit.answer)


def reading(results: Results, where: str | None = None) -> str:
    seeds, only = results.seed.nunique(), f" Only runs with {where}." if where else ""
    step = "its best validation point" if results.point == "best" else "its last step"
    return (
        f"{results.goal.capitalize()}imising {results.metric}. "
        f"Parameters: {', '.join(results.swept) or 'none varies'}. Seeds: {seeds:,}. "
        f"Each run is read at {step}.{only}"
    )
