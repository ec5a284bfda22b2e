"""`termsift apply` and `termsift export-model`: put a saved model to use."""

from pathlib import Path
from typing import Annotated

import typer

from termsift.cli import model_options as options
from termsift.cli.model_files import ModelFiles
from termsift.cli.options import Overwrite, text_option

SavedModel = Annotated[
    Path,
    typer.Argument(metavar="MODEL", help="A file from `termsift select --save` or `NARX.save`."),
]


def apply(
    model: SavedModel,
    file: options.File,
    predictions: options.Predictions = None,
    report: options.Report = None,
    initial: Annotated[
        list[float] | None,
        text_option(
            "For a file without the outputs: the value at which each rests before the run, and "
            "after each gap.",
            "Y",
        ),
    ] = None,
    steps: Annotated[
        int, text_option("Also predict from measurements that are so many samples old.", "K")
    ] = 1,
    start: Annotated[
        int, text_option("The time of the first row, for a model with terms in t.", "T")
    ] = 0,
    overwrite: Overwrite = False,
    as_json: options.Json = False,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    missing: options.Missing = None,
    empty_rows: options.EmptyRows = None,
    time: options.Time = None,
    recordings: options.Recordings = None,
    tags: options.Tags = None,
    tag_values: options.TagValues = None,
    resample: options.Resample = None,
) -> None:
    """Run a saved model on a table, and say how well it does.

    It finds the model's columns by name, and says if the run leaves the training range. If the run
    diverges, the exit status is 1.
    """
    from termsift.modelling.ode.model import is_ode_file

    files = ModelFiles(None, predictions, report)
    files.check([model, file], overwrite)
    table = options.table_options(locals())
    if is_ode_file(model):
        from termsift.cli.ode_commands import apply_ode, refuse_options

        refuse_options({"initial": initial, "start": start, "steps": steps != 1})
        return apply_ode(model, file, table, files, as_json)
    from termsift.cli.narx_commands import apply_narx

    apply_narx(model, file, table, files, as_json, initial, steps, start)


def export_model(
    model: SavedModel,
    out: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="The files to write: NAME.py, NAME.c, NAME.h, NAME.m or NAME.tex.",
        ),
    ],
    overwrite: Overwrite = False,
) -> None:
    """Write a saved model as code, or as LaTeX.

    A file's ending gives the language, and its name is the function's.
    """
    from termsift.modelling.narx.saving import load_model
    from termsift.modelling.ode.model import is_ode_file, load_ode

    files = ModelFiles(exports=out)
    files.check([model], overwrite)
    settings, saved = load_ode(model) if is_ode_file(model) else load_model(model)
    files.write_model(saved, settings)
