"""What each stage of the procedure takes and gives."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from termsift_tasks.algebra.problems import (
    NO_FACTOR,
    Problems,
    predictions,
    take_rows,
    window_problems,
)
from termsift_tasks.algebra.qr import SMALLEST_RSS
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.candidates.automatic import OTHER
from termsift_tasks.candidates.family import Candidates
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.models.committee import HeldOut, Panel
from termsift_tasks.models.model import Equation, Noise
from termsift_tasks.models.shifts import without_shifts
from termsift_tasks.recording import Recording, whole_rows
from termsift_tasks.search.criteria import size_penalties
from termsift_tasks.search.exchange import Exchange
from termsift_tasks.search.limited import Search, fit_within_limits, search_within_limits
from termsift_tasks.search.method import Method
from termsift_tasks.search.results import (
    NO_TERM,
    SearchResult,
    fit_alternatives,
    fit_subsets,
    padded_lists,
)
from termsift_tasks.search.rules import Rules, criterion_value
from termsift_tasks.streams import Streams
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import Factor, Sum, term_name

EXACT_FIT = 1e-20  # the RSS, as a share of the output's squares
PILOT_TERMS = 5
SHORT = 15  # the most terms of an equation that could be a plant's true one


class Subset(NamedTuple):
    """Some of the candidates, in their order, with coefficients."""

    chosen: Ints
    coefficients: Floats

    def carried_to(self, chosen: Ints) -> Subset:
        """These coefficients for other terms, with zero for each that is new."""
        return Subset(chosen, (self.coefficients * (chosen[:, None] == self.chosen)).sum(axis=1))

    def replacing(self, candidates: range, others: Subset) -> Subset:
        """Put other terms in place of those that lie in a range of candidates."""
        before, after = np.searchsorted(self.chosen, (candidates.start, candidates.stop))
        pairs = zip(self, others, strict=True)
        parts: list[Any] = [np.concatenate([old[:before], new, old[after:]]) for old, new in pairs]
        return Subset(*parts)


class OutputTask(NamedTuple):
    """One output of one recording, with the candidates and the rules to explain it by."""

    recording: Recording
    candidates: Candidates | None
    problems: Problems  # a batch of one, unweighted
    catalogue: Catalogue
    method: Method
    rules: Rules
    streams: Streams
    output: int = 0
    roots: Floats | None = None  # by row: the square root of its weight
    weights: Floats | None = None  # by sample: the user's, which `roots` includes
    outputs: int = 1  # of the recording, whose other signals are inputs
    groups: Ints | None = None  # this and the next are as in `Batch`
    has_clock: bool = False
    is_quick: bool = False  # whether it searches with `Method.quick`

    @property
    def terms(self) -> TermSet:
        assert isinstance(self.candidates, TermSet)
        return self.candidates

    @property
    def can_simulate(self) -> bool:
        return isinstance(self.candidates, TermSet) and self.candidates.history > 0

    @property
    def keeps_centres(self) -> bool:
        """Whether its candidates are a polynomial's, with the signals' centres in the products."""
        if not (self.catalogue.products and self.can_simulate):
            return False
        return bool(self.terms.arrays.at.any() and not self.terms.arrays.functions.any())

    @property
    def inputs(self) -> range:
        return range(self.outputs, len(self.recording.values))

    @property
    def inputs_read(self) -> list[int]:
        return [signal for signal in self.terms.signals_read if signal >= self.outputs]

    @property
    def moments(self) -> tuple[float, float]:
        """The output's mean and variance."""
        target = self.problems.targets[0]
        mean = target.sum() / len(target)
        return mean, np.square(target - mean).sum() / len(target)

    @property
    def lacks_outputs(self) -> bool:
        """Whether some lagged value of its output is missing, where time runs on."""
        recording, output = self.recording, self.output
        if recording.rows + recording.history == recording.values.shape[1]:
            return bool(np.isnan(recording.values[output, : recording.history]).any())
        is_missing = np.isnan(recording.values[output]) & ~recording.breaks
        return bool(
            is_missing[recording.samples[0] - recording.history : recording.samples[-1]].any()
        )

    def feeds_back(self, chosen: Ints | slice = slice(None)) -> bool:
        """Whether any of these candidates reads the output."""
        return self.can_simulate and bool((self.terms.arrays.signals[chosen] == self.output).any())

    def search(self, start: Ints | None = None) -> Estimate:
        """Search by least squares. Only `exchange` can set out from given terms."""
        problems = weighted(self.problems, self.roots)
        method = self.method.quick if self.is_quick else self.method
        first: Search = method.search
        if start is not None and isinstance(method, Exchange):
            first = functools.partial(method.search, starts=padded_lists([start.tolist()]))
        found = search_within_limits(first, problems, self.rules, self.streams, method.search)
        return estimate_of(self, found, 0)

    def score(self, chosen: Ints, rss: float) -> float:
        """The criterion for a model with these terms and this RSS."""
        penalty = self.rules.term_penalties[chosen].sum()
        return criterion_value(self.rules, max(rss, SMALLEST_RSS), len(chosen), penalty)

    def quickly(self) -> OutputTask:
        """Return the task for a search that is one of many, and need not be thorough."""
        return self._replace(is_quick=True)

    def among(self, allowed: Flags) -> OutputTask | None:
        """Return the task with only these free candidates, or None if they are too few."""
        free = self.rules.free & allowed
        offered = free | (self.rules.offered & ~self.rules.free)
        count = int(offered.sum())
        rules = self.rules._replace(
            free=free,
            offered=offered,
            max_size=min(self.rules.max_size, count),
            size_penalties=self.rules.size_penalties[: count + 1],
        )
        return self._replace(rules=rules) if free.any() and count >= rules.min_size else None

    def at_most(self, size: int) -> OutputTask:
        """Allow no larger models than this, unless the user asked for them."""
        rules = self.rules
        largest = max(min(rules.max_size, size), rules.min_size, len(rules.forced), 1)
        return self._replace(rules=rules._replace(max_size=largest))

    def with_constant(self) -> OutputTask:
        forced, free = np.union1d(self.rules.forced, [0]), np.append(False, self.rules.free[1:])
        return self._replace(rules=self.rules._replace(forced=forced, free=free))

    def at_least(self, size: int) -> OutputTask:
        return self._replace(rules=self.rules._replace(min_size=size))

    def with_candidates(
        self, recording: Recording, candidates: TermSet, catalogue: Catalogue, roots: Floats | None
    ) -> OutputTask:
        """Move a settled model to other candidates, where no rule on its terms applies."""
        free = dataclasses.replace(
            self.method, include=(), exclude=(), n_terms=None, max_terms=None
        )
        return self._replace(
            recording=recording,
            candidates=candidates,
            problems=recording.problems(candidates, self.output),
            catalogue=catalogue,
            rules=free.rules(catalogue),
            roots=roots,
        )

    def on_rows(self, kept: Ints, values: Floats) -> OutputTask:
        """Keep only some rows, of a recording that may now lack more values."""
        recording = self.recording.with_values(values).with_samples(self.recording.samples[kept])
        roots = None if self.roots is None else self.roots[kept]
        return self._on(recording, take_rows(self.problems, kept[None]), roots)

    def with_hidden_lags(self) -> OutputTask:
        """Add the rows that lack nothing but lags of the output, which a filter can supply."""
        recording, history = self.recording, self.recording.history
        if not (self.feeds_back() and self.lacks_outputs):
            return self
        read = self.terms.signals_read
        samples = history + recording.unbroken_rows([s for s in read if s != self.output])
        samples = np.setdiff1d(samples, history + whole_rows(recording.values[read], history))
        is_added = (samples < recording.samples[-1]) & ~np.isnan(
            recording.values[self.output, samples]
        )
        if self.weights is not None:
            is_added &= self.weights[samples] > 0
        samples = np.union1d(recording.samples, samples[is_added])
        if len(samples) == recording.rows:
            return self
        recording = recording.with_samples(samples)
        roots = None if self.weights is None else np.sqrt(self.weights[samples])
        return self._on(recording, recording.problems(self.terms, self.output), roots)

    def _on(self, recording: Recording, problems: Problems, roots: Floats | None) -> OutputTask:
        rules, rows = self.rules, recording.rows
        rules = rules._replace(
            rows=rows,
            max_size=max(min(rules.max_size, rows - 1), rules.min_size, len(rules.forced)),
            size_penalties=size_penalties(self.method.criterion, rows, int(rules.offered.sum())),
        )
        return self._replace(recording=recording, problems=problems, roots=roots, rules=rules)

    def least_squares(self, subsets: Iterable[Ints]) -> list[Subset]:
        """Fit each distinct subset that has an allowed size."""
        sizes = range(self.rules.min_size, self.rules.max_size + 1)
        distinct = dict.fromkeys(tuple(sorted(s.tolist())) for s in subsets if len(s) in sizes)
        if not distinct:
            return []
        problems = weighted(self.problems, self.roots)
        fit = fit_alternatives if max(map(len, distinct)) > 2 * PILOT_TERMS else fit_subsets
        models = fit(problems, self.rules, padded_lists(list(distinct)))
        pairs = zip(models.selected, models.coefficients, strict=True)
        found = (Subset(np.flatnonzero(chosen), values[chosen]) for chosen, values in pairs)
        return [
            Subset(*fit_within_limits(problems, self.rules, subset.chosen)[:2])
            if self.rules.limits.size and self.rules.at_limits(*subset).any()
            else subset
            for subset in found
        ]


