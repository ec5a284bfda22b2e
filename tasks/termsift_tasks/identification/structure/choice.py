"""Choose the lags, the dead times and the degree from the training data.

The usual candidates come first, from each input's dead time on. If the data single out their best
model, it is the answer. Otherwise the candidates that its errors point to are tried, and if the
data single out no model, a committee is drawn from a ladder of many sets of candidates.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from termsift_tasks.algebra.problems import Problems
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.candidates.automatic import (
    AUTO,
    HINGED_LAGS,
    MEMBERS_LADDER,
    USUAL_LAGS,
    Automatic,
)
from termsift_tasks.candidates.family import Batch, Family
from termsift_tasks.candidates.hinges import Hinges
from termsift_tasks.candidates.polynomial import Polynomial
from termsift_tasks.candidates.rates import Rates
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.identification.estimate import SHORT, Estimate, OutputTask
from termsift_tasks.identification.judging.election import Ladder
from termsift_tasks.identification.judging.feedback import find_controllers
from termsift_tasks.identification.judging.verdict import (
    is_short_and_white,
    is_singled_out,
    judge,
    without_other_outputs,
)
from termsift_tasks.identification.ode.procedure import FlowProcedure
from termsift_tasks.identification.procedure import Identification, Procedure
from termsift_tasks.identification.stages.noise_search import refitted
from termsift_tasks.identification.stages.offsets import (
    large_centres,
    size_without_offsets,
    with_shifted,
)
from termsift_tasks.identification.stages.outliers import set_aside_outliers
from termsift_tasks.identification.structure.centring import centres_of, uncentred
from termsift_tasks.identification.structure.dead_times import (
    MOST_ROWS,
    OUTPUT_LAGS,
    SCREEN,
    SHORT_DEAD_TIME,
    Screening,
    by_free_run,
    screen,
)
from termsift_tasks.identification.structure.screening import active_factors
from termsift_tasks.recording import Layout, Recording, whole_rows
from termsift_tasks.search.constraints import is_among
from termsift_tasks.search.forward import FIRST_MINIMUM, OLS, StoppingRule, select_forward
from termsift_tasks.search.limit_settings import owner_and_term
from termsift_tasks.search.method import Method
from termsift_tasks.sources.equation import parse_term
from termsift_tasks.streams import Streams
from termsift_tasks.terms import Factor, term_name

PROBED_ROWS = 1000  # a true model is first looked for on so many
FEWEST_ROWS_KEPT = 0.6  # longer lags may cost rows, at the start and at gaps
LONG_DEAD_TIME = 8  # the ladder reaches past a shorter one

Progress = Callable[[str], None]


def procedure_for(
    family: Family, layout: Layout, catalogue: Catalogue, method: Method
) -> Procedure:
    """`catalogue` is the family's."""
    if isinstance(family, Automatic):
        return AutomaticProcedure(family, layout, catalogue, method)
    if isinstance(family, Rates):
        return FlowProcedure(catalogue, method, layout)
    return Procedure(catalogue, method, layout.signals, layout.outputs)


class AutomaticProcedure(Procedure):
    """Gives each recording its own candidates. The catalogue only lists a study's terms."""

    def __init__(
        self, family: Automatic, layout: Layout, listed: Catalogue, method: Method
    ) -> None:
        general = replace(method, exclude=(), bounds=None)
        super().__init__(listed, general, layout.signals, layout.outputs)
        _check_spelling(method.bounds or (), layout)
        self.family, self.layout, self.method = family, layout, method
        if method.tune == "fresh":
            raise TermsiftError(
                'tune = "fresh" needs fixed lags and degree. Give them, or use "cv".'
            )

    def seconds(self) -> float:
        return 10 * super().seconds()

    def identify(
        self, batch: Batch, fresh: Sequence[Problems] = (), progress: Progress = lambda step: None
    ) -> Identification:
        staged = [
            _Choice(self, batch, index, progress).best() for index in range(len(batch.streams))
        ]
        return Identification(self, batch, [], staged)


