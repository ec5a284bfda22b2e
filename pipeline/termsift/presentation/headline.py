"""The short table of results that ends every run."""

from termsift.analysis.results import Results
from termsift.analysis.scores import criteria_by_method
from termsift.analysis.summary import means
from termsift.analysis.tables import Tables
from termsift.presentation.overviews import (
    MOST_ROWS,
    PLUS_MINUS,
    by_measure,
    cell_table,
    overview,
    pooled_overview,
    shown_in,
)
from termsift.presentation.text_tables import TextTable
from termsift.store.reading import table_attribute

MOST_WARNINGS = 3  # at the end of a run


def headline(results: Results) -> list[TextTable]:
    """The main measures by cell and method, or their means over cells if those are many."""
    names = shown_in("headline", results.measures, criteria_by_method(results))
    precise = table_attribute(results.dataset, "precision").get("measure")
    names += [precise] if precise in results.measures and precise not in names else []
    tables, by_cell = means(results, names), []
    if len(tables.counts) > MOST_ROWS and "pooled" in tables:
        main = pooled_overview(tables).text_table(MOST_ROWS)
        by_cell = [cell_table(tables).text_table()] if results.cells <= MOST_ROWS else []
    else:
        main = overview("", tables, names).text_table(MOST_ROWS)
    notes = [*tables.notes, *([PLUS_MINUS] if results.replications > 1 else []), *main.notes]
    for name, rows in by_measure(tables.measures, names).items():
        warning = tables.records[name].warning
        if warning and name not in main.headings and rows["mean"].any():
            notes.append(f"{round(rows['mean'] @ rows['count']):,} {warning}.")
    return [*by_cell, main._replace(notes=[" ".join(notes), *_warning_notes(tables)])]


def _warning_notes(tables: Tables) -> list[str]:
    rows = tables["warnings"].to_numpy().tolist() if "warnings" in tables else []
    notes = [f"In {count:,} runs of {methods}: {text}" for text, methods, count in rows]
    more = f"`termsift summary` has {len(notes) - MOST_WARNINGS:,} more kinds of warning."
    return notes[:MOST_WARNINGS] + [more] * (len(notes) > MOST_WARNINGS)
