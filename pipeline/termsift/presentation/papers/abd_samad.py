"""Tables 1 to 7 of Abd Samad."""

from typing import Any

import numpy as np
import xarray as xr

from termsift.presentation.text_tables import TextTable
from termsift.store.reading import SELECTOR
from termsift_studies import printed_figures
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.search.results import fit_statistics

HEADINGS = {"rss": "RSS", "r2": "R²", "adjusted_r2": "adjusted R²", "rmse": "RMSE"}


class Paths:
    """One method's paths, as arrays of shape (replications, steps)."""

    def __init__(self, results: xr.Dataset, method: str) -> None:
        runs = results.sel({SELECTOR: method})
        finished = runs.tss.notnull().values
        steps = runs.entry_step.values[finished]
        self.forced, count = int((steps[:1] == 0).sum()), int((steps[:1] > 0).sum())
        self.order: Ints = np.argsort(steps, axis=1)[:, self.forced : self.forced + count]
        self.sizes, self.rows = self.forced + np.arange(1, count + 1), int(runs.fitted_rows)
        rss = np.take_along_axis(runs.entry_rss.values[finished], self.order, axis=1)
        tss = runs.tss.values[finished, None]
        self.statistics = fit_statistics(rss, self.sizes, self.rows, tss)


def hald(results: xr.Dataset) -> list[TextTable]:
    return [_hald_table(results, table) for table in printed_figures("abd-samad")["hald"]]


def narx(results: xr.Dataset) -> list[TextTable]:
    tables = printed_figures("abd-samad")["narx"]
    paths = {table["method"]: Paths(results, table["method"]) for table in tables}
    names = results.term.values.tolist()
    return [
        *(_narx_table(table, paths[table["method"]], names) for table in tables),
        _r2_by_size(tables, paths, _narx_notes(results, paths)),
    ]


def _hald_table(results: xr.Dataset, table: dict[str, Any]) -> TextTable:
    paths = Paths(results, table["method"])
    ours = {key: values[0] for key, values in paths.statistics.items()}
    terms = results.term.values[paths.order[0]].tolist()
    columns = [("term", terms), ("paper", table["terms"])]
    differing = terms != table["terms"]
    notes = []
    for key in (key for key in HEADINGS if key in table):
        shown = _like(ours[key], table[key])
        columns.append((HEADINGS[key], shown))
        if key == "adjusted_r2":
            with_n = 1 - (1 - ours["r2"]) * paths.rows / (paths.rows - paths.sizes)
            shown = _like(with_n, table[key])
            columns.append(("with n", shown))
            notes.append(
                "The paper's adjusted R² differs: it has n where the usual formula has n - 1. "
                '"with n" is 1 - (1 - R²) n / (n - p).'
            )
        columns.append(("paper", table[key]))
        differing |= shown != table[key]
    verdict = "differs from the paper" if differing else "agrees to every printed digit"
    return _by_step(f"{table['title']} ({verdict})", columns, 3, notes)


def _narx_table(table: dict[str, Any], paths: Paths, names: list[str]) -> TextTable:
    counts = [np.bincount(step) for step in paths.order.T]
    commonest = [f"{names[c.argmax()]} ({c.max() / c.sum():.0%})" for c in counts]
    columns = [("commonest term", commonest), ("paper", table["terms"])]
    for key in (key for key in HEADINGS if key in table):
        columns.append((f"mean {HEADINGS[key]}", _like(paths.statistics[key].mean(0), table[key])))
        columns.append(("paper", table[key]))
    printed_start = [names.index(name) for name in table["terms"][:4]]
    share = (paths.order[:, :4] == printed_start).all(axis=1).mean()
    note = f"The paper's first four entries came in {share:.1%} of {len(paths.order):,} runs."
    return _by_step(table["title"], columns, 3, [note])


def _r2_by_size(tables: list[Any], paths: dict[str, Paths], notes: list[str]) -> TextTable:
    columns = []
    for table in tables:
        found = paths[table["method"]]
        printed = ["0"] * found.forced + table["r2"]
        ours = np.concatenate([np.zeros(found.forced), found.statistics["r2"].mean(axis=0)])
        columns += [(table["method"], _like(ours, printed)), ("paper", printed)]
    title = "Table 7: mean R² by number of terms, with the constant"
    return _by_step(title, columns, 1, notes, "terms")


def _narx_notes(results: xr.Dataset, paths: dict[str, Paths]) -> list[str]:
    same = (paths["fsp"].order == paths["dma_constant"].order).all(axis=1)
    direct = (results.steps_to_truth == 4).sum("replication") / len(same)
    dma, fsp = (float(direct.sel({SELECTOR: method})) for method in ("dma", "fsp"))
    return [
        f"Unlike in the paper, FSP and DMA with a forced constant entered the terms in the same "
        f"order in {same.sum():,} of {len(same):,} runs. They follow one rule, so Tables 4 and 6 "
        "cannot both come from the same data.",
        f"The first four entries were the true terms in {dma:.1%} of runs for DMA and {fsp:.1%} "
        "for FSP. That difference comes from forcing the constant, not from the search.",
    ]


def _like(values: Floats, printed: list[str]) -> list[str]:
    """Each value to as many decimals as the paper gives it."""
    decimals = (len(text.partition(".")[2]) for text in printed)
    return [f"{value:z.{count}f}" for value, count in zip(values, decimals, strict=False)]


def _by_step(
    title: str, columns: list[Any], labels: int, notes: list[str], counter: str = "step"
) -> TextTable:
    headings, values = zip(*columns, strict=True)
    rows = [[str(step), *row] for step, row in enumerate(zip(*values, strict=False), 1)]
    return TextTable(title, [counter, *headings], rows, labels, notes)
