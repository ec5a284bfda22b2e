"""`convergence`: how soon the searches that count their evaluations find the best known model."""

from collections.abc import Callable
from functools import partial

from termsift.analysis.display.convergence import convergence_sheets
from termsift.analysis.results import Block, Source, as_results
from termsift.analysis.scan import Tally, gather
from termsift.analysis.scores import best_known
from termsift.analysis.tables import Tables
from termsift.analysis.tallies.means import Counts
from termsift.analysis.tallies.searches import Generations, Successes
from termsift_tasks.errors import TermsiftError


def convergence(results: Source) -> Tables:
    """The best known score is the lowest that any search in `results` found for the same problem.

    Returns:
        The DataFrames `running_time`, `success` (by evaluations), `generations` (for the GA) and
        `counts`, indexed by the swept values and the method.
    """
    opened = as_results(results)
    if not {"score", "evaluations", "total_evaluations"} <= set(opened.variables):
        raise TermsiftError(
            "No method here counts its evaluations. Convergence needs a `ga` or a `dma`."
        )
    best = best_known(opened)
    tallies: list[Callable[[Block], Tally]] = [partial(Successes, best), Counts]
    if "best_score" in opened.variables:
        tallies.append(partial(Generations, best))
    tables = {name: opened.labelled(frame) for name, frame in gather(opened, tallies).items()}
    return Tables(tables, opened, convergence_sheets)