@dataclass(frozen=True, eq=False)
class _Data:
    """One recording, on which any set of candidates can be placed."""

    values: Floats
    layout: Layout
    is_fitted: Flags  # by sample
    count: int  # of the samples that are fitted, or that supply the first lags
    breaks: Flags
    weights: Floats | None
    streams: Streams
    may_hide: bool
    groups: Ints | None
    has_clock: bool

    @classmethod
    def of(cls, automatic: AutomaticProcedure, batch: Batch, index: int) -> _Data:
        values, layout = automatic.signals_of(batch, index), automatic.layout
        is_fitted, count = np.ones(layout.samples, np.bool_), layout.samples
        if batch.rows is not None:
            assert batch.candidates is not None
            history = batch.candidates.history
            # A row that only lacked lags here may have them among other candidates.
            is_fitted[history + whole_rows(values, history)] = False
            is_fitted[history + batch.rows[index]] = True
            is_fitted &= True if batch.weights is None else batch.weights > 0
            count = history + len(batch.rows[index])
        breaks, streams = (
            Recording(values, 0, breaks=batch.breaks).breaks,
            batch.streams.of(slice(index, index + 1)),
        )
        return cls(
            values,
            layout,
            is_fitted,
            count,
            breaks,
            batch.weights,
            streams,
            automatic.models_noise,
            batch.groups,
            batch.has_clock,
        )

    def rows(self, history: int, signals: Sequence[int]) -> Ints:
        whole = Recording(self.values, history, breaks=self.breaks)
        rows = whole.rows_to_fit(signals, self.layout.outputs, self.may_hide)
        return rows[self.is_fitted[history + rows]]

    def rows_of(self, family: Polynomial) -> Ints:
        return self.rows(family.history(self.layout), family.signals_read(self.layout))

    def keeps_rows(self, family: Polynomial) -> bool:
        return len(self.rows_of(family)) >= FEWEST_ROWS_KEPT * self.count

    def regression(
        self, family: Polynomial, method: Method, most_rows: int | None = None
    ) -> tuple[Procedure, Batch]:
        rows = self.rows_of(family)[:most_rows]
        is_whole = len(rows) == self.layout.samples - family.history(self.layout)
        batch = family.batch(
            self.values[None], self.layout, self.streams, None if is_whole else rows[None]
        )
        procedure = _procedure(family, self.layout, len(rows), method)
        batch = batch._replace(weights=self.weights, breaks=self.breaks)
        return procedure, batch._replace(groups=self.groups, has_clock=self.has_clock)

    def task(
        self, family: Polynomial, method: Method, output: int, most_rows: int | None = None
    ) -> OutputTask:
        procedure, batch = self.regression(family, method, most_rows)
        return procedure.task(batch, 0, output)

    def without_outliers(self, estimates: Iterable[Estimate]) -> _Data:
        values = self.values
        for estimate in estimates:
            values = np.where(np.isnan(estimate.task.recording.values), np.nan, values)
        return replace(self, values=values)


