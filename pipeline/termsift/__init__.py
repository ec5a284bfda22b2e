"""Which terms belong in a regression or NARX model, and how far a selection method can be trusted.

Each public name is imported on first use, so that the command line starts at once.
"""

lazy from termsift.analysis.comparison import compare
lazy from termsift.analysis.convergence import convergence
lazy from termsift.analysis.summary import summary
lazy from termsift.archiving.packing import archive
lazy from termsift.archiving.reproducing import reproduce
lazy from termsift.clusters.array import submit
lazy from termsift.modelling.narx.candidate_table import candidate_table
lazy from termsift.modelling.narx.estimator import NARX
lazy from termsift.modelling.narx.online import Online
lazy from termsift.modelling.ode.estimator import ODE
lazy from termsift.modelling.regression.select import select
lazy from termsift.modelling.regression.selection import Selection
lazy from termsift.modelling.regression.term_selector import TermSelector
lazy from termsift.modelling.remarks import DivergenceWarning, ExtrapolationWarning, PoorFitWarning
lazy from termsift.presentation.export import export
lazy from termsift.presentation.facets import plot_facets
lazy from termsift.presentation.measure_tables import measure_table
lazy from termsift.presentation.plots import (
    plot_centres,
    plot_convergence,
    plot_measure,
    plot_r2,
    plot_recovery,
    plot_success,
    plot_terms,
)
lazy from termsift.presentation.report import report
lazy from termsift.running.replay import replay
lazy from termsift.running.run import run
lazy from termsift.running.trust import trust
lazy from termsift.store.reading import open_results
lazy from termsift.tables.bundled import load_data
lazy from termsift.upkeep.merge import merge
lazy from termsift.upkeep.status import status
lazy from termsift.upkeep.verify import verify
lazy from termsift_tasks.errors import TermsiftError

__version__ = "0.3.0"
__all__ = [
    "NARX",
    "ODE",
    "DivergenceWarning",
    "ExtrapolationWarning",
    "Online",
    "PoorFitWarning",
    "Selection",
    "TermSelector",
    "TermsiftError",
    "archive",
    "candidate_table",
    "compare",
    "convergence",
    "export",
    "load_data",
    "measure_table",
    "merge",
    "open_results",
    "plot_centres",
    "plot_convergence",
    "plot_facets",
    "plot_measure",
    "plot_r2",
    "plot_recovery",
    "plot_success",
    "plot_terms",
    "replay",
    "report",
    "reproduce",
    "run",
    "select",
    "status",
    "submit",
    "summary",
    "trust",
    "verify",
]
