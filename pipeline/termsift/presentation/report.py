"""`report`: one HTML page that needs no other file and runs no script."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import termsift
from termsift.analysis.comparison import compare
from termsift.analysis.convergence import convergence
from termsift.analysis.frames import are_few
from termsift.analysis.results import Results, ResultsLike, as_results
from termsift.analysis.summary import summary
from termsift.analysis.tables import Tables
from termsift.presentation.export import output_path
from termsift.presentation.figures import (
    Plot,
    measure_plots,
    path_plots,
    pictures,
    search_plots,
    term_frequency_plots,
)
from termsift.presentation.numbers import label
from termsift.presentation.overviews import PLUS_MINUS, Section
from termsift.presentation.pages import write_html
from termsift.presentation.papers import beside_paper
from termsift.presentation.study_tables import SPREAD, sections
from termsift.presentation.text_tables import TextTable
from termsift.store.files import Location
from termsift.store.reading import table_attribute
from termsift.study.document import leaves
from termsift_tasks.errors import unknown

MOST_ROWS = 200
MOST_VALUES = 12  # of a setting
FIGURE_FORMATS = ("pdf", "svg", "png")


class Chapter(NamedTuple):
    title: str
    plots: Iterable[Plot]
    tables: list[TextTable]
    unfolded: int = 1  # tables, if they are short
    notes: Iterable[str] = ()


def report(
    results: ResultsLike, out: Location, figures: Location | None = None, figure_format: str = "pdf"
) -> Path:
    """Write the study, its provenance, its tables and the plots that fit it.

    Args:
        results: a store's path, or a dataset of results or a selection of it.
        out: the .html file to write, which is returned.
        figures: a folder in which to save each plot as well.
        figure_format: `pdf`, `svg` or `png`, for those.

    Examples:
        >>> study = {"preset": "samad", "methods": {"fsp": {}, "exchange": {}}}
        >>> results = termsift.run(study, replications=20)
        >>> termsift.report(results, "samad.html").name
        'samad.html'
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
        if chapter.tables
    ]
    write_html(
        path,
        "page.html",
        name=tables.study,
        description=opened.dataset.attrs.get("description", ""),
        equations=_equations(opened),
        basis=" ".join([*tables.notes, PLUS_MINUS]),
        warned=tables.counts["pending"].any() or are_few(tables.counts["ok"], tables.counts).any(),
        chapters=chapters,
        pictures=lambda plot: pictures(plot, folder, figure_format),
    )
    return path


def _chapters(results: Results, tables: Tables) -> Iterator[Chapter]:
    found = sections(tables)

    def texts(*names: str) -> list[TextTable]:
        return _texts(section for name in names for section in found if section.table == name)

    main = texts("failures", "warnings", "pooled", "measures")
    unfolded = sum(table.title != SPREAD for table in main)
    yield Chapter("Results", measure_plots(tables), main, unfolded)
    if tables["counts"]["ok"].all():
        printed = beside_paper(results.dataset)
        yield Chapter("Beside the paper", (), printed, len(printed))
    if len(results.methods) > 1 and (tables["counts"]["ok"] > 1).any():
        compared = compare(results)
        yield Chapter("Comparisons", (), _texts(sections(compared)), 1, compared.notes[1:])
    terms = texts("structures", "terms", "coefficients")
    yield Chapter("Terms", term_frequency_plots(tables), terms)
    yield Chapter("Paths", path_plots(tables), texts("orders", "steps"))
    if "best_score" in results.variables:
        searches = convergence(results)
        yield Chapter("Convergence", search_plots(searches), _texts(sections(searches)))
    yield Chapter("Study", (), _provenance(results), 2)


def _texts(found: Iterable[Section]) -> list[TextTable]:
    return [section.text_table(MOST_ROWS) for section in found]


def _provenance(results: Results) -> list[TextTable]:
    """What was run, and with what. A setting that differs between cells lists its values."""
    dataset, attributes = results.dataset, results.dataset.attrs
    design = [("seed", attributes.get("seed", "")), ("replications", f"{results.replications:,}")]
    design += _worded(table_attribute(dataset, "precision"), "precision.")
    design += [(f"sweep.{key}", _listed(results.labels(key).tolist())) for key in results.keys]
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for cell in (cell for cell in results.settings if not cell.get("left_out")):
        shown = {name: table for name, table in cell["methods"].items() if name in results.methods}
        for key, value in _worded(cell | {"methods": shown or cell["methods"]}):
            values[key][value] = None
    design += [(key, _listed(list(texts))) for key, texts in values.items()]
    made = [
        ("created", attributes.get("created", "")),
        *_worded(table_attribute(dataset, "environment")),
        *_worded(table_attribute(dataset, "packages")),
    ]
    made.append(("this report", f"termsift {termsift.__version__}"))
    return [
        TextTable(title, ["key", "value"], [(key, label(value)) for key, value in rows], 2)
        for title, rows in (("Settings, with all defaults", design), ("Provenance", made))
    ]


def _equations(results: Results) -> list[str]:
    """The systems' equations, each behind its swept value if one key chooses among them."""
    texts = [
        " ".join(c["system"].get("equation", "").split()) for c in results.settings if "system" in c
    ]
    found = list(filter(None, dict.fromkeys(texts)))
    if len(results.keys) == 1 and len(found) == results.cells > 1:
        labels = results.labels(results.keys[0]).tolist()
        found = [f"{label(value)}: {text}" for value, text in zip(labels, found, strict=True)]
    return found[:MOST_VALUES]


def _worded(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in leaves(table, prefix):
        if value != []:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield key, text


def _listed(values: list[Any]) -> str:
    more = f"; and {len(values) - MOST_VALUES:,} more" if len(values) > MOST_VALUES else ""
    return "; ".join(map(label, values[:MOST_VALUES])) + more
