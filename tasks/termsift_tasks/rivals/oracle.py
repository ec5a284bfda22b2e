"""The method that is told the true terms: a bound on what any selection can achieve."""

import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from termsift_tasks.algebra.problems import Problems
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError
from termsift_tasks.rivals.rival import NO_CONTEXT, Chooser, fit_chosen
from termsift_tasks.rivals.tuning import Context
from termsift_tasks.search.results import SearchResult
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import Streams


@dataclass(frozen=True, kw_only=True)
class Oracle(Chooser):
    """In a study, is told each replication's true terms, and fits them by least squares."""

    algorithm: ClassVar[str] = "oracle"

    judge: Any = field(default=None, init=False, repr=False, compare=False)

    def told(self, judge: Any) -> Self:
        """Return a copy that asks the judge of one cell."""
        told = copy.copy(self)
        object.__setattr__(told, "judge", judge)
        return told

    def rules(self, catalogue: Catalogue) -> Rules:
        if self.judge is None:
            raise TermsiftError(
                "The oracle must be told the true terms, which are unknown here. Use it in a study "
                "of a system that has them, or choose another algorithm."
            )
        return super().rules(catalogue)

    def search(
        self, problems: Problems, rules: Rules, streams: Streams, context: Context = NO_CONTEXT
    ) -> SearchResult:
        true = self.judge.truth_of(streams).among_candidates
        return fit_chosen(problems, rules, np.broadcast_to(true, (len(streams), true.shape[1])))

    def seconds(self, rules: Rules) -> float:
        return 5e-6 + 1e-8 * rules.rows
