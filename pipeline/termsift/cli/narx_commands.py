"""What `select` and `apply` do with NARX models, of which a regression is one without lags."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import typer

import termsift
from termsift.cli.model_files import ModelFiles
from termsift.cli.model_options import show
from termsift.compiling import compile_notice
from termsift.modelling.narx.findings import findings, model_findings
from termsift.modelling.narx.given_data import at_its_rate
from termsift.modelling.narx.predictions import Predictions
from termsift.modelling.narx.saving import load_model
from termsift.modelling.narx.training import NarxTraining, slow_progress
from termsift.modelling.repeats import counted_once
from termsift.settings import check
from termsift.tables.arrays import refuse_infinity
from termsift.tables.options import TableOptions
from termsift.tables.reader import read_data
from termsift.tables.signals import Signals
from termsift_tasks.errors import TermsiftError, located
from termsift_tasks.ranges import Count
lazy from termsift.modelling.narx.stability import measure_stability


def read_counted(
    file: Path, outputs: list[str], inputs: list[str] | None, table: TableOptions, is_series: bool
) -> Signals:
    """Read the signals with each copied row counted once, and print what was found in them."""
    signals = counted_once(read_data(file, outputs, inputs, table, is_series=is_series), is_series)
    for note in signals.notes:
        print(note, file=sys.stderr)
    return signals


def select_narx(
    signals: Signals,
    settings: dict[str, Any],
    seed: int,
    files: ModelFiles,
    trust: dict[str, Any],
    held_out: int | None,
    stability: int | None,
) -> dict[str, Any]:
    """Fit all but the last `held_out` rows, write the files and return the findings.

    `trust` has the arguments of `termsift.trust`, if that is asked for.
    """
    values, breaks = signals.values, signals.breaks
    end = signals.start_of_last(0 if held_out is None else check("--held-out", held_out, Count))
    if end <= 0:
        raise TermsiftError(f"--held-out {held_out} leaves none of {values.shape[1]} rows to fit.")
    with compile_notice():
        first_part = signals._replace(values=values[:, :end])
        training = NarxTraining(first_part, settings, seed, progress=slow_progress())
        model = training.model
        test = model.recording(values, 0, end, breaks) if held_out else None
        found = findings(training, test)
        if test and (remark := model.extrapolation(signals, values)):
            print(remark, file=sys.stderr)
        if stability is not None:
            replications = check("--stability", stability, Count)
            found["stability"] = measure_stability(training, replications, seed)
        files.write_model(model, settings | {"seed": seed})  # whatever becomes of the rest
        if trust:
            found["trust"] = termsift.trust(training, seed=seed, **trust).as_dict()
        whole = model.recording(values, breaks=breaks)
        files.write_results(found, Predictions(model, signals, whole, held_out_from=end))
    return found


def apply_narx(
    path: Path,
    file: Path,
    table: TableOptions,
    files: ModelFiles,
    as_json: bool,
    initial: list[float] | None,
    steps: int,
    start: int,
) -> None:
    """Run a saved model on a table. With `initial` outputs, the table needs only the inputs."""
    model = load_model(path)[1]
    outputs, inputs = model.signals[: model.outputs], model.signals[model.outputs :]
    if initial and not (inputs and len(initial) == len(outputs) and np.isfinite(initial).all()):
        raise TermsiftError(
            f"--initial needs a model with inputs, and a number for each of {', '.join(outputs)}."
        )
    if initial and not (files.predictions or files.report):
        raise TermsiftError("With --initial there are no errors to print. Add --predictions.")
    if check("--steps", steps, Count) > 1 and initial:
        raise TermsiftError(
            "--steps needs measured outputs, and --initial has none. Give only one."
        )
    signals = read_data(file, () if initial else outputs, inputs, table, is_series=model.is_series)
    with located(str(file)):
        refuse_infinity(signals.names, at_its_rate(model, signals).values)
    notes, values = signals.notes, signals.values
    if initial:
        values = np.vstack([np.outer(initial, np.ones(values.shape[1])), values])
        values[: len(outputs), np.isnan(signals.values).all(axis=0)] = np.nan
    signals = signals._replace(names=model.signals, values=values, outputs=len(outputs))
    with compile_notice():
        recording = model.recording(values, start, breaks=signals.breaks)
        predicted = Predictions(model, signals, recording, is_measured=not initial, steps=steps)
        notes = (*notes, *predicted.remarks())
        for note in notes:
            print(note, file=sys.stderr)
        found = model_findings(model, None if initial else recording, steps)
        files.write_results(found, predicted)
    show(found, notes, as_json)
    if len(predicted.diverged):
        raise typer.Exit(1)
