"""Which terms belong in a regression or NARX model, and how far a selection method can be trusted.

Each public name is imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from termsift.analysis.comparison import compare as compare
    from termsift.analysis.convergence import convergence as convergence
    from termsift.analysis.summary import summary as summary
    from termsift.archiving.packing import archive as archive
    from termsift.archiving.reproducing import reproduce as reproduce
    from termsift.clusters.array import submit as submit
    from termsift.modelling.candidate_table import candidate_table as candidate_table
    from termsift.modelling.fitted import DivergenceWarning as DivergenceWarning
    from termsift.modelling.fitted import ExtrapolationWarning as ExtrapolationWarning
    from termsift.modelling.fitted import PoorFitWarning as PoorFitWarning
    from termsift.modelling.narx import NARX as NARX
    from termsift.modelling.result import Selection as Selection
    from termsift.modelling.selection import select as select
    from termsift.modelling.selector import TermSelector as TermSelector
    from termsift.presentation.export import export as export
    from termsift.presentation.facets import plot_facets as plot_facets
    from termsift.presentation.measure_tables import measure_table as measure_table
    from termsift.presentation.plots import plot_centres as plot_centres
    from termsift.presentation.plots import plot_convergence as plot_convergence
    from termsift.presentation.plots import plot_measure as plot_measure
    from termsift.presentation.plots import plot_r2 as plot_r2
    from termsift.presentation.plots import plot_recovery as plot_recovery
    from termsift.presentation.plots import plot_success as plot_success
    from termsift.presentation.plots import plot_terms as plot_terms
    from termsift.presentation.report import report as report
    from termsift.running.replay import replay as replay
    from termsift.running.run import run as run
    from termsift.running.trust import trust as trust
    from termsift.store.reading import open_results as open_results
    from termsift.tables.bundled import load_data as load_data
    from termsift.upkeep.merge import merge as merge
    from termsift.upkeep.status import status as status
    from termsift.upkeep.verify import verify as verify
    from termsift_tasks.errors import TermsiftError as TermsiftError

__version__ = "0.2.0"

_HOMES = {
    "DivergenceWarning": "termsift.modelling.fitted",
    "ExtrapolationWarning": "termsift.modelling.fitted",
    "NARX": "termsift.modelling.narx",
    "PoorFitWarning": "termsift.modelling.fitted",
    "Selection": "termsift.modelling.result",
    "TermSelector": "termsift.modelling.selector",
    "TermsiftError": "termsift_tasks.errors",
    "archive": "termsift.archiving.packing",
    "candidate_table": "termsift.modelling.candidate_table",
    "compare": "termsift.analysis.comparison",
    "convergence": "termsift.analysis.convergence",
    "export": "termsift.presentation.export",
    "load_data": "termsift.tables.bundled",
    "measure_table": "termsift.presentation.measure_tables",
    "merge": "termsift.upkeep.merge",
    "open_results": "termsift.store.reading",
    "plot_centres": "termsift.presentation.plots",
    "plot_convergence": "termsift.presentation.plots",
    "plot_facets": "termsift.presentation.facets",
    "plot_measure": "termsift.presentation.plots",
    "plot_r2": "termsift.presentation.plots",
    "plot_recovery": "termsift.presentation.plots",
    "plot_success": "termsift.presentation.plots",
    "plot_terms": "termsift.presentation.plots",
    "replay": "termsift.running.replay",
    "report": "termsift.presentation.report",
    "reproduce": "termsift.archiving.reproducing",
    "run": "termsift.running.run",
    "select": "termsift.modelling.selection",
    "status": "termsift.upkeep.status",
    "submit": "termsift.clusters.array",
    "summary": "termsift.analysis.summary",
    "trust": "termsift.running.trust",
    "verify": "termsift.upkeep.verify",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'termsift' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