class _Choice:
    def __init__(
        self, automatic: AutomaticProcedure, batch: Batch, index: int, progress: Progress
    ) -> None:
        self.family, self.layout, self.method = automatic.family, automatic.layout, automatic.method
        self.data, self.progress = _Data.of(automatic, batch, index), progress
        self.judges, self.outputs = automatic.judges(batch), self.layout.outputs
        self.required = self.method.required(self.layout.signals[: self.outputs])
        self.finds_outliers = automatic.models_noise and self.method.noise == "auto"

    def best(self) -> list[Estimate]:
        self.progress("finding the dead times")
        clean, controllers = self._clean(), find_controllers(self.data.values, self.outputs)
        controlled = {controller.input for controller in controllers if controller.is_certain}
        if (suspected := {controller.input for controller in controllers}) != controlled:
            # Withholding u[t] would ruin a plant that responds at once, so only a truth may do so.
            family = self._usual(self._screen(clean, suspected).firsts)
            estimates = self._refined(family, PROBED_ROWS) if self.data.keeps_rows(family) else []
            if estimates and all(map(is_short_and_white, estimates)) and is_singled_out(estimates):
                controlled = suspected
        firsts, screened = self._screen(clean, controlled)
        usual = self._usual(firsts)
        if not self.data.keeps_rows(usual):
            usual = self._usual(firsts := [min(first, 1) for first in firsts])
        if self.family.is_crowded(self.layout, firsts):
            usual = self._narrowed(clean, firsts) or usual
        self.progress("looking for a model that explains the data")
        ladder = self._usable(self.data, self.family.ladder(self.layout, firsts))
        family, estimates = self._explaining(usual, ladder, screened)
        is_probe = self.data.count > PROBED_ROWS
        if not self.judges:
            return self._refined(family) if is_probe else estimates
        if is_probe and not firsts:
            estimates, is_probe = self._refined(family), False
        elif is_probe and is_singled_out(estimates):
            estimates, is_probe = self._confirmed(family, estimates), False
        if is_probe:
            estimates = [self._on_all_rows(family, estimate) for estimate in estimates]
        near = [
            first if first >= LONG_DEAD_TIME else int(signal in controlled)
            for signal, first in enumerate(firsts, self.outputs)
        ]
        judged = judge(estimates, partial(self._members_ladder, firsts, near))
        if is_probe and not any(estimate.held_out for estimate in judged):
            return [
                estimate._replace(reason=judged[0].reason) for estimate in self._refined(family)
            ]
        return judged

    def _usual(self, firsts: list[int]) -> Polynomial:
        """The usual candidates, with the lags of any terms that the model must have."""
        usual, (names, _, outputs, _) = self.family.usual(self.layout, firsts), self.layout
        needed = {f.argument for name in self.required for f in parse_term(name, names, outputs)}
        return [*self._with_lags(usual, {f for f in needed if f.signal >= 0}), usual][0]

    def _narrowed(self, data: _Data, firsts: list[int]) -> Polynomial | None:
        """The usual candidates of only the inputs that matter, if some do."""
        self.progress("finding the inputs that matter")
        layout = self.layout
        linear = self.family.with_lags(layout, USUAL_LAGS, 1, firsts)
        if not data.keeps_rows(linear):
            return None
        recording = Recording(data.values, linear.history(layout), data.rows_of(linear)[:MOST_ROWS])
        lagged = sorted({factor.argument for factor in linear.factors(layout)})
        active = active_factors(recording, lagged, self.outputs, data.streams)
        if all(factor.signal < self.outputs for factor in active):
            return None
        narrow = self.family.narrowed(layout, firsts, active)
        return narrow if narrow and self._usable(data, [narrow]) else None

    def _usable(self, data: _Data, rungs: Iterable[Polynomial]) -> list[Polynomial]:
        """The sets of candidates that the data can support, and the method's settings too."""
        rungs = filter(data.keeps_rows, rungs)
        if not (self.required or self.method.n_terms):
            return list(rungs)
        catalogues = ((rung, rung.catalogue(data.layout, 0)) for rung in rungs)
        return [
            rung
            for rung, catalogue in catalogues
            if len(catalogue) > (self.method.n_terms or 0)
            and all(is_among(name, catalogue.names) for name in self.required)
        ]

    def _explaining(
        self, usual: Polynomial, ladder: list[Polynomial], screened: set[Factor]
    ) -> tuple[Polynomial, list[Estimate]]:
        """The usual candidates, or others if the errors of their model point to them."""
        family, estimates = usual, self._refined(usual, PROBED_ROWS)
        largest = max(map(size_without_offsets, estimates))
        if all(estimate.is_exact for estimate in estimates) or largest > SHORT + 5:
            return family, estimates
        rungs = [*ladder, *self._with_lags(usual, screened)]
        for _ in range(2):
            centres = large_centres(estimates[0].task)
            gains = [max(self._gain(e, rung, centres) for e in estimates) for rung in rungs]
            if max(gains, default=0) <= 0:
                break
            # Larger sets hold the same terms, and pay more for them.
            rung = rungs.pop(int(np.argmax(gains)))
            others = self._refined(rung, PROBED_ROWS)
            if _score_by_row(others) >= _score_by_row(estimates):
                break
            family, estimates = rung, others
        return family, estimates

    def _gain(self, estimate: Estimate, family: Polynomial, centres: Floats) -> float:
        """What the criterion would gain by explaining a model's errors with these candidates."""
        if family.terms(self.layout).terms is estimate.task.catalogue.products or estimate.is_exact:
            return 0.0
        recording, history = estimate.task.recording, family.history(self.layout)
        is_kept = np.isin(
            recording.samples, history + replace(self.data, values=recording.values).rows_of(family)
        )
        if is_kept.sum() < 2:
            return 0.0
        centred = recording.with_values(recording.values - centres[:, None])
        problems = centred.with_samples(recording.samples[is_kept], history).problems(
            family.terms(self.layout)
        )
        problems = problems._replace(targets=estimate.errors()[None, is_kept].copy())
        method = OLS(criterion="ebic", max_terms=4)
        rules = _procedure(family, self.layout, int(is_kept.sum()), method).rules
        paths = select_forward(problems, rules, StoppingRule(FIRST_MINIMUM, True))[1]
        return float(paths.score[0, 0] - np.nanmin(paths.score[0]))

    def _refined(self, family: Polynomial, most_rows: int | None = None) -> list[Estimate]:
        procedure, batch = self.data.regression(family, self.method, most_rows)
        return procedure.refine(procedure.search(batch).first_estimates(0))

    def _confirmed(self, family: Polynomial, probed: list[Estimate]) -> list[Estimate]:
        """Search again on all the rows. A model that grows far longer would not stand anyway."""
        procedure, batch = self.data.regression(family, self.method)
        largest = 2 * max(SHORT, *(len(estimate.chosen) for estimate in probed))
        tasks = (procedure.task(batch, 0, output) for output in range(self.outputs))
        return procedure.refine([task.at_most(largest).search() for task in tasks])

    def _on_all_rows(self, family: Polynomial, probed: Estimate) -> Estimate:
        """The same terms and kind of noise, beside the outliers that a quick search finds."""
        task = self.data.task(family, self.method, probed.task.output)
        if self.finds_outliers:
            found = set_aside_outliers(task.at_most(2 * SHORT).quickly().search())
            task = self.data.without_outliers([found]).task(family, self.method, task.output)
        if probed.task.keeps_centres:
            task = with_shifted(task, probed.task.terms, probed.task.catalogue)
        return refitted(probed, task, 0)

    def _members_ladder(self, firsts: list[int], near: list[int], winner: Estimate) -> Ladder:
        """List one output's sets of candidates, centred unless the settings name some terms."""
        output, method, names = winner.task.output, self.method, self.layout.signals
        self.progress(f"comparing free runs of {names[output]}")
        data = self.data.without_outliers([winner])
        method = replace(method, criterion="mdl")  # only the free runs are compared
        if method.names_terms or self.family.functions:
            rungs = self._usable(data, self.family.ladder(data.layout, near, MEMBERS_LADDER))
            tasks = [without_other_outputs(data.task(rung, method, output)) for rung in rungs]
            return Ladder(tasks or [without_other_outputs(winner.task)], firsts)
        signals = [output, *range(self.outputs, len(names))]
        centres = centres_of(data.values[signals])
        layout = Layout(tuple(names[signal] for signal in signals), self.layout.samples)
        data = replace(data, values=data.values[signals] - centres[:, None], layout=layout)
        rungs = list(self.family.ladder(layout, near, MEMBERS_LADDER))
        if self.family.degree == AUTO:
            plain = self.family.ladder(layout, near, {1: HINGED_LAGS})
            rungs += [Hinges.like(rung, data.values) for rung in plain]
        method = replace(method, constant="forced")
        if not (tasks := [data.task(rung, method, 0) for rung in self._usable(data, rungs)]):
            return Ladder([without_other_outputs(winner.task)])
        restore = partial(
            uncentred, centres=centres, signals=signals, whole=winner.task, names=names
        )
        return Ladder(tasks, firsts, restore)

    def _with_lags(self, usual: Polynomial, screened: set[Factor]) -> list[Polynomial]:
        """The usual candidates, with the few further lags that stand out, if there are any."""
        lagged = {factor.argument for factor in usual.factors(self.layout)}
        if not 0 < len(screened - lagged) <= 4:
            return []
        names = self.layout.signals
        lags = [
            tuple(sorted(f.lag for f in lagged | screened if f.signal == s))
            for s in range(len(names))
        ]
        wider = usual
        if self.family.output_lags == AUTO:
            wider = replace(wider, output_lags=tuple(sorted({*sum(lags[: self.outputs], ())})))
        if self.family.input_lags == AUTO:
            wider = replace(
                wider, input_lags=dict(list(zip(names, lags, strict=True))[self.outputs :])
            )
        return [wider] if wider != usual and self.data.keeps_rows(wider) else []

    def _clean(self) -> _Data:
        """The data to screen. One wrong sample can hide every dead time."""
        data, short = self.data, Polynomial(output_lags=2, input_lags=2)
        if not (self.finds_outliers and data.keeps_rows(short)):
            return data
        procedure, batch = data.regression(short, SCREEN)
        found = procedure.search(batch).first_estimates(0)
        return data.without_outliers(map(set_aside_outliers, found))

    def _screen(self, data: _Data, controlled: set[int]) -> Screening:
        read = self.family.signals_read(self.layout)
        history = min(OUTPUT_LAGS, data.count // 8)
        while len(rows := data.rows(history, read)) < FEWEST_ROWS_KEPT * data.count and history:
            history //= 2
        if history < 2 or len(rows) < 2:
            return Screening([1] * (len(data.values) - self.outputs), set())
        recording = Recording(data.values, history, rows)
        found = screen(recording, self.outputs, read, controlled, data.streams)
        if max(found.firsts, default=0) < SHORT_DEAD_TIME or self.family.input_lags != AUTO:
            return found
        names = self.layout.signals[self.outputs :]
        lags = {name: first + 1 for name, first in zip(names, found.firsts, strict=True)}
        if not data.keeps_rows(family := Polynomial(output_lags=2, input_lags={**lags})):
            return found
        tasks = (data.task(family, SCREEN, output, MOST_ROWS) for output in range(self.outputs))
        with np.errstate(all="ignore"):
            firsts = [by_free_run(task, found.firsts) for task in tasks]
        return found._replace(firsts=np.min(firsts, axis=0).tolist())


def _check_spelling(names: Iterable[str], layout: Layout) -> None:
    """No list of candidates is there to look them up in, and a mistyped one would be ignored."""
    for name in names:
        text = owner_and_term(name, layout.signals[: layout.outputs])[1]
        known = term_name(parse_term(text, layout.signals, layout.outputs), layout.signals)
        if not is_among(text, (known,)):
            raise unknown("term", text, [known])


def _score_by_row(estimates: list[Estimate]) -> float:
    return sum(estimate.score / estimate.task.rules.rows for estimate in estimates)


def _procedure(family: Polynomial, layout: Layout, rows: int, method: Method) -> Procedure:
    catalogue = family.catalogue(layout, rows)
    excluded = tuple(name for name in method.exclude if is_among(name, catalogue.names))
    method = method.with_bounds_among(catalogue.names, layout.signals[: layout.outputs])
    return procedure_for(family, layout, catalogue, replace(method, exclude=excluded))
