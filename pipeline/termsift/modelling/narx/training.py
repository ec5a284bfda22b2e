"""Run the procedure on a user's signals, as a batch of one."""

import dataclasses
import functools
import pickle
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NoReturn, cast

import numpy as np
lazy import pandas as pd

from termsift.modelling.narx import explanation
from termsift.modelling.narx.model import NarxModel, Ranges, breaks_of
from termsift.modelling.noise import NoiseModel, loudest, loudness_by_level
from termsift.modelling.regression.selection import Selection
from termsift.settings import build, build_method, check
from termsift.tables.arrays import as_floats, check_unique, refuse_infinity, refuse_values
from termsift.tables.messages import listed
from termsift.tables.signals import Signals
from termsift_tasks.algebra.problems import is_ordinary, stored_columns
from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.automatic import AUTO, Automatic
from termsift_tasks.candidates.families import FAMILIES
from termsift_tasks.candidates.family import Batch, Family
from termsift_tasks.candidates.listed import Listed
from termsift_tasks.candidates.polynomial import Columns, Polynomial
from termsift_tasks.catalogue import plain_catalogue
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.identification.committee import HeldOut
from termsift_tasks.identification.estimate import Estimate
from termsift_tasks.identification.free_runs import free_run_errors
from termsift_tasks.identification.judging import held_out_errors
from termsift_tasks.identification.procedure import Identification, Procedure
from termsift_tasks.identification.structure import AutomaticProcedure, Progress, procedure_for
from termsift_tasks.identification.uncertainty import covariance
from termsift_tasks.ranges import CountOrZero, Seed
from termsift_tasks.recording import Layout, Recording
from termsift_tasks.rivals.rival import Rival
from termsift_tasks.search.rules import reported_score
from termsift_tasks.streams import Streams
from termsift_tasks.terms import NOISE

HIDDEN = ' If the output is seldom measured, fit it with noise = "auto".'
USUAL = {"output_lags": 4, "input_lags": 4, "degree": 1}  # for "auto", outside polynomials


def remembered[Function: Callable[..., Any]](function: Function) -> Function:
    """`functools.lru_cache` for settings, whose checks take longer than a small search."""
    cached = functools.lru_cache(maxsize=32)(lambda key: function(*pickle.loads(key)))

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        try:
            key = pickle.dumps(arguments)  # lists and dicts cannot be hashed
        except pickle.PicklingError, AttributeError, TypeError:
            return function(*arguments)
        return cached(key)

    return cast(Function, call)


def family_named(name: object) -> type[Family]:
    if not isinstance(name, str) or name.lower() not in FAMILIES:
        raise unknown("family", f"{name!s:.40}", FAMILIES)
    if name.lower() == "ode":
        raise TermsiftError("NARX has no differential equations. Use termsift.ODE.")
    return FAMILIES[name.lower()]


@remembered
def streams_of(seed: Any) -> tuple[Streams, Streams]:
    """For the candidates and for the search. A study's are (seed, replication, method)."""
    if not isinstance(seed, list | tuple):
        return (Streams(check("seed", seed, Seed), np.arange(1)),) * 2
    number, replication, method = check("seed", seed, tuple[Seed, CountOrZero, str])
    streams = Streams(number, np.array([replication]))
    return streams, streams.within(f"method:{method}")


