"""`report`: one HTML page that needs no other file and runs no script."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import jinja2
import xarray as xr

from termsift.analysis.comparison import compare
from termsift.analysis.convergence import convergence
from termsift.analysis.display.overview import PLUS_MINUS
from termsift.analysis.display.sheet import Sheet
from termsift.analysis.display.summary import SPREAD
from termsift.analysis.files import output_path, replacing
from termsift.analysis.results import Results, Source, as_results
from termsift.analysis.summary import summary
from termsift.analysis.tables import Tables
from termsift.papers import beside_paper
from termsift.reporting import gallery
from termsift.reporting.provenance import equations, study_sheets
from termsift.reporting.rendering import pictures
from termsift.store.location import Location
from termsift_tasks.errors import unknown

MOST_ROWS = 200
FIGURE_FORMATS = ("pdf", "svg", "png")


class Chapter(NamedTuple):
    title: str
    plots: Iterable[gallery.Plot]
    sheets: list[Sheet]
    unfolded: int = 1  # sheets, if they are short
    notes: Iterable[str] = ()


def report(
    results: Source, out: Location, figures: Location | None = None, figure_format: str = "pdf"
) -> Path:
    """Write the study, its provenance, its tables and the plots that fit it.

    Args:
        results: a store's path, or a dataset of results or a selection of it.
        out: the .html file to write, which is returned.
        figures: a folder in which to save each plot as well.
        figure_format: `pdf`, `svg` or `png`, for those.
    """
    path, opened = output_path(out, (".html", ".htm")), as_results(results)
    if figure_format not in FIGURE_FORMATS:
        raise unknown("figure format", figure_format, FIGURE_FORMATS)
    folder = None if figures is None else Path(figures).expanduser()
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    tables = summary(opened)
    chapters = [
        chapter._replace(plots=list(chapter.plots))
        for chapter in _chapters(opened, tables)
        if chapter.sheets
    ]
    loader = jinja2.PackageLoader(__package__)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    page = templates.get_template("page.html").render(
        name=tables.study,
        description=opened.dataset.attrs.get("description", ""),
        equations=equations(opened),
        basis=" ".join([*tables.notes, PLUS_MINUS]),
        unfinished=tables["counts"]["pending"].any(),
        chapters=chapters,
        pictures=lambda plot: pictures(plot, folder, figure_format),
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")
    return path


def _chapters(results: Results, tables: Tables) -> Iterator[Chapter]:
    def sheets(*names: str) -> list[Sheet]:
        return [sheet for name in names for sheet in tables.sheets(name, MOST_ROWS)]

    main = sheets("failures", "pooled", "measures")
    unfolded = sum(sheet.title != SPREAD for sheet in main)
    yield Chapter("Results", gallery.measure_plots(tables), main, unfolded)
    if tables["counts"]["ok"].all():
        printed = _paper_sheets(results.dataset)
        yield Chapter("Beside the paper", (), printed, len(printed))
    if len(results.methods) > 1 and (tables["counts"]["ok"] > 1).any():
        compared = compare(results)
        yield Chapter("Comparisons", (), compared.sheets(None, MOST_ROWS), 1, compared.notes[1:])
    terms = sheets("structures", "terms", "coefficients")
    yield Chapter("Terms", gallery.term_frequency_plots(tables), terms)
    yield Chapter("Paths", gallery.path_plots(tables), sheets("orders", "steps"))
    if "best_score" in results.variables:
        searches = convergence(results)
        yield Chapter(
            "Convergence", gallery.search_plots(searches), searches.sheets(None, MOST_ROWS)
        )
    yield Chapter("Study", (), study_sheets(results), 2)


def _paper_sheets(dataset: xr.Dataset) -> list[Sheet]:
    """A paper's tables are about the whole study, so a selection of cells has none."""
    needed = {*dataset.attrs.get("sweep", ()), "method", "replication", "term"}
    if not dataset.attrs.get("paper") or not needed <= set(dataset.dims):
        return []
    return beside_paper(dataset)