class Estimate(NamedTuple):
    """The model for a task so far."""

    task: OutputTask
    chosen: Ints  # among the candidates, in their order
    coefficients: Floats
    rss: float  # of the whitened errors
    score: float
    alternatives: Mapping[str, Ints] = {}  # other models that the search met, as padded lists
    noise: Noise = Noise()
    # These two are left out for plain least squares, and worked out if they are needed.
    whitened: Floats | None = None  # the errors by row, weighted
    covariance: Floats | None = None
    has_changing_variance: bool = False
    shared_sd: float = 0.0  # of the error that the rows of a group share
    reason: str = "search"  # why it was chosen
    panel: Panel | None = None  # if it only leads a committee
    held_out: HeldOut | None = None
    beaten: tuple[Estimate, ...] = ()  # the models that it was chosen over

    @property
    def equation(self) -> Equation:
        terms = self.task.terms.placed_terms(self.chosen)
        return Equation(terms, self.coefficients, self.sized_noise(), *self.task.moments)

    @property
    def subset(self) -> Subset:
        return Subset(self.chosen, self.coefficients)

    @property
    def factors(self) -> set[Factor]:
        return {factor for j in self.chosen.tolist() for factor in self.task.terms.terms[j]}

    @property
    def reads_other_outputs(self) -> bool:
        others = set(range(self.task.outputs)) - {self.task.output}
        return bool(others) and any(factor.signal in others for factor in self.factors)

    @property
    def names(self) -> list[str]:
        return [self.task.catalogue.names[j] for j in self.chosen.tolist()]

    @property
    def is_exact(self) -> bool:
        target = self.task.problems.targets[0]
        return bool(self.rss <= max(EXACT_FIT * np.square(target).sum(), SMALLEST_RSS))

    def sized_noise(self) -> Noise:
        """Return the noise model with the standard deviations that the errors show."""
        if not math.isnan(self.noise.sd):
            return self.noise
        errors = self.errors() if self.task.roots is None else self.errors() / self.task.roots
        freedom = max(len(errors) - len(self.chosen) - self.noise.order, 1)
        white_sd = math.sqrt(np.square(errors).sum() / freedom)
        sd = white_sd * math.hypot(1, *self.noise.moving_average)
        return self.noise._replace(sd=sd, white_sd=white_sd)

    def plain_sum(self) -> Sum:
        """Return the terms and coefficients, multiplied out if the products keep centres."""
        terms = self.task.terms.placed_terms(self.chosen)
        total = dict(zip(terms, self.coefficients.tolist(), strict=True))
        return without_shifts(total) if self.task.keeps_centres else total

    def subset_in(self, catalogue: Catalogue, signals: Sequence[str]) -> Subset:
        """Number the terms as a study does. One that its catalogue lacks is `OTHER`, or goes."""
        if catalogue is self.task.catalogue:
            return self.subset
        names, values = self.names, self.coefficients
        if self.task.keeps_centres:
            total = self.plain_sum()
            names, values = (
                [term_name(term, signals) for term in total],
                np.array([*total.values()]),
            )
        other = len(catalogue) - 1 if catalogue.names[-1] == OTHER else NO_TERM
        places = np.array([catalogue.places.get(name, other) for name in names], np.int64)
        return Subset(places[places != NO_TERM], values[places != NO_TERM])

    def met(self, kind: str) -> list[Ints]:
        lists = (terms[terms != NO_TERM] for terms in self.alternatives.get(kind, ()))
        return [terms for terms in lists if len(terms)]

    def lead(self) -> float:
        """Return how far the score beats the next model that the search met, if no larger."""
        met, terms = (
            [*self.met("runners_up"), *self.met("by_size")[len(self.chosen) - 2 :]],
            set(self.chosen.tolist()),
        )
        others = [t.tolist() for t in met if len(t) <= len(terms) and set(t.tolist()) != terms]
        if not others:
            return np.inf
        problems = weighted(self.task.problems, self.task.roots)
        return fit_subsets(problems, self.task.rules, padded_lists(others)).score.min() - self.score

    def pilot(self) -> Estimate:
        """A model whose errors show the noise. Many terms may have fitted the loud rows away."""
        small = [terms for terms in self.met("by_size") if len(terms) <= PILOT_TERMS]
        if len(self.chosen) <= 2 * PILOT_TERMS or not small:
            return self
        return Estimate(self.task, *self.task.least_squares(small[-1:])[0], np.inf, np.inf)

    def fitted(self, problems: Problems | None = None) -> Floats:
        """The sum of its terms on measured lags, by row."""
        problems = problems or self.task.problems
        narrow = problems._replace(offsets=problems.offsets[self.chosen])
        return predictions(narrow, self.coefficients[None])[0]

    def errors(self) -> Floats:
        """Return the errors by row, whitened and weighted."""
        if self.whitened is not None:
            return self.whitened
        errors = self.task.problems.targets[0] - self.fitted()
        return errors if self.task.roots is None else errors * self.task.roots


def estimate_of(task: OutputTask, found: SearchResult, index: int) -> Estimate:
    """Take one problem's result out of the search of a batch."""
    selected, coefficients, _, rss, score = (values[index] for values in found.models)
    chosen = np.flatnonzero(selected)
    met = {kind: lists[index] for kind, lists in found.alternatives.items()}
    return Estimate(task, chosen, coefficients[chosen], float(rss), float(score), met)


def weighted(problems: Problems, roots: Floats | None) -> Problems:
    """Make the roots of the weights one more factor of each candidate."""
    if roots is None:
        return problems
    count, rows = problems.targets.shape
    if problems.stride > 1:
        problems = take_rows(problems, np.arange(rows)[None])
    offsets = np.insert(problems.offsets, 0, problems.values.shape[1], axis=1)
    is_constant = offsets[:, -1] == NO_FACTOR
    offsets[is_constant] = offsets[is_constant, ::-1]
    values = np.hstack([problems.values, np.broadcast_to(roots, (count, rows))])
    return window_problems(values, offsets, problems.targets * roots)
