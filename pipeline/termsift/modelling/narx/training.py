"""Run the procedure on a user's signals, as a batch of one."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from termsift.modelling.batch_of_one import identify_one, streams_of
from termsift.modelling.frozen_settings import frozen
from termsift.modelling.narx import explanation
from termsift.modelling.narx.doubts import doubts, outlier_remarks
from termsift.modelling.narx.model import NarxModel, Ranges, breaks_of
from termsift.modelling.narx.settings import checked_family, checked_procedure
from termsift.modelling.noise import NoiseModel, loudest, loudness_by_level
from termsift.modelling.regression.selection import Selection
from termsift.modelling.remarks import Remark
from termsift.settings import build_method
from termsift.tables.arrays import as_floats, refuse_infinity
from termsift.tables.signals import Signals
from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.automatic import Automatic
from termsift_tasks.candidates.family import Batch
from termsift_tasks.candidates.polynomial import Columns
from termsift_tasks.catalogue import plain_catalogue
from termsift_tasks.errors import TermsiftError
from termsift_tasks.identification.committee import HeldOut
from termsift_tasks.identification.estimate import Estimate
from termsift_tasks.identification.free_runs import free_run_errors
from termsift_tasks.identification.judging import held_out_errors
from termsift_tasks.identification.procedure import Procedure
from termsift_tasks.identification.structure import Progress
from termsift_tasks.identification.uncertainty import covariance
from termsift_tasks.recording import Layout, Recording
from termsift_tasks.rivals.rival import Rival
from termsift_tasks.search.rules import reported_score

HIDDEN = ' If the output is seldom measured, fit it with noise = "auto".'


def as_weights(sample_weight: Any, rows: int) -> Floats:
    """One for each of a user's rows. A list of recordings may have a list of them."""
    is_list = isinstance(sample_weight, list | tuple) and all(map(np.ndim, sample_weight))
    weights = as_floats(
        np.concatenate(sample_weight) if is_list else sample_weight, "sample_weight"
    )
    if weights.shape != (rows,):
        raise TermsiftError(
            f"sample_weight has shape {weights.shape}. Give one for each of the {rows} rows."
        )
    for row in np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[:1]:
        raise TermsiftError(
            f"sample_weight is {weights[row]} in row {row}. Give finite weights from 0 up."
        )
    if np.count_nonzero(weights) < 2:
        raise TermsiftError(
            "sample_weight is zero for all rows, or all but one. Give more of them a weight."
        )
    return weights


