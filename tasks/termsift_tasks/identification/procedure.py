"""The procedure: a search over a whole batch, and then a chain of stages for each recording."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra.problems import Problems, one_problem
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.candidates.family import Batch
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.identification.estimate import Estimate, OutputTask, estimate_of, weighted
from termsift_tasks.identification.judging.verdict import judge, own_ladder
from termsift_tasks.identification.stages.constant import keep_levels_apart, keep_needed_constant
from termsift_tasks.identification.stages.groups import allow_for_groups
from termsift_tasks.identification.stages.moving_average import (
    fit_moving_average,
    force_lagged_errors,
)
from termsift_tasks.identification.stages.noise_search import (
    drop_zero_terms,
    search_noise_models,
    search_together,
)
from termsift_tasks.identification.stages.offsets import multiply_out, search_without_offsets
from termsift_tasks.identification.stages.outliers import set_aside_outliers
from termsift_tasks.identification.stages.variance import allow_for_variance
from termsift_tasks.models.committee import Committee
from termsift_tasks.models.model import Model
from termsift_tasks.recording import Recording
from termsift_tasks.rivals.methods import checked_rules, first_search, has_last_word, search_seconds
from termsift_tasks.rivals.tuning import Context
from termsift_tasks.search.method import Method
from termsift_tasks.search.results import Models, SearchResult
from termsift_tasks.term_set import TermSet

NOISE_SEARCHES = 4  # how many times as long the whole procedure takes as its first search

Stage = Callable[[Estimate], Estimate]


class Procedure:
    """A method's settings, checked against the candidates, which each output chooses among."""

    def __init__(
        self, catalogue: Catalogue, method: Method, signals: Sequence[str] = (), outputs: int = 1
    ) -> None:
        self.catalogue, self.method = catalogue, method
        self.signals, self.outputs = signals, outputs
        self._methods = [method.for_output(signals[:outputs], i) for i in range(outputs)]
        self._rules = [checked_rules(bounded, catalogue) for bounded in self._methods]
        self.rules = self._rules[0]  # the outputs differ only in their bounds

    @property
    def models_noise(self) -> bool:
        """Whether it goes beyond least squares. PRESS and lagged-noise terms have their own way."""
        method = self.method
        is_free = not (has_last_word(method) or method.noise_lags or self.rules.leave_one_out)
        return is_free and method.noise != "white"

    def stages(self, is_dynamic: bool) -> list[Stage]:
        """List the stages that each output goes through by itself."""
        is_auto = self.models_noise and self.method.noise == "auto"
        wanted: list[tuple[Stage, object]] = [
            (keep_levels_apart, is_auto and not is_dynamic),
            (set_aside_outliers, is_auto and is_dynamic),
            (search_noise_models, self.models_noise),
            (allow_for_groups, is_auto and not is_dynamic),
            (allow_for_variance, is_auto and is_dynamic),
            (keep_needed_constant, is_auto and is_dynamic),
            (drop_zero_terms, self.models_noise and self.method.bounds),
            (force_lagged_errors, self.method.noise_lags),
            (fit_moving_average, self.method.noise_lags),
        ]
        return [stage for stage, is_wanted in wanted if is_wanted]

    def seconds(self) -> float:
        """Estimate how long one recording takes."""
        searches = NOISE_SEARCHES if self.models_noise and self.catalogue.products else 1
        return self.outputs * searches * search_seconds(self.method, self.rules)

    def judges(self, batch: Batch) -> bool:
        is_asked = self.method.choose_by == "simulation" and not self.method.noise_lags
        return is_asked and _is_dynamic(batch) and not has_last_word(self.method)

    def identify(self, batch: Batch, fresh: Sequence[Problems] = ()) -> Identification:
        """A model for each recording, which does not depend on the rest of the batch.

        Args:
            fresh: each output's regression on other data, for a method that is tuned on them.
        """
        identified = self.search(batch, fresh)
        if self.stages(_is_dynamic(batch)) or self.judges(batch):
            for index in range(len(batch.streams)):
                estimates = self.refine(identified.first_estimates(index))
                if self.judges(batch):
                    estimates = judge(estimates, own_ladder)
                identified.staged.append(estimates)
        return identified

    def search(self, batch: Batch, fresh: Sequence[Problems] = ()) -> Identification:
        is_series = bool(batch.candidates and batch.candidates.history)
        context = Context(self.catalogue.names, self.signals, batch.recordings, is_series)
        context = context._replace(catalogue=self.catalogue)
        problems = [batch.problems, *(self.problems_of(batch, i) for i in range(1, self.outputs))]
        method = self.method.quick if self._searches_quickly(batch) else self.method
        contexts = [context._replace(fresh=each) for each in fresh] or [context] * self.outputs
        found = [
            first_search(method, weighted(of_output, batch.roots), rules, batch.streams, context)
            for of_output, rules, context in zip(problems, self._rules, contexts, strict=True)
        ]
        return Identification(self, batch, found, [])

    def _searches_quickly(self, batch: Batch) -> bool:
        """The noise stage questions any winner that is in doubt, and searches on from there."""
        return self.models_noise and _is_dynamic(batch)

    def problems_of(self, batch: Batch, output: int) -> Problems:
        assert batch.candidates is not None
        targets: Floats = batch.recordings[:, output, batch.candidates.history :]
        if batch.rows is not None:
            targets = np.take_along_axis(targets, batch.rows, axis=1)
        return batch.problems._replace(targets=np.array(targets, order="C"))

    def signals_of(self, batch: Batch, index: int) -> Floats:
        """A simulated system's record also holds its noise, which no method may see."""
        return batch.recordings[index, : len(self.signals) or None]

    def task(self, batch: Batch, index: int, output: int) -> OutputTask:
        candidates, rows = batch.candidates, None if batch.rows is None else batch.rows[index]
        history = candidates.history if candidates else 0
        recording = Recording(self.signals_of(batch, index), history, rows, 0, batch.breaks)
        problems = one_problem(batch.problems, index)
        return OutputTask(
            recording,
            candidates and candidates.of(index),
            problems._replace(targets=recording.target(output)[None]) if output else problems,
            self.catalogue,
            self._methods[output],
            self._rules[output],
            batch.streams.of(slice(index, index + 1)),
            output,
            batch.roots,
            batch.weights,
            self.outputs,
            batch.groups,
            batch.has_clock,
            self._searches_quickly(batch),
        )

    def refine(self, estimates: list[Estimate]) -> list[Estimate]:
        """Go from each output's winner under least squares to the best by the criterion."""
        is_dynamic = estimates[0].task.can_simulate
        if is_dynamic:  # several stages look at them
            estimates = [estimate._replace(whitened=estimate.errors()) for estimate in estimates]
        plain = [estimate.task for estimate in estimates]
        if is_dynamic and self.models_noise and self.method.noise == "auto":
            estimates = search_without_offsets(estimates, self.signals)
        for stage in self.stages(is_dynamic):
            estimates = list(map(stage, estimates))
        if self.models_noise and is_dynamic and self.outputs > 1:
            estimates = search_together(estimates)
        return multiply_out(estimates, plain)


