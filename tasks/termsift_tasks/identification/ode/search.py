"""Search for the terms of differential equations, all equations at once.

The method's own search runs on the regression near the present path. What it proposes is fitted,
and the lowest score wins.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra.problems import window_problems
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.candidates.rates import RateTable
from termsift_tasks.errors import TermsiftError
from termsift_tasks.identification.estimate import Estimate, OutputTask
from termsift_tasks.identification.ode.collocation import HIDDEN, Grid
from termsift_tasks.identification.ode.fitter import FlowFitter, Linearized, Path, squared_rates
from termsift_tasks.identification.ode.start import SPIKE, first_path, grid_of, spikes
from termsift_tasks.search.criteria import size_penalties
from termsift_tasks.search.results import fit_subsets, padded_lists
from termsift_tasks.search.rules import Rules

ROUNDS, REFINEMENTS = 8, 3
NEAR = 4.0  # a proposal that promises to come this near to the best score is fitted
WIDEST = 160  # candidates in one regression. Of more, each equation first picks its own.
NEARLY_ALL = 0.1  # of the noise inside is left, where faint terms explain it
RARER = 3.0  # each further factor makes a term so many times less likely, under `graded`


class FoundFlow(NamedTuple):
    fitter: FlowFitter
    path: Path
    covariance: Floats
    holds_inputs: bool
    close: list[Ints]  # other terms that fit almost as well, the best first


def search_flow(estimates: list[Estimate], recording: Floats) -> FoundFlow:
    """Search on from each equation's winner in the regression. The last signal is time."""
    task = estimates[0].task
    assert isinstance(task.candidates, RateTable)
    shifts = range(0, len(estimates) * len(task.catalogue), len(task.catalogue))
    start = np.concatenate(
        [shift + estimate.chosen for shift, estimate in zip(shifts, estimates, strict=True)]
    )
    found = []
    # Only the data can tell whether the inputs were held between their samples.
    for holds_inputs in (True, False)[: 1 + (len(recording) > len(estimates) + 1)]:
        grid = grid_of(recording, len(estimates), holds_inputs)
        search = _Search([estimate.task for estimate in estimates], task.candidates, grid)
        with np.errstate(all="ignore"):
            found.append((search.run(start), search, holds_inputs))
    path, search, holds_inputs = min(found, key=lambda outcome: outcome[0].score)
    if path.score == np.inf:
        raise TermsiftError("No equation can be fitted. Rescale the signals, or give more data.")
    with np.errstate(all="ignore"):
        path = search.without_outliers(path)
        close = sorted((s, k) for k, s in search.scores.items() if s < path.score + NEAR)
        others = [np.frombuffer(key, np.int64) for _, key in close if key != path.chosen.tobytes()]
        sharp = search.with_faint_terms(path)
    others = others if np.array_equal(sharp.chosen, path.chosen) else []
    return FoundFlow(search.fitter, sharp, search.fitter.covariance(sharp), holds_inputs, others)


