"""How a cell judges the models: against the truth, on request, and by users' functions."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from termsift_tasks.algebra.problems import Problems
from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import FunctionFailed, TermsiftError, unknown
from termsift_tasks.identification.procedure import Identification
from termsift_tasks.recording import Layout
from termsift_tasks.replication.best_prediction import best_rmse, noise_filter, true_regression
from termsift_tasks.replication.custom_measures import CustomMeasure, Data
from termsift_tasks.replication.intervals import interval_measures
from termsift_tasks.replication.scoring import (
    FROM_COUNTS,
    TermScores,
    Truth,
    from_counts,
    score_terms,
    truth_among,
    truth_by_replication,
)
from termsift_tasks.replication.validation import TestData
from termsift_tasks.replication.variables import VARIABLES, Variable
from termsift_tasks.search.results import Models
from termsift_tasks.sources.custom import CustomSystem
from termsift_tasks.sources.design import Design
from termsift_tasks.sources.source import Source
from termsift_tasks.streams import Streams
from termsift_tasks.user_code import GUESSED_SECONDS

ON_REQUEST = ("standard_error", "interval_coverage")  # each costs another fit
NEED_LINEAR_TRUTH = ("coefficient_error", "relative_test_error", "interval_coverage")

Measures = Mapping[str, CustomMeasure | None]  # None asks for one of termsift's


class Judge:
    """The measures of one cell.

    Args:
        test_start: the time of the test data's first sample, or None if there are no test data.
    """

    def __init__(
        self,
        source: Source,
        layout: Layout,
        catalogue: Catalogue,
        true_coefficients: dict[str, float] | None,
        measures: Measures,
        test_start: int | None,
    ) -> None:
        self.source, self.layout, self.names = source, layout, catalogue.names
        self.true_coefficients, self.test_start = true_coefficients, test_start
        self.knows_truth = true_coefficients is not None or source.draws_truth
        self.catalogue, self._truth = catalogue, truth_among(self.names, true_coefficients or {})
        if isinstance(source, Design) and source.draws_truth:
            source.places_in(catalogue)
        self.custom = {name: measure for name, measure in measures.items() if measure}
        is_design = isinstance(source, Design) and source.are_its_columns(self.names)
        self._design = source if isinstance(source, Design) and is_design else None
        self.given: set[str] = {"drawn_coefficient"} if source.draws_truth else set()
        if self.knows_truth:
            self.given |= {"recovered", *TermScores._fields, *FROM_COUNTS}
        is_offered = self.knows_truth and not self._truth.unoffered_squares
        has_true_model = layout.outputs == 1 and (is_offered or source.equation_terms() is not None)
        if self._design or (test_start is not None and has_true_model and noise_filter(source)):
            self.given.add("relative_test_error")
        for name, measure in measures.items():
            self._check(name, measure)
        self.requested = [name for name in ON_REQUEST if name in measures]

    def variables(self) -> dict[str, Variable]:
        """Return the records of all that `measure` gives."""
        built_in = {name: VARIABLES[name] for name in (*self.given, *self.requested)}
        return built_in | {name: self.custom[name].variable(name) for name in sorted(self.custom)}

    def seconds(self) -> float:
        """Return roughly how long one model takes."""
        return GUESSED_SECONDS * len(self.custom)

    def truth_of(self, streams: Streams) -> Truth:
        """Return these replications' truth, which has no terms if they are unknown."""
        if self.source.draws_truth:
            return truth_by_replication(self.source.drawn_truth(streams, self.catalogue))
        return self._truth

    def measure(
        self,
        identified: Identification,
        models: Models,
        truth: Truth,
        free: Flags,
        test: TestData | None,
        test_rmse: Any,
    ) -> dict[str, Any]:
        """Return each variable for a batch, and `error` if there are functions that may fail."""
        values: dict[str, Any] = {}
        if self.source.draws_truth:
            values["drawn_coefficient"] = truth.coefficients
        if self.knows_truth:
            scores = score_terms(models.selected, models.coefficients, free, truth)
            values |= scores._asdict() | {"recovered": scores.missed + scores.spurious == 0}
            values |= from_counts(truth.size, scores.missed, scores.spurious)
        if self._design:
            betas = np.ascontiguousarray(truth.coefficients[:, 1:])
            errors = self._design.relative_test_errors(models.coefficients, betas)
            values["relative_test_error"] = errors
        elif test and "relative_test_error" in self.given:
            best = self._best_rmse(identified, truth, test)
            values["relative_test_error"] = (test_rmse / best) ** 2
        if self.requested:
            intervals = interval_measures(identified, models, truth if self.knows_truth else None)
            values |= {name: intervals[name] for name in self.requested}
        if isinstance(self.source, CustomSystem):
            is_discrete = _is_discrete(identified.batch.problems.targets)
            for name in values.keys() & NEED_LINEAR_TRUTH:
                values[name] = np.where(is_discrete, np.nan, values[name])
        return values | (
            self._custom_values(identified, models, truth, test) if self.custom else {}
        )

    def _check(self, name: str, measure: CustomMeasure | None) -> None:
        place = f"[measures.{name}]: "
        if measure and name in VARIABLES:
            raise TermsiftError(f"{place}termsift has a variable of that name. Choose another.")
        if measure and not (name.isidentifier() and name[0] != "_" and len(name) <= 100):
            raise TermsiftError(f"{place}Name it with one word of letters, digits and _.")
        if measure or name in self.given:
            return
        if name in (*TermScores._fields, "false_discovery", *NEED_LINEAR_TRUTH):
            if not self.knows_truth:
                raise TermsiftError(f"{place}It needs the true terms, which are unknown. Drop it.")
            if name not in ON_REQUEST:
                raise TermsiftError(
                    f"{place}It needs [validation], and one output with one noise that is added."
                )
        if name not in ON_REQUEST:
            error = unknown("measure", name, ON_REQUEST)
            raise TermsiftError(f'{place}{error} For your own, add function = "module:function".')

    def _test_problems(self, identified: Identification, test: TestData) -> Problems:
        assert identified.batch.candidates is not None
        return identified.batch.candidates.problems(test.recordings, start=self.test_start or 0)

    def _best_rmse(self, identified: Identification, truth: Truth, test: TestData) -> Floats:
        assert identified.batch.candidates is not None
        if (terms := self.source.equation_terms()) is None:
            true = self._test_problems(identified, test), truth.coefficients
        else:
            history = identified.batch.candidates.history
            true = true_regression(terms, test, history, self.test_start or 0)
        return best_rmse(self.source, test, *true)

    def _custom_values(
        self, identified: Identification, models: Models, truth: Truth, test: TestData | None
    ) -> dict[str, Any]:
        """Call the users' measures on each model.

        A function that fails leaves its own value missing, and the rest as it is.
        """
        batch, count = identified.batch, len(models.size)
        tests: list[Data | None] = [None] * count
        if test:
            problems = self._test_problems(identified, test)
            for index in np.flatnonzero(~test.diverged).tolist():
                tests[index] = self._data(test.recordings, problems, index)
        values = {name: np.full(count, math.nan) for name in self.custom}
        errors: list[list[str]] = [[] for _ in range(count)]
        for index, (selected, coefficients) in enumerate(zip(*models[:2], strict=True)):
            model = {self.names[j]: float(coefficients[j]) for j in np.flatnonzero(selected)}
            true, number = self.true_coefficients, batch.streams.replications[index]
            if self.source.draws_truth:
                drawn = truth.coefficients[index]
                true = {self.names[j]: float(drawn[j]) for j in np.flatnonzero(drawn)}
            for name in sorted(self.custom):
                # Each function gets data of its own, which it may change.
                data = self._data(batch.recordings, batch.problems, index)
                data.test = copy.deepcopy(tests[index])
                try:
                    values[name][index] = self.custom[name].value(data, true, model, number)
                except FunctionFailed as failure:
                    errors[index].append(f"measure {name}: {failure}")
        for name, measure in self.custom.items():
            if measure.rate:
                values[name] = np.nan_to_num(values[name], nan=-1)
        return values | {"error": np.array(["; ".join(messages) for messages in errors], object)}

    def _data(self, recordings: Floats, problems: Problems, index: int) -> Data:
        signals = dict(zip(self.layout.signals, recordings[index], strict=False))
        return Data(signals, self.names, problems, index)


def _is_discrete(targets: Floats) -> Flags:
    """Return whether each output is classes or counts, whose mean the true terms need not give."""
    low, high = targets.min(axis=1, keepdims=True), targets.max(axis=1, keepdims=True)
    is_binary = ((targets == low) | (targets == high)).all(axis=1)
    return is_binary | (targets == targets.round()).all(axis=1)
