"""`termsift summary`, `table`, `convergence`, `compare`, `report` and `export`."""

import io
import sys
import tempfile
from pathlib import Path, PurePath
from typing import Annotated

import typer

import termsift
from termsift.cli.earlier_output import check_replaceable, is_export, is_report, move_figures
from termsift.cli.options import Overwrite, StoreArgument
lazy from termsift.analysis.results import Results
lazy from termsift.analysis.tables import Tables

Format = Annotated[
    str, typer.Option(metavar="FORMAT", help="table, markdown, latex, html, csv or json.")
]
Table = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Only this table, in full. [default: all; for CSV, the first]"
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Only this swept value or method. Repeatable."),
]


def summary(
    store: StoreArgument, format: Format = "table", table: Table = None, where: Where = None
) -> None:
    """Show recovery, errors and term frequencies. Each has its Monte Carlo standard error.

    The tables are measures, pooled, counts, terms, coefficients, structures, orders, steps,
    failures and warnings.
    """
    from termsift.presentation.papers import beside_paper

    results = _selection(store, where)
    tables = termsift.summary(results)
    _print(tables, format, table)
    if format not in ("csv", "json") and not table and tables.counts["ok"].all():
        for printed in beside_paper(results.dataset):
            _write("\n" + printed.text(format), format)


def table(
    store: StoreArgument,
    measure: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="What to show. Repeatable. [default: recovered, or else model_size]",
        ),
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="KEY",
            help="A swept key, method or measure, to run across. [default: the longest key]",
        ),
    ] = None,
    statistic: Annotated[
        str, typer.Option(metavar="NAME", help="mean, median, or a quantile such as q90.")
    ] = "mean",
    no_bold: Annotated[
        bool, typer.Option("--no-bold", help="Do not mark each cell's best methods.")
    ] = False,
    format: Annotated[
        str, typer.Option(metavar="FORMAT", help="table, markdown, latex or html.")
    ] = "table",
    where: Where = None,
) -> None:
    """Show measures for each method and cell, as a paper prints them."""
    results = _selection(store, where)
    _write(
        termsift.measure_table(results, measure, columns, statistic, not no_bold).text(format),
        format,
    )


def convergence(
    store: StoreArgument, format: Format = "table", table: Table = None, where: Where = None
) -> None:
    """Show how soon the GA and DMA reach the best known score.

    The tables are running_time, success, generations and counts.
    """
    _print(termsift.convergence(_selection(store, where)), format, table)


def compare(
    store: StoreArgument,
    measure: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="What to compare. Repeatable. [default: the main measures]"
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="METHOD", help="Compare with this method. [default: every pair]"),
    ] = None,
    format: Format = "table",
    table: Table = None,
    where: Where = None,
) -> None:
    """Test the paired differences between methods.

    The tables are differences, pooled and counts.
    """
    _print(termsift.compare(_selection(store, where), measure, baseline), format, table)


def report(
    store: StoreArgument,
    out: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The page to write. [default: STORE-report.html]"),
    ] = None,
    figures: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Also save each plot in this folder.")
    ] = None,
    figure_format: Annotated[
        str, typer.Option(metavar="FORMAT", help="Of those files: pdf, svg or png.")
    ] = "pdf",
    where: Where = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one HTML page with the study, its tables and its plots.

    It replaces an earlier report and its plots, but no other file.
    """
    from termsift.presentation.export import output_path, replacing

    out = out or _named_after(store, "report.html")
    path = output_path(out, (".html", ".htm"))
    check_replaceable(path, overwrite, is_report)
    # The plots' names are known only once they are drawn.
    with replacing(path) as draft, tempfile.TemporaryDirectory() as drafts:
        termsift.report(_selection(store, where), draft, drafts if figures else None, figure_format)
        if figures:
            move_figures(Path(drafts), Path(figures).expanduser(), overwrite)
    print(f"Wrote {out}" + (f", and the plots to {figures}" if figures else ""))


def export(
    store: StoreArgument,
    out: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A .csv or .parquet file. [default: STORE-by-BY.csv]"),
    ] = None,
    by: Annotated[
        str, typer.Option(metavar="WHAT", help="A row for each replication, term or generation.")
    ] = "replication",
    where: Where = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the finished replications as a tidy table.

    It replaces an earlier export, but no other file.
    """
    from termsift.analysis.frames import basis
    from termsift.analysis.measures import Counts
    from termsift.analysis.scan import gather
    from termsift.presentation.export import output_path

    results, out = _selection(store, where), out or _named_after(store, f"by-{by}.csv")
    check_replaceable(output_path(out, (".csv", ".parquet")), overwrite, is_export)
    termsift.export(results, out, by)
    print(f"Wrote {out}. {basis(gather(results, [Counts])['counts'])}")


def _selection(store: str, where: list[str] | None) -> Results:
    from termsift.analysis.results import selection

    return selection(store, where)


def _print(tables: Tables, format: str, table: str | None) -> None:
    _write(tables.text(format, table), format)
    if format == "csv":
        print(*tables.notes, file=sys.stderr)


def _write(text: str, format: str) -> None:
    """What is meant for a file is UTF-8, whatever the locale."""
    if format != "table" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    sys.stdout.write(text)


def _named_after(store: str, ending: str) -> str:
    return f"{PurePath(store).name.removesuffix('.zarr') or 'termsift'}-{ending}"
