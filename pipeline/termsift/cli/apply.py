"""`termsift apply` and `termsift export-model`: put a saved model to use."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from termsift.cli import model_options as options
from termsift.cli.model_files import ModelFiles
from termsift.cli.options import Overwrite, text_option
from termsift_tasks.errors import TermsiftError, located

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
    import numpy as np

    from termsift.compiling import compile_notice
    from termsift.modelling.narx.findings import model_findings
    from termsift.modelling.narx.given_data import at_its_rate
    from termsift.modelling.narx.predictions import Predictions
    from termsift.modelling.narx.saving import load_model
    from termsift.modelling.ode.model import is_ode_file
    from termsift.settings import check
    from termsift.tables.arrays import refuse_infinity
    from termsift.tables.reader import read_data
    from termsift_tasks.ranges import Count

    files = ModelFiles(None, predictions, report)
    files.check([model, file], overwrite)
    table = options.table_options(locals())
    if is_ode_file(model):
        from termsift.cli.ode_commands import apply_ode, refuse_options

        refuse_options({"initial": initial, "start": start, "steps": steps != 1})
        return apply_ode(model, file, table, files, as_json)
    saved = load_model(model)[1]
    outputs, inputs = saved.signals[: saved.outputs], saved.signals[saved.outputs :]
    if initial and not (inputs and len(initial) == len(outputs) and np.isfinite(initial).all()):
        raise TermsiftError(
            f"--initial needs a model with inputs, and a number for each of {', '.join(outputs)}."
        )
    if initial and not (predictions or report):
        raise TermsiftError("With --initial there are no errors to print. Add --predictions.")
    if check("--steps", steps, Count) > 1 and initial:
        raise TermsiftError(
            "--steps needs measured outputs, and --initial has none. Give only one."
        )
    signals = read_data(file, () if initial else outputs, inputs, table, is_series=saved.is_series)
    with located(str(file)):
        refuse_infinity(signals.names, at_its_rate(saved, signals).values)
    notes, values = signals.notes, signals.values
    if initial:
        values = np.vstack([np.outer(initial, np.ones(values.shape[1])), values])
        values[: len(outputs), np.isnan(signals.values).all(axis=0)] = np.nan
    signals = signals._replace(names=saved.signals, values=values, outputs=len(outputs))
    with compile_notice():
        recording = saved.recording(values, start, breaks=signals.breaks)
        predicted = Predictions(saved, signals, recording, is_measured=not initial, steps=steps)
        notes = (*notes, *predicted.remarks())
        for note in notes:
            print(note, file=sys.stderr)
        found = model_findings(saved, None if initial else recording, steps)
        files.write_results(found, predicted)
    options.show(found, notes, as_json)
    if len(predicted.diverged):
        raise typer.Exit(1)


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
