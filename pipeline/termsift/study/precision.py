"""A study's [precision] table: when a cell has run for long enough."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Ge

from termsift.study.sweep import Sweep
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.ranges import Positive
from termsift_tasks.replication.experiment import Experiment

GROWTH = 1.25


@dataclass(frozen=True, kw_only=True)
class Precision:
    """The Monte Carlo error at which a cell may stop.

    Attributes:
        measure: any number or rate that every cell gives, your own too, but not `seconds`.
        standard_error: the standard error that its mean must reach, for every method.
        at_least: the first count of replications at which a cell may stop.
        against: a method. The error is then that of each other method's paired difference from it.
        methods: only these have a say. The default is all.
        where: only the cells with these swept values have to reach the error, as in
            `{ snr = [0.5, 2], rows = 100 }`. The others stop at `at_least`.
    """

    measure: str = "recovered"
    standard_error: Positive
    at_least: Annotated[int, Ge(10)] = 100
    against: str | None = None
    methods: tuple[str, ...] = ()
    where: dict[str, Any] | None = None

    def check(self, experiments: Sequence[Experiment], sweep: Sweep) -> None:
        """Every cell must give the measure. A time would make the stop depend on the workers."""
        first, *others = (experiment.variables() for experiment in experiments)
        measures = [
            name
            for name, record in first.items()
            if record.kind in ("number", "rate", "detail") and not record.by and record.dtype != "T"
            if all(name in other for other in others)
        ]
        if self.measure not in measures:
            raise unknown("measure", self.measure, measures)
        methods = list(experiments[0].methods)
        for name in (*self.methods, *filter(None, [self.against])):
            if name not in methods:
                raise unknown("method", name, methods)
        if not self.judged(methods):
            raise TermsiftError(f"against = {self.against!r} needs another method. Add one.")
        sweep.matching(self.where or {})

    def judged(self, methods: Sequence[str]) -> list[int]:
        """Return the places of the methods whose error counts."""
        named = set(self.methods or methods) - {self.against}
        return [place for place, name in enumerate(methods) if name in named]

    def checkpoints(self) -> Iterator[int]:
        """Yield the only counts at which a cell may stop, whatever the workers or the limit."""
        count = self.at_least
        while True:
            yield count
            count = math.ceil(count * GROWTH)

    def is_reached(self, count: Ints, squares: Floats, whole: bool) -> bool:
        """Judge one cell by each method's count and centred sum of squares of the measure.

        `whole` says that the measure is an integer.

        A method that never gives the measure, as FSP gives no `iterations`, has no say.
        """
        count, squares = count[count > 0], squares[count > 0]
        if not count.size or count.min() < 2:
            return False
        if whole:
            # As if two more runs had differed by 1, so that a rate of 0 or 1 is not taken as
            # exact. This is close to Agresti and Coull's adjustment.
            squares = squares + 2
        return bool((squares / (count - 1) / count <= self.standard_error**2).all())
