"""The bound of stability selection on the mean number of false terms, beside the measured means."""

import json

import xarray as xr

from termsift.analysis.results import Results
from termsift.analysis.summary import means
from termsift.presentation.numbers import estimate, label
from termsift.presentation.text_tables import TextTable
from termsift.store.reading import table_attribute


def false_selections(results: xr.Dataset) -> list[TextTable]:
    cells = map(json.loads, table_attribute(results, "settings").values())
    bound = max(cell["methods"]["stability"]["false_terms"] for cell in cells)
    measures = means(Results(results), ["spurious"]).measures.droplevel("measure")
    rows = []
    for place, row in measures.drop("oracle", level="method", errors="ignore").iterrows():
        verdict = (
            "within" if row["high"] <= bound else "beyond" if row["low"] > bound else "unclear"
        )
        rows.append([*map(label, place), estimate(row["mean"], row["se"]), verdict])
    title = f"Meinshausen and Bühlmann (2010): the bound of {bound:g} on false terms"
    note = "The bound is on the mean. A verdict needs the whole 95% interval on one side of it."
    headings = [*measures.index.names, "false terms", "the bound"]
    return [TextTable(title, headings, rows, len(headings) - 2, [note])]
