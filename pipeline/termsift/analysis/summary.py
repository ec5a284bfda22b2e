"""`summary`: what each method achieved in each cell."""

from collections.abc import Callable, Sequence
from functools import partial

from termsift.analysis.measures import Counts, Failures, Means, Quantiles, pooled_measures
from termsift.analysis.results import ChunkData, Results, ResultsLike, as_results
from termsift.analysis.scan import Tally, gather
from termsift.analysis.tables import Tables
from termsift.analysis.terms import Patterns, Steps, Terms, lists_few_terms
from termsift.analysis.warned import Warned, by_message
from termsift_tasks.errors import TermsiftError, unknown

FEW_TERMS = "With so many candidates, only the terms that are true or ever chosen are listed."


def summary(results: ResultsLike) -> Tables:
    """Estimates with their Monte Carlo errors, from whatever is finished.

    Args:
        results: a store's path, or a dataset of results or a selection of it.

    Returns:
        DataFrames indexed by the swept values and the method: `measures` and `counts`, and where
        the results have what they need, `pooled`, `terms`, `coefficients`, `structures`,
        `orders`, `steps`, `failures` and `warnings`.

    Examples:
        >>> study = {"preset": "samad", "methods": {"fsp": {}, "exchange": {}}}
        >>> results = termsift.run(study, replications=20)
        >>> tables = termsift.summary(results)
        >>> row = tables.measures.loc["exchange", "recovered"]
        >>> print(f"{row['mean']:.0%}, between {row['low']:.0%} and {row['high']:.0%}")
        100%, between 84% and 100%
    """
    opened = as_results(results)
    given, tallies = set(opened.variables), list[Callable[[ChunkData], Tally]]()
    if not opened.measures:
        raise TermsiftError("The selection has no measure. Keep one, such as model_size.")
    if spread := [name for name, record in opened.measures.items() if record.kind == "number"]:
        tallies.append(partial(Quantiles, spread))
    needs: dict[Callable[[ChunkData], Tally], set[str]] = {Terms: {"selected", "coefficient"}}
    if "centre_row" not in given:  # random centres never make the same model twice
        needs[partial(Patterns, False)] = {"selected"}
        needs[partial(Patterns, True)] = {"selected", "entry_step", "tss"}
    needs |= {Steps: {"entry_step", "entry_rss", "tss"}}
    tallies += [tally for tally, needed in needs.items() if needed <= given]
    return means(opened, list(opened.measures), tallies)


def means(
    results: Results, names: Sequence[str], tallies: Sequence[Callable[[ChunkData], Tally]] = ()
) -> Tables:
    """Summarize these measures, and read nothing else unless more tallies are given."""
    for name in names:
        if name not in results.measures:
            raise unknown("measure", name, results.measures)
    if "error" in results.variables and results.variables["error"].dtype == "T":
        tallies = [*tallies, Failures]
    if "warning" in results.variables and results.variables["warning"].dtype == "T":
        tallies = [*tallies, Warned]
    frames = gather(results, [Counts, partial(Means, names), *tallies])
    measures, warned = frames.pop("measures"), frames.pop("warnings", ())
    if "quantiles" in frames:
        measures = measures.join(frames.pop("quantiles"))
    runs = measures.index.get_level_values("run")
    for name in ("diverged", "failed", "pending"):
        measures[name] = frames["counts"][name].loc[runs].to_numpy()
    tables = {"measures": results.labelled(measures)}
    pooled = [name for name in names if results.measures[name].pooled]
    if results.cells > 1 and len(measures) and pooled:
        tables["pooled"] = pooled_measures(results, measures, pooled)
    tables |= {name: results.labelled(frame) for name, frame in frames.items() if len(frame)}
    if len(warned):
        tables["warnings"] = by_message(results.labelled(warned))
    notes = [FEW_TERMS] * ("terms" in tables and lists_few_terms(results))
    if "failures" in tables and len(rows := tables["failures"].query("unmeasured > 0")):
        notes.append(
            f"A measure is missing from {rows['unmeasured'].sum():,} runs, because its function "
            f"failed. The first error: {rows.sort_values('count')['first_error'].iloc[0]}"
        )
    return Tables(tables, results, notes)