class Identification(NamedTuple):
    procedure: Procedure
    batch: Batch
    searches: list[SearchResult]  # by output: the first search
    staged: list[list[Estimate]]  # by recording and output; empty if no stage followed the search

    @property
    def found(self) -> SearchResult:
        return self.searches[0]

    def estimates(self, index: int) -> list[Estimate]:
        """Return one recording's final estimate of each output."""
        return self.staged[index] if self.staged else self.first_estimates(index)

    def model(self, index: int) -> Model:
        estimates = self.estimates(index)
        if panels := [estimate.panel for estimate in estimates if estimate.panel]:
            return Committee(panels)
        return Model([estimate.equation for estimate in estimates])

    def outliers(self, index: int) -> list[Ints]:
        """Return the samples of one recording that were set aside for each output."""
        was_known = ~np.isnan(self.procedure.signals_of(self.batch, index))
        cleaned = (estimate.task.recording.values for estimate in self.estimates(index))
        return [np.flatnonzero((np.isnan(values) & was_known).any(axis=0)) for values in cleaned]

    def first_estimates(self, index: int) -> list[Estimate]:
        tasks = (self.procedure.task(self.batch, index, i) for i in range(len(self.searches)))
        return [estimate_of(task, self.searches[task.output], index) for task in tasks]

    def models(self) -> Models:
        """The final models of the whole batch, with the outputs' candidates side by side."""
        outputs, catalogue = self.procedure.outputs, self.procedure.catalogue
        if not self.staged and outputs == 1:
            return self.found.models
        count = len(self.batch.streams)
        selected = np.zeros((count, outputs, len(catalogue)), np.bool_)
        coefficients, totals = np.zeros(selected.shape), np.zeros((2, count))
        for index in range(count):
            for output, estimate in enumerate(self.estimates(index)):
                places, values = estimate.subset_in(catalogue, self.procedure.signals)
                selected[index, output, places] = True
                coefficients[index, output, places] = values
                totals[:, index] += estimate.rss, estimate.score
        flat = selected.reshape(count, -1)
        return Models(flat, coefficients.reshape(count, -1), flat.sum(axis=1), *totals)


def _is_dynamic(batch: Batch) -> bool:
    return isinstance(batch.candidates, TermSet) and batch.candidates.history > 0