def identify_one(
    procedure: Procedure, batch: Batch, progress: Progress | None = None
) -> Identification:
    """`Procedure.identify`, with the cause of a failure named."""
    try:
        if progress and isinstance(procedure, AutomaticProcedure):
            identified = procedure.identify(batch, progress=progress)
        else:
            identified = procedure.identify(batch)
    except FloatingPointError:
        _refuse_unusable(procedure, batch)
    for size in (found.models.size[0] for found in identified.searches):
        if size < (procedure.method.n_terms or 0):
            raise TermsiftError(
                f"n_terms = {procedure.method.n_terms}, but only {size} candidates are independent "
                "of one another. Ask for fewer terms."
            )
    return identified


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
        self.layout = Layout.of(signals.names, values, signals.outputs)
        self.family, history, read = _family(self.layout, settings)
        self.breaks, rows, weights, may_hide = breaks_of(signals), None, None, True
        if not np.isfinite(values).all():
            refuse_infinity(signals.names, values)
            may_hide = _procedure(self.layout, values.shape[1], settings).models_noise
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
        self.procedure = _procedure(self.layout, count, settings)
        placing, searching = streams_of(seed)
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
    def remarks(self) -> list[explanation.Remark]:
        """What a user must know, each with the warning that it deserves, if any."""
        return self._data_remarks() + list(explanation.doubts(self.model, self.recording))

    def warnings(self) -> list[tuple[str, type[Warning]]]:
        """Those of the remarks. Most fits are spared the close look at the model that all need."""
        estimate, *others = self.estimates
        task, remarks = estimate.task, None
        if task.can_simulate and not (others or estimate.panel or estimate.is_exact):
            with np.errstate(all="ignore"):
                error = np.square(free_run_errors(task, [estimate.subset])).mean()
            if task.weights is None and error < task.moments[1] / 2:
                loops = explanation.feedback(
                    self.identified.model(0), self.signals.names, self.cleaned
                )
                remarks = [*self._data_remarks(), *loops]
        return [
            (text, kind) for text, kind in (self.remarks if remarks is None else remarks) if kind
        ]

    def _data_remarks(self) -> list[explanation.Remark]:
        remarks: list[explanation.Remark] = []
        if outliers := sorted({*np.concatenate(self.identified.outliers(0)).tolist()}):
            named = listed(outliers, self.signals.label, 10)
            remarks.append((f"These were set aside as outliers: {named}.", UserWarning))
        if "log" in getattr(self.family, "functions", ()) and self.layout.not_positive:
            names = ", ".join(self.layout.signals[signal] for signal in self.layout.not_positive)
            remarks.append((f"No log was offered of {names}: some values are 0 or less.", None))
        return remarks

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


@remembered
def _family(layout: Layout, settings: Mapping[str, Any]) -> tuple[Family, int, list[int]]:
    """The family, its longest lag and the signals that it reads."""
    kind, inputs = family_named(settings["family"]), layout.signals[layout.outputs :]
    kind = Listed if kind is Polynomial and settings.get("terms") is not None else kind
    own = {key: _plain(settings[key]) for key in _keys(kind) if key in settings}
    if kind is Listed:
        own = Listed.without_auto(own)
    elif kind is Polynomial and Automatic.is_asked(own):
        kind = Automatic
    else:
        own |= {key: USUAL[key] for key in USUAL if own.get(key) == AUTO}
    for key in (k for k in ("functions", "terms") if _plain(settings.get(k)) and k not in own):
        raise TermsiftError(f"{key} does not go with the family {kind.family!r}. Leave it out.")
    by_place = own.get("input_lags")
    if isinstance(by_place, list) and any(isinstance(lags, list) for lags in by_place):
        if len(by_place) != len(inputs):
            raise TermsiftError(
                f"input_lags has {len(by_place)} entries for {len(inputs)} inputs. Give one each."
            )
        own["input_lags"] = dict(zip(inputs, by_place, strict=True))
    check_unique([*layout.signals, NOISE] if settings.get("noise_lags") else layout.signals)
    family = build(kind, own)
    return family, family.history(layout), family.signals_read(layout)


@remembered
def _procedure(layout: Layout, rows: int, settings: Mapping[str, Any]) -> Procedure:
    family = _family(layout, settings)[0]
    taken = {
        "family",
        "algorithm",
        "output_lags",
        "input_lags",
        "degree",
        "functions",
        "terms",
        *_keys(type(family)),
    }
    method = build_method(settings["algorithm"], {k: settings[k] for k in settings.keys() - taken})
    catalogue = family.catalogue(layout, rows)
    check_unique(catalogue.names)  # a column may be named as a product is, or as the constant
    return procedure_for(family, layout, catalogue, method)


def _keys(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.init]


def _plain(value: Any) -> Any:
    """With arrays, ranges and tuples as lists."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return list(map(_plain, value)) if isinstance(value, list | tuple | range) else value


def _refuse_unusable(procedure: Procedure, batch: Batch) -> NoReturn:
    with np.errstate(all="ignore"):
        for j, name in enumerate(procedure.catalogue.names):
            column = stored_columns(batch.problems, 0, np.array([j]))[0]
            if column.any() and not is_ordinary(column @ column):
                refuse_values(column, f"The candidate {name!r}")
    refuse_values(batch.problems.targets[0], "y")