class NarxTraining:
    """A model together with its training data. What few users ask for is worked out when they do.

    `settings` has the keys of a study's [candidates] and [methods.NAME] tables. Lists have an
    entry for each output.
    """

    def __init__(
        self,
        signals: Signals,
        settings: Mapping[str, Any],
        seed: Any,
        sample_weight: Any = None,
        progress: Progress | None = None,
    ) -> None:
        values, self.signals = signals.values, signals
        settings = {key: frozen(value) for key, value in settings.items()}
        self.layout = Layout.of(signals.names, values, signals.outputs)
        self.family, history, read = checked_family(self.layout, **settings)
        self.breaks, rows, weights, may_hide = breaks_of(signals), None, None, True
        if not np.isfinite(values).all():
            refuse_infinity(signals.names, values)
            may_hide = checked_procedure(self.layout, values.shape[1], **settings).models_noise
            whole = Recording(values, history, breaks=self.breaks)
            rows = whole.rows_to_fit(read, signals.outputs, may_hide)
        if sample_weight is not None:
            places = np.arange(values.shape[1]) if signals.places is None else signals.places
            weights = np.zeros(values.shape[1])
            weights[places] = as_weights(sample_weight, len(places))
            rows = np.arange(values.shape[1] - history) if rows is None else rows
            rows = rows[weights[history + rows] > 0]
            weights /= (weights[history + rows] / len(rows)).sum() or 1  # only their ratios count
        count = self.layout.samples - history if rows is None else len(rows)
        if count < 2:
            gaps = "" if rows is None else " and their missing values"
            raise TermsiftError(
                f"{self.layout.samples} samples with lags up to {history}{gaps} leave "
                f"{max(count, 0)} rows to fit. Use more samples or shorter lags."
                + ("" if rows is None or may_hide else HIDDEN)
            )
        self.procedure = checked_procedure(self.layout, count, **settings)
        placing, searching = streams_of(frozen(seed))
        batch = self.family.batch(
            values[None], self.layout, placing, None if rows is None else rows[None]
        )
        batch = batch._replace(streams=searching, weights=weights, breaks=self.breaks)
        batch = batch._replace(groups=signals.groups, has_clock=signals.has_clock)
        self.identified = identify_one(self.procedure, batch, progress)
        self.estimates = self.identified.estimates(0)
        self.terms = [estimate.names for estimate in self.estimates]

    @property
    def fitted(self) -> NarxModel:
        """Is now `model`."""
        return self.model

    @property
    def training(self) -> Recording:
        """Is now `recording`."""
        return self.recording

    @property
    def is_judged(self) -> bool:
        return self.estimates[0].reason != "search"

    @property
    def reached_cap(self) -> bool:
        sizes = ((len(own.chosen), own.task.rules) for own in self.estimates)
        return any(rules.capped and size >= rules.max_size for size, rules in sizes)

    @cached_property
    def model(self) -> NarxModel:
        covariances = list(map(covariance, self.estimates))
        method = self.procedure.method
        if isinstance(method, Rival) and not method.refit:  # they would be those of least squares
            covariances = [np.full_like(own, np.nan) for own in covariances]
        names, has_input_names = self.signals.names, self.signals.has_input_names
        return NarxModel(
            names,
            has_input_names,
            self.terms,
            self.identified.model(0),
            Ranges.of(self.cleaned),
            covariances,
            isinstance(self.family, Columns),
            self.signals.sample_time,
            [own.held_out for own in self.estimates],
            list(map(loudness_by_level, self.estimates)),
        )

    @cached_property
    def cleaned(self) -> Floats:
        """The training data, with the outliers as gaps."""
        values = self.signals.values.copy()
        for estimate in self.estimates:
            values[np.isnan(estimate.task.recording.values)] = np.nan
        return values

    @cached_property
    def recording(self) -> Recording:
        """The rows that the model can predict, but for those without a weight."""
        history = max(estimate.task.recording.history for estimate in self.estimates)
        recording = self.model.recording(self.cleaned, 0, history, self.breaks)
        samples, weights = recording.samples, self.estimates[0].task.weights
        if weights is not None:
            samples = samples[weights[samples] > 0]
        return recording.with_samples(samples, recording.history or history)

    @cached_property
    def noises(self) -> list[NoiseModel]:
        places = self.signals.places
        rows = (
            own if places is None else np.flatnonzero(np.isin(places, own))
            for own in self.identified.outliers(0)
        )
        return [
            NoiseModel.of(
                estimate.sized_noise(),
                loudest(estimate),
                tuple(outliers.tolist()),
                estimate.shared_sd,
            )
            for estimate, outliers in zip(self.estimates, rows, strict=True)
        ]

    @cached_property
    def remarks(self) -> list[Remark]:
        """What a user must know of the data and of the model."""
        outliers = np.unique(np.concatenate(self.identified.outliers(0)))
        remarks = outlier_remarks(self.signals, outliers.tolist())
        if "log" in getattr(self.family, "functions", ()) and self.layout.not_positive:
            names = ", ".join(self.layout.signals[signal] for signal in self.layout.not_positive)
            remarks.append((f"No log was offered of {names}: some values are 0 or less.", None))
        return [*remarks, *doubts(self.model, self.recording)]

    def explanation(self, output: int) -> str:
        """Why this output's model was chosen."""
        estimate = self.estimates[output]
        sentences = [explanation.reason(estimate)]
        if isinstance(self.family, Automatic):
            sentences.append(explanation.structure(estimate, self.signals.names))
        if self.procedure.models_noise and not estimate.panel:
            sentences.append(f"It has {self.noises[output]}.")
        return " ".join(filter(None, sentences))

    def held_out(self, output: int) -> HeldOut | None:
        """For a model of a series with inputs, if there are rows enough to hold some out."""
        task = self.estimates[output].task
        is_driven = task.can_simulate and bool(task.inputs_read)
        return held_out_errors(self.estimates[output]) if is_driven else None

    def finalists(self, output: int) -> pd.DataFrame | None:
        """The chosen model or the leading member, and those that it was chosen over."""
        if not self.is_judged:
            return None
        models = [self.estimates[output], *self.estimates[output].rivals]
        with np.errstate(all="ignore"):
            runs = [np.square(free_run_errors(m.task, [m.subset])).mean() for m in models]
        return pd.DataFrame(
            {
                "size": [len(model.chosen) for model in models],
                "terms": [model.names for model in models],
                "noise": [model.noise.name for model in models],
                "score": reported_score(self.procedure.rules, np.array([m.score for m in models])),
                "one_step_rmse": [np.sqrt(np.mean(model.errors() ** 2)) for model in models],
                "free_run_rmse": np.sqrt(runs),
                "chosen": np.arange(len(models)) == 0,
            }
        )

    def steps(self, output: int) -> tuple[pd.DataFrame, bool]:
        """The search's own steps and True, or else the model's terms in forward order and False."""
        is_plain = not self.identified.staged and self.layout.outputs == 1
        if is_plain and (path := Selection(self.identified).path) is not None:
            return path, True
        return _forward_order(self.estimates[output]), False


def _forward_order(estimate: Estimate) -> pd.DataFrame:
    chosen, task = estimate.chosen, estimate.task
    own = chosen[chosen > 0]
    catalogue = plain_catalogue([task.catalogue.names[j] for j in own], task.recording.rows)
    constant = "absent" if len(own) == len(chosen) > 0 else "candidate"
    ranking = build_method("ols", {"n_terms": len(chosen) or None, "constant": constant})
    narrow = task.problems._replace(offsets=task.problems.offsets[[0, *own]])
    batch = Batch(narrow, task.streams, narrow.targets[None])
    path = Selection(Procedure(catalogue, ranking).identify(batch)).path
    assert path is not None
    # The score would count only these few candidates.
    return path.drop(columns="score").head(len(chosen))
