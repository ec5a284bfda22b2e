"""A model's terms on other data, through the stages that fitted them the first time."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from termsift_tasks.candidates.family import Batch
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.identification.estimate import Estimate, OutputTask, Subset
from termsift_tasks.identification.judging.election import Election, Ladder
from termsift_tasks.identification.judging.finalists import ITERATIONS, Finalist, Fold, fit_free_run
from termsift_tasks.identification.likelihood.fitter import Fitter
from termsift_tasks.identification.likelihood.whitening import NO_COLOUR
from termsift_tasks.identification.procedure import Procedure
from termsift_tasks.models.committee import Committee, Panel
from termsift_tasks.models.model import Equation, Model
from termsift_tasks.recording import Layout, Recording
from termsift_tasks.search.method import Method
from termsift_tasks.streams import Streams
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import Term, term_name


def refit(model: Model, recording: Recording, layout: Layout, method: Method) -> list[Estimate]:
    """Refit each output. `recording` has the model's history, `method` noise and bounds.

    A term that these data cannot tell from the others is left out.
    """
    equations = model.equations
    if isinstance(model, Committee):
        lasts = ((panel.members[0], panel.members[-1]) for panel in model.panels)
        equations = tuple((first if last.weight else last).equation for first, last in lasts)
    procedure, tasks = _tasks(dict(enumerate(equations)), recording, layout, method)
    estimates = procedure.refine([task.search() for task in tasks])
    if not isinstance(model, Committee):
        return estimates
    with np.errstate(all="ignore"):
        pairs = zip(model.panels, estimates, strict=True)
        return [_Reelection(panel, task, layout, method).outcome() for panel, task in pairs]


def _tasks(
    equations: dict[int, Equation], recording: Recording, layout: Layout, method: Method
) -> tuple[Procedure, list[OutputTask]]:
    """Make a task for each of some outputs, with its terms forced and no others offered."""
    terms = list(
        dict.fromkeys([(), *(term for equation in equations.values() for term in equation.terms)])
    )
    candidates, names = TermSet(terms, recording.history), layout.signals
    procedure = Procedure(
        Catalogue(
            tuple(term_name(t, names) for t in terms), tuple(map(len, terms)), recording.rows
        ),
        dataclasses.replace(method, bounds=None),
        names,
        layout.outputs,
    )
    read = sorted({*range(layout.outputs), *candidates.signals_read})
    rows = recording.rows_to_fit(read, layout.outputs, procedure.models_noise)
    recording = recording.with_samples(recording.history + rows)
    catalogue = dataclasses.replace(procedure.catalogue, rows=len(rows))
    problems, streams = recording.problems(candidates), Streams(0, np.arange(1))
    batch = Batch(problems, streams, recording.values[None], candidates, rows[None])
    tasks = []
    for output, equation in equations.items():
        present = {term_name(term, names) for term in equation.terms}
        settled = dataclasses.replace(
            method.for_output(names[: layout.outputs], output).with_bounds_among(tuple(present)),
            include=tuple(sorted(present)),
        )
        rules = settled.rules(catalogue)
        rules = rules._replace(
            free=np.zeros_like(rules.free),
            offered=rules.offered & ~rules.free,
            max_size=len(present),
            size_penalties=rules.size_penalties[: len(present) + 1],
        )
        task = procedure.task(batch._replace(breaks=recording.breaks), 0, output)
        tasks.append(task._replace(catalogue=catalogue, method=settled, rules=rules))
    return procedure, tasks


class _Reelection(Election):
    """The members keep their seats and their order. They are fitted and weighed again."""

    def __init__(self, old: Panel, winner: Estimate, layout: Layout, method: Method) -> None:
        self.equations = [member.equation for member in old.members if member.weight]
        task = winner.task
        tasks = [
            _tasks({task.output: equation}, task.recording, layout, method)[1][0]
            for equation in self.equations
        ]
        super().__init__(winner, Ladder(tasks))
        self._seats: dict[int, list[Finalist]] = {}

    def outcome(self) -> Estimate:
        """Each member is fitted to one step or to its free run, whichever does better."""
        rated = [self._rate(fold) for fold in self.folds]
        merits = np.array(
            [[[finalist.merit for finalist in pair] for pair in fold] for fold in rated]
        )
        ways = np.nan_to_num(np.log(merits), nan=np.inf).sum(axis=0).argmin(axis=1)
        for fold, pairs in zip(self.folds, rated, strict=True):
            seated = (pair[way] for pair, way in zip(pairs, ways, strict=True))
            usable = (finalist for finalist in seated if finalist.merit < np.inf)
            self._seats[id(fold)] = sorted(usable, key=lambda finalist: finalist.merit)
        leader, panel, held_out = self.panel()
        return leader._replace(reason="committee", panel=panel, held_out=held_out)

    def _rate(self, fold: Fold) -> list[tuple[Finalist, Finalist]]:
        plain = [
            fold.rate(task, fold.trained(task).least_squares([task.rules.forced]), False)[0]
            for task in fold.tasks
        ]
        pairs = []
        for finalist, equation in zip(plain, self.equations, strict=True):
            task, chosen = finalist.task, finalist.subset.chosen
            old = Subset(
                np.array([task.terms.places[t] for t in equation.terms]), equation.coefficients
            )
            fitter = Fitter([fold.trained(task)], "sensor", NO_COLOUR, ridge=fold.ridge(task))
            starts = old.carried_to(chosen), finalist.subset
            trials = (fit_free_run(fitter, start, 2 * ITERATIONS) for start in starts)
            best = min(trials, key=lambda trial: trial.score)
            pairs.append((finalist, fold.rate(task, [best.subset], True)[0]))
        return pairs

    def _seated(self, fold: Fold) -> list[Finalist]:
        return self._seats[id(fold)]

    def _standing(self, terms: Sequence[Term], weight: float) -> tuple[float, ...]:
        """The old place of the member that has these terms, and the fewest others."""
        having = ((len(e.terms), k) for k, e in enumerate(self.equations) if {*terms} <= {*e.terms})
        return min(having)[1:]
