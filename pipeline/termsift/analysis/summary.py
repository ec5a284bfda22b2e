"""`summary`: what each method achieved in each cell."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from termsift.analysis.display.summary import summary_sheets
from termsift.analysis.intervals import proportion, t_interval
from termsift.analysis.measures import SHARED, is_rate, measures_of
from termsift.analysis.pooling import POOLED, pooled_measures
from termsift.analysis.results import Block, Results, Source, as_results
from termsift.analysis.scan import Tally, gather
from termsift.analysis.tables import Tables
from termsift.analysis.tallies.failures import Failures
from termsift.analysis.tallies.means import Counts, Means
from termsift.analysis.tallies.patterns import Orders, Structures
from termsift.analysis.tallies.quantiles import Quantiles
from termsift.analysis.tallies.steps import Steps
from termsift.analysis.tallies.terms import Terms
from termsift_tasks.errors import TermsiftError


def summary(results: Source) -> Tables:
    """Estimates with their Monte Carlo errors, from whatever is finished.

    Args:
        results: a store's path, or a dataset of results or a selection of it.

    Returns:
        DataFrames indexed by the swept values and the method: `measures` and `counts`, and where
        the results have what they need, `pooled`, `terms`, `coefficients`, `structures`,
        `orders`, `steps` and `failures`.
    """
    opened = as_results(results)
    frames = gather(opened, _tallies(opened))
    measures = frames.pop("measures")
    interval = t_interval(*(measures[name].to_numpy() for name in ("mean", "se", "count")))
    measures = measures.fillna(pd.DataFrame(interval, measures.index))
    if "quantiles" in frames:
        measures = measures.join(frames.pop("quantiles"))
    runs = measures.index.get_level_values("run")
    for name in ("diverged", "failed", "pending"):
        measures[name] = frames["counts"][name].to_numpy()[runs]
    tables = {"measures": opened.labelled(measures)}
    if opened.cells > 1 and len(measures) and set(POOLED) & set(opened.variables):
        tables["pooled"] = _with_intervals(pooled_measures(opened, measures))
    tables |= {name: opened.labelled(frame) for name, frame in frames.items() if len(frame)}
    return Tables(tables, opened, summary_sheets)


def _with_intervals(pooled: pd.DataFrame) -> pd.DataFrame:
    """A rate gets Wilson's, for as many independent trials as would give its standard error."""
    mean, se, count = (pooled[name] for name in ("mean", "se", "count"))
    trials = (mean * (1 - mean) / se**2).where(se > 0, count)
    rates = pooled.index.get_level_values("measure").map(is_rate).to_numpy(bool)
    wilson = proportion((mean * trials)[rates], trials[rates])
    pooled = pooled.assign(**t_interval(mean, se, count))
    pooled.loc[rates, ["low", "high"]] = np.column_stack([wilson["low"], wilson["high"]])
    return pooled


def _tallies(results: Results) -> list[Callable[[Block], Tally]]:
    measures, given = measures_of(results), set(results.variables)
    if not measures:
        raise TermsiftError("The selection has no measure. Keep one, such as model_size.")
    tallies: list[Callable[[Block], Tally]] = [Counts, partial(Means, measures)]
    if spread := [name for name in measures if not is_rate(name) and name != SHARED]:
        tallies.append(partial(Quantiles, spread))
    needs: dict[Callable[[Block], Tally], set[str]] = {Terms: {"selected", "coefficient"}}
    if "centre_row" not in given:  # random centres never make the same model twice
        needs |= {Structures: {"selected"}, Orders: {"selected", "entry_step", "tss"}}
    needs |= {Steps: {"entry_step", "entry_rss", "tss"}, Failures: {"error"}}
    return tallies + [tally for tally, needed in needs.items() if needed <= given]
