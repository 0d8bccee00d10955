"""The estimator from runs to law, before any wording. An adaptive search can work from this."""

from dataclasses import dataclass

from sweeplaw.analysis import axes
from sweeplaw.analysis.results import Results
from sweeplaw.fits.optimum.groups import Laws, fit_laws
from sweeplaw.fits.optimum.joint_peaks import SurfaceFit, can_fit_surface, fit_surface, locate_surface_peaks
from sweeplaw.fits.optimum.law import FittedLaw, NoLaw, log_inputs
from sweeplaw.fits.optimum.peaks import Peaks, locate_peaks
from sweeplaw.fits.optimum.question import Question
from sweeplaw.fits.optimum.runs import Runs, finished_runs, usable
from sweeplaw.fits.optimum.slices import Slice, cut_slices


@dataclass(frozen=True)
class Study:
    question: Question
    runs: Runs
    slices: list[Slice]
    peaks: Peaks
    laws: Laws
    has_seeds: bool
    surface_fit: SurfaceFit | None

    @property
    def law(self) -> FittedLaw | NoLaw:
        return self.laws.common


def study(results: Results, question: Question, surface_fit: SurfaceFit | None = None) -> Study:
    """Needs at least one usable run. `surface_fit` is that of another parameter's study of the same runs."""
    runs = finished_runs(results, question)
    first = _study_runs(runs, question, surface_fit)
    if runs.band_offsets and isinstance(first.law, FittedLaw):
        return _study_runs(runs.slid(first.law.exponents), question)
    return first


def study_tuned_parameters(results: Results, first: Study) -> dict[str, Study]:
    """Return the study of each numeric parameter that `first` tunes out."""
    question = first.question
    names = [name for name in question.tuned if axes.is_numeric(results.parameters[name])]
    return {
        name: study(results, question.about(name), first.surface_fit)
        for name in names
        if usable(results, name).any()
    }


def _study_runs(runs: Runs, question: Question, surface_fit: SurfaceFit | None = None) -> Study:
    needs_surface = can_fit_surface(runs, question)
    if needs_surface and not question.averaged:
        runs = runs.with_log_cost()
    slices, noise = cut_slices(runs, question)
    inputs = log_inputs(question, [each.at for each in slices])
    surface_fit = (surface_fit or fit_surface(runs, question, inputs)) if needs_surface else None
    if surface_fit:
        peaks = locate_surface_peaks(surface_fit, question, len(slices))
    else:
        peaks = locate_peaks(slices, noise, inputs)
    peaked = [slices[number] for number in peaks.interior]
    laws = fit_laws(
        question, [each.at for each in peaked], peaks.measurements, [each.cost.min() for each in peaked]
    )
    return Study(question, runs, slices, peaks, laws, noise is not None, surface_fit)
