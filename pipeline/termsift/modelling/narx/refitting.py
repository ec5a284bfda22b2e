"""New coefficients for a fitted model's terms."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from termsift.modelling.narx.doubts import doubts, outlier_remarks
from termsift.modelling.narx.given_data import read_signals
from termsift.modelling.narx.model import NarxModel
from termsift.modelling.narx.training import without_outliers
from termsift.modelling.noise import loudness_by_level
from termsift.modelling.remarks import Remark, warn_of
from termsift.modelling.repeats import counted_once
from termsift.modelling.training_ranges import Ranges
from termsift.settings import build_method
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.identification.estimate import Estimate
from termsift_tasks.identification.judging.verdict import FEWEST_ROWS
from termsift_tasks.identification.refitting import refit
from termsift_tasks.identification.uncertainty import covariance
from termsift_tasks.models.committee import Committee
from termsift_tasks.models.model import Equation, Model
from termsift_tasks.recording import Layout, Recording
from termsift_tasks.rivals.methods import method_named
from termsift_tasks.search.method import Method
from termsift_tasks.terms import TIME, Term


def refitted(old: NarxModel, u: Any, y: Any, settings: Mapping[str, Any], start: int) -> NarxModel:
    """The model with its coefficients, noise, ranges and committee weights from new data."""
    signals = counted_once(read_signals(old, u, y))
    whole = old.recording(signals.values, start, breaks=signals.breaks)
    _check_enough(old, whole)
    core = old.core
    if not isinstance(core, Committee):  # whose terms never read the time
        core = Model([e._replace(terms=_from_time(e.terms, start)) for e in core.equations])
    recording = Recording(signals.values, core.longest_lag, breaks=whole.breaks)
    layout = Layout(old.signals, signals.values.shape[1], old.outputs)
    try:
        estimates = refit(core, recording, layout, _method(settings))
    except FloatingPointError:
        raise TermsiftError(
            "Some term is not finite on these data, as the log or the inverse of 0 is not. "
            "Mark those samples as missing."
        ) from None
    values = without_outliers(signals.values, estimates)
    new = replace(
        old,
        ranges=Ranges.of(values)._replace(samples=start + layout.samples),
        sample_time=old.sample_time or signals.sample_time,
        held_out=[estimate.held_out for estimate in estimates],
        loudness=list(map(loudness_by_level, estimates)),
    )
    if panels := [estimate.panel for estimate in estimates if estimate.panel]:
        terms, covariances = (
            [estimate.names for estimate in estimates],
            list(map(covariance, estimates)),
        )
        new = replace(new, core=Committee(panels), terms=terms, covariances=covariances)
    else:
        equations, spreads = zip(
            *(_in_order(old, core, estimate) for estimate in estimates), strict=True
        )
        new = replace(new, core=Model(list(equations)), covariances=list(spreads))
    outliers = np.flatnonzero((np.isnan(values) != np.isnan(signals.values)).any(axis=0))
    remarks: list[Remark] = [(finding, UserWarning) for finding in signals.findings]
    remarks += outlier_remarks(signals, outliers.tolist())
    remarks += doubts(new, new.recording(values, start, breaks=whole.breaks))
    warn_of(remarks, stacklevel=3)
    return new


def _method(settings: Mapping[str, Any]) -> Method:
    """A least-squares method with only the settings that bear on coefficients."""
    noise = settings["noise"] or method_named(settings["algorithm"]).noise
    kept = {key: settings[key] for key in ("noise_lags", "bounds")}
    return build_method("ols", kept | {"noise": noise})


def _check_enough(old: NarxModel, recording: Recording) -> None:
    rows = int((~np.isnan(recording.target(slice(old.outputs)))).sum(axis=1).min())
    largest = max(len(names) for member in old.members() for names in member.terms)
    if rows < (needed := max(2 * largest, FEWEST_ROWS if old.is_committee else 2)):
        raise TermsiftError(
            f"These data have {rows} rows to fit, for up to {largest} terms. Give {needed} or more."
        )
    for signal in old.inputs_read:
        if np.nanmin(recording.values[signal]) == np.nanmax(recording.values[signal]):
            raise TermsiftError(
                f"{old.signals[signal]} never moves in these data, so they cannot show its gain. "
                "Give data in which it does."
            )


def _from_time(terms: tuple[Term, ...], start: int) -> tuple[Term, ...]:
    """Shift the terms in t, to suit a recording that counts its samples from 0."""
    return tuple(
        tuple(f._replace(at=f.at - start) if f.signal == TIME else f for f in term)
        for term in terms
    )


def _in_order(old: NarxModel, core: Model, estimate: Estimate) -> tuple[Equation, Floats]:
    """The refitted equation with its terms in their old order, and the covariance to match."""
    output, places = estimate.task.output, estimate.task.terms.places
    wanted = [places[term] for term in core.equations[output].terms]
    for name, place in zip(old.terms[output], wanted, strict=True):
        if place not in estimate.chosen:
            raise TermsiftError(
                f"These data cannot tell the term {name!r} from the others. Give data in which "
                "the inputs move more, or fit a new model."
            )
    order, spread = np.searchsorted(estimate.chosen, wanted), covariance(estimate)
    equation = estimate.equation._replace(
        terms=old.core.equations[output].terms, coefficients=estimate.coefficients[order]
    )
    order = np.append(order, np.arange(len(order), len(spread)))
    return equation, spread[np.ix_(order, order)]