def joint_rules(tasks: list[OutputTask], rows: int) -> Rules:
    """Join the rules of all the equations, so that sizes count the terms of all."""
    method, extra = tasks[0].method, np.maximum(np.array(tasks[0].catalogue.degrees) - 1.0, 0)
    by_output, everything = [task.rules for task in tasks], np.arange(len(extra))

    def penalties(rules: Rules) -> Floats:
        chances = np.exp(-rules.term_penalties / 2) * RARER**-extra * rules.offered
        is_graded = rules.offered & rules.term_penalties.any()
        return -2 * np.log(np.where(is_graded, chances / (chances.sum() or 1), 1))

    free = np.concatenate([rules.free for rules in by_output])
    offered = np.concatenate([rules.offered for rules in by_output])
    forced, count = np.flatnonzero(offered & ~free), int(offered.sum())
    largest = min(method.n_terms or method.max_terms or min(rows // 2, WIDEST // 2), count)
    limits = np.hstack([rules.limits_of(everything) for rules in by_output])
    return by_output[0]._replace(
        forced=forced,
        free=free,
        offered=offered,
        min_size=largest if method.n_terms else 0,
        max_size=max(largest, len(forced)),
        rows=rows,
        size_penalties=size_penalties(method.criterion, rows, max(count, 1)),
        term_penalties=np.concatenate(list(map(penalties, by_output))),
        limits=limits if np.isfinite(limits).any() else np.empty((2, 0)),
    )


class _Search:
    def __init__(self, tasks: list[OutputTask], table: RateTable, grid: Grid) -> None:
        self.task, self.grid, self.order = tasks[0], grid, table.family.order
        self.rules = joint_rules(tasks, int((~np.isnan(grid.measured)).sum()))
        self.fitter = FlowFitter(table.terms, len(grid.measured), self.order, self.rules)
        self.scores: dict[bytes, float] = {}  # of the models that were fitted to the end

    def run(self, start: Ints) -> Path:
        measured = np.where(spikes(self.grid), np.nan, self.grid.measured)
        empty = first_path(self.grid._replace(measured=measured), self.order)
        empty = self.fitter.fit(empty, 4, holds_sensor=True)
        best = self._refined(self._descend(empty))
        # Terms that must enter together are found from a model that has many.
        wide = np.flatnonzero(self.rules.offered)
        wide = wide if len(wide) <= min(WIDEST, self.rules.rows / 4) else start
        origin = best if best.score < np.inf and best.grid is not empty.grid else empty
        origin = origin._replace(subset=origin.subset.carried_to(np.union1d(wide, origin.chosen)))
        if len(origin.chosen) <= WIDEST:
            other = self._descend(
                self.fitter.fit(origin._replace(variances=empty.variances), 3), best
            )
            best = self._refined(other) if other.score < best.score else best
        return self._polish(best) if best.score < np.inf else empty

    def without_outliers(self, best: Path) -> Path:
        """The equations judge the outliers again. Each is weighed against all other samples."""
        path = best
        for again in range(REFINEMENTS):
            measured = path.grid.measured if again else self._readmitted(path)
            if not np.array_equal(measured, path.grid.measured, equal_nan=True):
                path = self.fitter.fit(path._replace(grid=path.grid._replace(measured=measured)), 2)
            surprises = abs(path.surprises)
            beside = np.maximum(np.roll(surprises, 1, 1), np.roll(surprises, -1, 1))
            if not (is_out := surprises > np.maximum(beside, SPIKE)).any():
                break
            grid = path.grid._replace(measured=np.where(is_out, np.nan, measured))
            path = self.fitter.fit(path._replace(grid=grid), 2)
        if np.array_equal(path.grid.measured, best.grid.measured, equal_nan=True):
            return best
        path = self._descend(path)
        return self._polish(self._refined(path)) if path.score < np.inf else best

    def with_faint_terms(self, rough: Path) -> Path:
        """Terms below the rough resolution count only if they explain nearly all that is left."""
        sharp = self.fitter.sharpened(rough)
        fuller = self._descend(sharp, sharp)
        rates = squared_rates(sharp.grid, sharp.states)
        left, before = ((compared.variances.inside / rates).max() for compared in (fuller, sharp))
        is_extension = np.isin(sharp.chosen, fuller.chosen).all() and fuller.score < sharp.score
        return fuller if is_extension and left < NEARLY_ALL * before else sharp

    def _descend(self, path: Path, known: Path | None = None) -> Path:
        """Take the search's first choice, a few steps at a time, until it stays."""
        best = path._replace(score=np.inf)
        for _ in range(ROUNDS if path.score < np.inf else 0):
            if not (linearized := self._table(path)):
                break
            chosen = next(self._proposals(linearized))[0]
            if known and known.score < np.inf and np.array_equal(chosen, known.chosen):
                return known
            if np.array_equal(chosen, path.chosen):
                best = path if path.score < best.score else best
                break
            path = self.fitter.fit(self.fitter.step(linearized, chosen), 2)
            best = path if path.score < best.score else best
            if path.score == np.inf:
                break
        return self.fitter.fit(best) if best.score < np.inf else best

    def _refined(self, path: Path) -> Path:
        for _ in range(REFINEMENTS if path.score < np.inf else 0):
            finer = self.fitter.refined(path)
            if not finer or (finer := self._descend(finer)).score == np.inf:
                break
            path = finer
        return path

    def _polish(self, best: Path) -> Path:
        """Fit each proposal that comes near. One that promises a gain gets a second try."""
        self.scores, tries = {best.chosen.tobytes(): best.score}, Counter([best.chosen.tobytes()])
        for _ in range(ROUNDS if best.score < np.inf else 0):
            origin, linearized = best, self._table(best)
            for chosen, promised in self._proposals(linearized) if linearized else ():
                key = chosen.tobytes()
                if promised < best.score + NEAR and tries[key] < 1 + (promised < best.score - 1):
                    assert linearized
                    tries[key] += 1
                    path = self.fitter.fit(self.fitter.step(linearized, chosen), to_beat=best.score)
                    self.scores[key] = min(path.score, self.scores.get(key, np.inf))
                    best = path if path.score < best.score else best
            if best is origin:
                break
        return best

    def _readmitted(self, path: Path) -> Floats:
        """The measurements, without those of the first suspects that lie very far from the path."""
        measured, outputs = path.grid.measured.copy(), len(path.surprises)
        measured[:, path.grid.samples != HIDDEN] = self.grid.measured
        step = np.median(self.grid.steps[self.grid.steps > 0])
        sds = np.sqrt(path.variances.sensor + path.variances.inside[:outputs] * step)
        is_far = abs(measured - path.states[:outputs]) > 3 * SPIKE * sds[:, None]
        return np.where(is_far & np.isnan(path.grid.measured), np.nan, measured)

    def _table(self, path: Path) -> Linearized | None:
        offered, count = np.flatnonzero(self.rules.offered), self.fitter.candidates
        if len(offered) <= WIDEST:
            return self.fitter.linearize(path, offered)
        listed = kept = np.union1d(path.chosen, self.rules.forced)
        for output in range(self.fitter.outputs):
            for first in range(0, len(for_output := offered[offered // count == output]), WIDEST):
                if not (
                    part := self.fitter.linearize(
                        path, np.union1d(kept, for_output[first:][:WIDEST])
                    )
                ):
                    return None
                proposed = [chosen for chosen, _ in self._proposals(part)]
                listed = np.unique(np.concatenate([listed, *proposed]))
        return self.fitter.linearize(path, listed)

    def _proposals(self, linearized: Linearized) -> Iterator[tuple[Ints, float]]:
        """The search's choice and then its next best, each with the score that it promises."""
        path, listed, target = linearized.path, linearized.listed, linearized.target
        # Errors below the resolution are no smaller for the criterion.
        lacking = max(linearized.gains.rows - np.square(linearized.errors).sum(), 0)
        target[-1] = math.sqrt(target[-1] ** 2 + lacking)
        offsets = np.arange(len(listed))[:, None] * len(target)
        problems = window_problems(linearized.columns[None], offsets, target[None])
        rules = self.rules.narrowed(listed)
        if not rules.free.any():
            yield listed, path.score
            return
        present = np.searchsorted(listed, path.chosen)
        narrow = self.task._replace(problems=problems, rules=rules).quickly()
        found = narrow.search(present if len(present) <= rules.max_size else None)
        smaller = [terms for terms in found.met("by_size") if len(terms) < len(found.chosen)]
        subsets = [found.chosen, *found.met("runners_up"), *smaller[-2:]]
        subsets = subsets[:1] + [terms for terms in subsets[1:] if len(terms) >= rules.min_size]
        scores = fit_subsets(
            problems, rules, padded_lists([t.tolist() for t in (present, *subsets)])
        ).score
        for terms, score in zip(subsets, scores[1:], strict=True):
            yield listed[np.sort(terms)], path.score + score - scores[0]
