"""What `select --ode` and `apply` do with differential equations."""

import sys
from pathlib import Path
from typing import Any

import typer

import termsift
from termsift.cli.model_files import ModelFiles
from termsift.cli.model_options import show
from termsift.compiling import compile_notice
from termsift.modelling.ode.findings import ode_findings
from termsift.modelling.ode.model import load_ode
from termsift.modelling.ode.runs import OdeRuns
from termsift.modelling.ode.training import OdeTraining
from termsift.settings import check
from termsift.tables.options import TableOptions
from termsift.tables.reader import read_data
from termsift.tables.sample_time import SampleTime
from termsift.tables.signals import Signals
from termsift_tasks.errors import TermsiftError
from termsift_tasks.ranges import Positive


def refuse_options(given: dict[str, Any]) -> None:
    """Refuse any of these options that is set. They are keyed by their arguments' names."""
    for key in (key for key, value in given.items() if value):
        flag = f"--{key.replace('_', '-')}"
        raise TermsiftError(f"{flag} does not go with differential equations. Leave it out.")


def select_ode(
    signals: Signals, settings: dict[str, Any], seed: int, files: ModelFiles, trust: dict[str, Any]
) -> dict[str, Any]:
    """Fit, write the files and return the findings.

    `trust` has the arguments of `termsift.trust`, if that is asked for.
    """
    with compile_notice():
        training = OdeTraining(signals, settings, seed)
        files.write_model(training.model, settings | {"seed": seed})  # whatever becomes of the rest
        runs = OdeRuns(training.model, signals)
        found = ode_findings(training.model, runs, training)
        found["notes"] = found["notes"][len(signals.notes) :]
        if trust:
            found["trust"] = termsift.trust(training, seed=seed, **trust).as_dict()
        files.write_results(found, runs)
    return found


def apply_ode(
    path: Path, file: Path, table: TableOptions, files: ModelFiles, as_json: bool
) -> None:
    model = load_ode(path)[1]
    signals = read_timed(
        file, model.signals[: model.outputs], model.signals[model.outputs :], table
    )
    with compile_notice():
        runs = OdeRuns(model, signals)
        found = ode_findings(model, runs, None)
        files.write_results(found, runs)
    show(found, signals.notes, as_json)
    if runs.has_diverged:
        raise typer.Exit(1)


def read_timed(
    file: Path, outputs: Any, inputs: Any, table: TableOptions, step: float | None = None
) -> Signals:
    signals = read_data(file, outputs, inputs, table, is_even=False)
    for note in signals.notes:
        print(note, file=sys.stderr)
    if step is None:
        return signals
    if signals.times is not None:
        raise TermsiftError(f"{file} has a clock. Leave --step out, or add --time none.")
    step = check("--step", step, Positive)
    return signals._replace(times=step * signals.with_time()[-1], sample_time=SampleTime(step))
