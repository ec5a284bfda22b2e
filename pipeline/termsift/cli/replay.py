"""`termsift replay`."""

from pathlib import Path
from typing import Annotated

import typer
lazy import pandas as pd

from termsift.cli.options import StoreArgument
from termsift.presentation.numbers import cell_text
from termsift.presentation.text_tables import print_table, spreadsheet_text
from termsift_tasks.errors import TermsiftError, unknown
lazy from termsift.modelling.regression.selection import Selection

SAMPLES_SHOWN = 8


def replay(
    store: StoreArgument,
    replication: Annotated[int, typer.Option(metavar="N", help="Its number, from 0.")] = 0,
    cell: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Its cell. Give it once for each sweep key."),
    ] = None,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="Show only this method.")
    ] = None,
    data: Annotated[str | None, typer.Option(metavar="CSV", help="Save its data here.")] = None,
    study: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="The study file, if its functions are in another folder."
        ),
    ] = None,
) -> None:
    """Recompute and check one replication.

    It shows the data and each step of the search, and compares the numbers with the store. The exit
    status is 1 if the store is damaged. Any functions that the store refers to are named, and then
    imported and run, so replay someone else's store only if you trust them.
    """
    from termsift.running.replay import replay as recompute
    from termsift.study.sweep import key_and_value

    if data and Path(data).exists():
        raise TermsiftError(f"{data} exists already. Choose another name.")
    result = recompute(store, replication, dict(map(key_and_value, cell or ())), study)
    if method is not None and method not in result.status:
        raise unknown("method", method, result.status)
    labels = "".join(f", {key} = {value}" for key, value in result.cell.items())
    print(f"Replication {replication}{labels}\n")
    if result.data is not None:
        shown = result.data.head(SAMPLES_SHOWN)
        _print_frame(shown, f"Data: the first {len(shown)} of {len(result.data):,} samples")
        if data:
            result.data.rename(columns=spreadsheet_text).to_csv(data, mode="x")
    if result.truth:
        true = ([term, cell_text(float(value))] for term, value in result.truth.items())
        print_table(["term", "coefficient"], true, "The true terms")
    for name in [method] if method else result.status:
        if name in result.selections:
            _print_search(name, result.selections[name])
        else:
            print(f"{name}: {result.status[name]}. {result.errors.get(name, '')}\n")
    if result.verdict == "damaged":
        raise TermsiftError(result.explanation)
    print(result.explanation)


def _print_search(name: str, selection: Selection) -> None:
    if selection.path is not None:
        _print_frame(selection.path, f"{name}: steps", labels=2)
    if "best_score" in selection.reports:
        best = pd.Series(selection.best_score, name="best score").rename_axis("generation")
        best.index += 1
        _print_frame(best.drop_duplicates().to_frame(), f"{name}: improvements")
    if selection.runners_up is not None:
        others = selection.runners_up[["terms", "rss", "score"]].head(SAMPLES_SHOWN)
        _print_frame(others.set_index("terms"), f"{name}: runners-up")
    model = pd.DataFrame({"term": selection.terms, "coefficient": selection.coefficients})
    title = f"{name}: the model, with {selection.criterion} {selection.score:.6g}"
    _print_frame(model.set_index("term"), title)


def _print_frame(frame: pd.DataFrame, title: str, labels: int = 1) -> None:
    headings = [str(frame.index.name), *frame.columns]
    print_table(headings, ([*map(cell_text, row)] for row in frame.itertuples()), title, labels)
