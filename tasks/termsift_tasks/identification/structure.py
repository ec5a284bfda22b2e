"""Choose the lags, the dead times and the degree from the training data.

The usual candidates come first, from each input's dead time on. If their best model leaves nothing
to explain, it is the answer. Otherwise the candidates that its errors point to are tried, and if
no model explains the data, every size of a ladder goes into a contest of free runs.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from termsift_tasks.algebra.problems import Problems
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.candidates.automatic import Automatic
from termsift_tasks.candidates.family import Batch, Family
from termsift_tasks.candidates.polynomial import Polynomial
from termsift_tasks.catalogue import Catalogue, plain_catalogue
from termsift_tasks.errors import TermsiftError
from termsift_tasks.identification.estimate import Estimate, Task
from termsift_tasks.identification.judging import SPARSE, hold_contest, lead_to_beat, may_be_true
from termsift_tasks.identification.outliers import set_aside_outliers
from termsift_tasks.identification.procedure import Identification, Procedure
from termsift_tasks.recording import Layout, Recording, whole_rows
from termsift_tasks.search.exchange import Exchange
from termsift_tasks.search.forward import FIRST_MINIMUM, OLS, Stop, select_forward
from termsift_tasks.search.method import Method, place_of
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import Factor, Term

LONGEST_DEAD_TIME, SAMPLES_PER_DEAD_TIME = 100, 8
SCREENED_OUTPUT_LAGS = 8
PROBED_ROWS = 1000  # a true model is first looked for on so many
FEWEST_ROWS_KEPT = 0.6  # longer lags may cost rows, at the start and at gaps
LONG_DEAD_TIME = 8  # the ladder reaches past a shorter one
SCREEN = Exchange(criterion="ebic", effort=0.2, runners_up=0, constant="forced")

Progress = Callable[[str], None]


def procedure_for(
    family: Family, layout: Layout, catalogue: Catalogue, method: Method
) -> Procedure:
    """`catalogue` is the family's."""
    if isinstance(family, Automatic):
        return AutomaticProcedure(family, layout, catalogue, method)
    return Procedure(catalogue, method, layout.signals, layout.outputs)


class AutomaticProcedure(Procedure):
    """Its own catalogue only lists terms for a study. Each recording gets its own candidates."""

    def __init__(
        self, family: Automatic, layout: Layout, listed: Catalogue, method: Method
    ) -> None:
        super().__init__(listed, replace(method, exclude=()), layout.signals, layout.outputs)
        self.family, self.layout, self.method = family, layout, method
        if method.tune == "fresh":
            raise TermsiftError(
                'tune = "fresh" needs fixed lags and degree. Give them, or use "cv".'
            )

    def seconds(self) -> float:
        return 10 * super().seconds()

    def identify(
        self, batch: Batch, fresh: Problems | None = None, progress: Progress = lambda step: None
    ) -> Identification:
        staged = [
            _Choice(self, batch, index, progress).best() for index in range(len(batch.streams))
        ]
        return Identification(self, batch, [], staged)


class _Choice:
    def __init__(
        self, automatic: AutomaticProcedure, batch: Batch, index: int, progress: Progress
    ) -> None:
        self.family, self.layout, self.method = automatic.family, automatic.layout, automatic.method
        self.values, self.weights, self.progress = (
            automatic.signals_of(batch, index),
            batch.weights,
            progress,
        )
        self.streams, self.outputs = batch.streams.of(slice(index, index + 1)), self.layout.outputs
        assert batch.candidates is not None
        self.is_fitted = np.ones(self.layout.samples, np.bool_)  # by sample
        self.rows = self.layout.samples
        if batch.rows is not None:
            history = batch.candidates.history
            # A row that only lacked lags here may have them among other candidates.
            self.is_fitted[history + whole_rows(self.values, history)] = False
            self.is_fitted[history + batch.rows[index]] = True
            self.rows = history + len(batch.rows[index])
            if batch.weights is not None:
                self.is_fitted &= batch.weights > 0
        self.judges, self.may_hide = automatic.judges(batch), automatic.models_noise
        self.breaks = Recording(self.values, 0, breaks=batch.breaks).breaks

    def best(self) -> list[Estimate]:
        self.progress("finding the dead times")
        firsts, screened = self._screen()
        usual = self.family.usual(self.layout, firsts)
        if not self._keeps_rows(usual):
            usual = self.family.usual(self.layout, [1] * len(firsts))
        self.progress("looking for a model that explains the data")
        family, estimates = self._explaining(usual, self._ladder(firsts), screened)
        if self.rows > PROBED_ROWS and (not self.judges or all(map(may_be_true, estimates))):
            estimates = self._refined(family, self.rows)
        if not self.judges:
            return estimates
        if all(map(may_be_true, estimates)):
            return [estimate._replace(reason="adequate") for estimate in estimates]
        ladder = self._ladder([first if first >= LONG_DEAD_TIME else 0 for first in firsts])
        return [self._contest(own, family, ladder or [family]) for own in estimates]

    def _ladder(self, firsts: list[int]) -> list[Polynomial]:
        """The sets of candidates that the data can support, and the method's settings too."""
        rungs = filter(self._keeps_rows, self.family.ladder(self.layout, firsts))
        if not (self.method.include or self.method.n_terms):
            return list(rungs)
        catalogues = ((rung, rung.catalogue(self.layout, 0)) for rung in rungs)
        return [
            rung
            for rung, catalogue in catalogues
            if len(catalogue) > (self.method.n_terms or 0)
            and all(_is_among(name, catalogue) for name in self.method.include)
        ]

    def _explaining(
        self, usual: Polynomial, ladder: list[Polynomial], screened: set[Factor]
    ) -> tuple[Polynomial, list[Estimate]]:
        """The usual candidates, or others if the errors of their model point to them."""
        family, estimates = usual, self._refined(usual, PROBED_ROWS)
        if (
            all(own.is_exact for own in estimates)
            or max(len(e.chosen) for e in estimates) > SPARSE + 5
        ):
            return family, estimates
        rungs = [*ladder, *self._with_lags(usual, screened)]
        for _ in range(2):
            gains = [max(self._gain(own, rung) for own in estimates) for rung in rungs]
            if max(gains, default=0) <= 0:
                break
            # Larger sets hold the same terms, and pay more for them.
            rung = rungs.pop(int(np.argmax(gains)))
            others = self._refined(rung, PROBED_ROWS)
            if _score_by_row(others) >= _score_by_row(estimates):
                break
            family, estimates = rung, others
        return family, estimates

    def _gain(self, estimate: Estimate, family: Polynomial) -> float:
        """What the criterion would gain by explaining a model's errors with these candidates."""
        if family.terms(self.layout) is estimate.task.candidates or estimate.is_exact:
            return 0.0
        own, history = estimate.task.recording, family.history(self.layout)
        rows = self._rows(history, family.signals_read(self.layout), own.values)
        is_kept = np.isin(own.samples, history + rows)
        terms, rows = family.terms(self.layout), own.samples[is_kept] - history
        problems = Recording(own.values, history, rows).problems(terms)
        problems = problems._replace(targets=estimate.errors()[None, is_kept].copy())
        rules = _procedure(family, self.layout, len(rows), OLS(criterion="ebic", max_terms=4)).rules
        paths = select_forward(problems, rules, Stop(FIRST_MINIMUM, True))[1]
        return float(paths.score[0, 0] - np.nanmin(paths.score[0]))

    def _contest(self, winner: Estimate, family: Polynomial, ladder: list[Polynomial]) -> Estimate:
        self.progress(f"comparing free runs of {self.layout.signals[winner.task.output]}")
        output, is_probe = winner.task.output, self.rows > PROBED_ROWS
        task = winner.task
        if is_probe:
            task = self._task(family, self.values, output)
            if self.method.noise == "auto":
                task = task._replace(
                    recording=set_aside_outliers(
                        task.at_most(2 * SPARSE).quickly().search()
                    ).task.recording
                )
                task = self._task(family, task.recording.values, output)
        tasks = [self._task(rung, task.recording.values, output) for rung in ladder]
        chosen = hold_contest(winner._replace(task=task), tasks, self.outputs, lead_to_beat(winner))
        if is_probe and chosen.reason not in ("outdone", "replaced"):
            return self._refined(family, self.rows)[output]._replace(reason=chosen.reason)
        return chosen

    def _refined(self, family: Polynomial, most_rows: int) -> list[Estimate]:
        procedure, batch = self._regression(family, self.values, most_rows)
        return procedure.refine(procedure.search(batch).first_estimates(0))

    def _task(self, family: Polynomial, values: Floats, output: int) -> Task:
        procedure, batch = self._regression(family, values, self.rows)
        return procedure.task(batch, 0, output)

    def _regression(
        self, family: Polynomial, values: Floats, most_rows: int
    ) -> tuple[Procedure, Batch]:
        rows = self._rows(family.history(self.layout), family.signals_read(self.layout), values)
        is_whole = len(rows[:most_rows]) == self.layout.samples - family.history(self.layout)
        batch = family.batch(
            values[None], self.layout, self.streams, None if is_whole else rows[None, :most_rows]
        )
        procedure = _procedure(family, self.layout, min(len(rows), most_rows), self.method)
        return procedure, batch._replace(weights=self.weights, breaks=self.breaks)

    def _rows(self, history: int, signals: Sequence[int], values: Floats) -> Ints:
        whole = Recording(values, history, breaks=self.breaks)
        rows = whole.rows_to_fit(signals, self.outputs, self.may_hide)
        return rows[self.is_fitted[history + rows]]

    def _keeps_rows(self, family: Polynomial) -> bool:
        rows = self._rows(
            family.history(self.layout), family.signals_read(self.layout), self.values
        )
        return len(rows) >= FEWEST_ROWS_KEPT * self.rows

    def _with_lags(self, usual: Polynomial, screened: set[Factor]) -> list[Polynomial]:
        """The usual candidates, with the few further lags that stand out, if there are any."""
        lagged = {factor.argument for factor in usual.factors(self.layout)}
        if not 0 < len(screened - lagged) <= 4:
            return []
        lags = [
            tuple(sorted(f.lag for f in lagged | screened if f.signal == s))
            for s in range(len(self.values))
        ]
        wider = usual
        if self.family.output_lags == "auto":
            wider = replace(wider, output_lags=tuple(sorted({*sum(lags[: self.outputs], ())})))
        if self.family.input_lags == "auto":
            wider = replace(
                wider,
                input_lags=dict(
                    zip(self.layout.signals[self.outputs :], lags[self.outputs :], strict=True)
                ),
            )
        return [wider] if wider != usual and self._keeps_rows(wider) else []

    def _without_outliers(self) -> Floats:
        """Those that a short linear model finds. One wrong sample can hide every dead time."""
        if not (self.may_hide and self.method.noise == "auto"):
            return self.values
        family = Polynomial(output_lags=2, input_lags=2)
        if not self._keeps_rows(family):
            return self.values
        values = self.values
        rows = self._rows(2, family.signals_read(self.layout), values)
        procedure = _procedure(family, self.layout, len(rows), SCREEN)
        batch = family.batch(values[None], self.layout, self.streams, rows[None])
        for estimate in procedure.search(batch._replace(breaks=self.breaks)).first_estimates(0):
            is_lost = np.isnan(set_aside_outliers(estimate).task.recording.values)
            values = np.where(is_lost, np.nan, values)
        return values

    def _screen(self) -> tuple[list[int], set[Factor]]:
        """Each input's first lag, and the lags that matter in a long linear model with squares."""
        signals, inputs = range(len(self.values)), range(self.outputs, len(self.values))
        longest = min(LONGEST_DEAD_TIME, self.rows // SAMPLES_PER_DEAD_TIME)
        read, values = self.family.signals_read(self.layout), self._without_outliers()
        while (
            longest
            and len(rows := self._rows(longest, read, values)) < FEWEST_ROWS_KEPT * self.rows
        ):
            longest //= 2
        if longest < 2:
            return [1] * len(inputs), set()
        centred = values - np.nanmean(values[:, longest + rows], axis=1, keepdims=True)
        recording = Recording(centred, longest, rows[: 4 * PROBED_ROWS])
        past: list[Term] = [
            (Factor(s, lag),)
            for s in signals
            for lag in range(1, 1 + min(longest, SCREENED_OUTPUT_LAGS))
            if s in read
        ]
        earliest = {s: int(self._is_fed_back(recording, past, s)) for s in inputs if s in read}
        terms: list[Term] = [
            (Factor(s, lag),) for s in range(self.outputs) for lag in range(1, 1 + min(longest, 24))
        ]
        terms += [
            (Factor(s, lag),) * power
            for s, first in earliest.items()
            for lag in range(first, longest + 1)
            for power in (1, 2)
        ]
        screened = {
            term[0]
            for output in range(self.outputs)
            for term in self._significant(recording, terms, output)
        }
        firsts = [min((f.lag for f in screened if f.signal == s), default=1) for s in inputs]
        # A dead time that is no whole number of samples shows weakly one lag earlier.
        return [0 if first == 0 else 1 if first <= 3 else first - 1 for first in firsts], screened

    def _is_fed_back(self, recording: Recording, past: list[Term], signal: int) -> bool:
        """Whether an input follows the outputs. Its present value is then their effect."""
        significant = self._significant(recording, past, signal)
        return any(term[0].signal < self.outputs for term in significant)

    def _significant(self, recording: Recording, terms: list[Term], target: int) -> list[Term]:
        problems = recording.problems(TermSet([(), *terms], recording.history), target)
        rules = SCREEN.rules(plain_catalogue([""] * len(terms), recording.rows))
        selected = SCREEN.search(problems, rules, self.streams).models.selected[0]
        return [terms[j] for j in np.flatnonzero(selected[1:])]


def _score_by_row(estimates: list[Estimate]) -> float:
    return sum(own.score / own.task.rules.rows for own in estimates)


def _procedure(family: Polynomial, layout: Layout, rows: int, method: Method) -> Procedure:
    catalogue = family.catalogue(layout, rows)
    excluded = tuple(name for name in method.exclude if _is_among(name, catalogue))
    return procedure_for(family, layout, catalogue, replace(method, exclude=excluded))


def _is_among(name: str, catalogue: Catalogue) -> bool:
    try:
        return place_of(name, catalogue.names) >= 0
    except TermsiftError:
        return False
