"""What is worth reporting of a fit, as plain values for JSON."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
lazy import pandas as pd

from termsift.modelling.narx import dynamics, explanation
from termsift.modelling.narx.model import NarxModel
from termsift.modelling.narx.residuals import ResidualTests
from termsift.modelling.narx.search_tables import search_steps
from termsift.modelling.narx.steady_states import steady_state_curves
from termsift.modelling.narx.training import NarxTraining
from termsift.modelling.noise import NoiseModel
from termsift_tasks.algebra.least_squares import least_squares
from termsift_tasks.algebra.problems import stored_columns
from termsift_tasks.identification.estimate import Estimate
from termsift_tasks.models.committee import Committee, HeldOut
from termsift_tasks.recording import Recording
from termsift_tasks.rivals.methods import has_last_word
from termsift_tasks.rivals.rival import Rival
from termsift_tasks.search.rules import FULL_LEVERAGE

DATA = {
    "training": "the rows that it was fitted to",
    "held_out": "the last rows, which were held out",
    "given_data": "the given data",
}
CURVE_POINTS = 5


def findings(
    training: NarxTraining, test: Recording | None, name: str = "held_out"
) -> dict[str, Any]:
    """All that is reported of a training, with the errors on any test data called `name`.

    A number that does not exist, such as the error of a run that diverged, is None. With several
    outputs, `outputs` lists the findings of each.
    """
    tests = {name: test} if test else {}
    return _joined(
        training.model, [_findings(training, i, tests) for i in range(training.layout.outputs)]
    )


def model_findings(
    model: NarxModel, test: Recording | None = None, steps: int = 1
) -> dict[str, Any]:
    """The findings that need no training, with the errors on any test data, also `steps` ahead."""
    by_output = [_described(model, output) for output in range(model.outputs)]
    for output, found in enumerate(by_output):
        noise = NoiseModel.of(model.core.equations[output].noise)
        if math.isfinite(noise.sd) and not model.is_committee:
            found |= {"noise": asdict(noise), "notes": [f"It has {noise}."]}
        if test:
            found["validation"] = {"given_data": _errors(model, output, test, test.history > 0)}
        if test and steps > 1:
            error = _finite(model.rmse(test, model.predict(test, steps))[output])
            found["validation"]["given_data"] |= {"steps": steps, "ahead_rmse": error}
        held_out = model.held_out[output] if model.held_out else None
        found |= _verdict(found, held_out, [explanation.cost(held_out)])
    return _joined(model, by_output)


def _joined(model: NarxModel, by_output: list[dict[str, Any]]) -> dict[str, Any]:
    if model.has_dynamics:
        for found, more in zip(by_output, _dynamics(model), strict=True):
            found |= more
    return by_output[0] if len(by_output) == 1 else {"equation": str(model), "outputs": by_output}


def _dynamics(model: NarxModel) -> Iterator[dict[str, Any]]:
    """Each output's gains, time constants and steady states about the mean inputs."""
    names, means = model.signals, model.ranges.mean
    records = dynamics.dynamics(model, means[model.outputs :])
    curves = steady_state_curves(model, CURVE_POINTS)
    for output, name in enumerate(names[: model.outputs]):
        figures = [record for record in records if record["output"] == name]
        yield {
            "operating_point": {names[s]: float(means[s]) for s in model.inputs_read},
            "dynamics": [_without_infinity(record) for record in figures],
            "steady_state": [
                {"input": names[s], "values": x.tolist(), "rests": list(map(_finite, y[:, output]))}
                for s, (x, y) in curves.items()
            ],
        }


def _described(model: NarxModel, output: int) -> dict[str, Any]:
    names, coefficients = model.parameters(output)
    return {
        "output": model.signals[output],
        "inputs": list(model.signals[model.outputs :]),
        "equation": "\n".join(filter(None, [model.caption, model.equation_text(output)])),
        "members": model.core.size if isinstance(model.core, Committee) else 1,
        "sample_time": model.sample_time and model.sample_time.step,
        "sample_time_unit": model.sample_time and model.sample_time.unit,
        "terms": names,
        "coefficients": coefficients.tolist(),
        "standard_errors_ignoring_selection": list(map(_finite, model.standard_errors(output))),
    }


def _findings(training: NarxTraining, output: int, tests: dict[str, Recording]) -> dict[str, Any]:
    method, (steps, are_the_search) = training.procedure.method, search_steps(training, output)
    estimate, model, is_series = (
        training.estimates[output],
        training.model,
        training.recording.history > 0,
    )
    validation = {
        name: _errors(model, output, recording, is_series)
        for name, recording in {"training": training.recording, **tests}.items()
    }
    if not is_series:
        validation["training"]["leave_one_out_rmse"] = _leave_one_out(estimate)
    uses_criterion = not has_last_word(method) or method.tune == "criterion"
    chooser = "simulation" if training.is_judged else "criterion"
    found: dict[str, Any] = _described(model, output) | {
        "samples": training.signals.values.shape[1],
        "rows": estimate.task.recording.rows,
        "candidates": int(estimate.task.rules.offered.sum()),
        "algorithm": method.algorithm,
        "criterion": method.criterion if uses_criterion else None,
        "constant": method.constant,
        "chosen_by": chooser if uses_criterion else method.tune or "settings",
        "reason": estimate.reason,
        "noise": asdict(training.noises[output]),
        "rss": estimate.rss,
        "steps": _records(steps),
        "steps_are_the_search": are_the_search,
        "validation": validation,
        "residual_tests": _records(ResidualTests(model, training.recording, output).table)
        if is_series
        else [],
        "notes": list(_notes(training, output)),
    }
    if not is_series:
        return found
    doubts = [explanation.choice(training, output) if training.is_judged else ""]
    doubts += [remark for remark, _ in training.remarks if output == 0]
    if failed := [test["test"] for test in found["residual_tests"] if not test["passed"]]:
        doubts.append(f"Its one-step errors fail {len(failed)} of their tests, so it is not exact.")
    return found | _verdict(found, training.held_out(output), doubts)


def _verdict(found: dict[str, Any], held_out: HeldOut | None, doubts: list[str]) -> dict[str, Any]:
    """Say in plain words how well it does on rows that it has not seen, and what to doubt."""
    name, sentences = found["output"], []
    if held_out:
        sentences.append(explanation.performance(name, held_out))
    for data, errors in found.get("validation", {}).items():
        if "free_run_rmse" in errors and not (data == "training" and held_out):
            kind = "free_run_rmse" if found["inputs"] else "one_step_rmse"
            how = "the free run" if found["inputs"] else "the prediction one step ahead"
            errs = "diverges" if errors[kind] is None else f"errs by {errors[kind]:.3g} (RMSE)"
            sentences.append(
                f"On {DATA[data]}, {how} of {name} {errs}. Their sd is {errors['sd']:.3g}."
            )
    roots = held_out and {key: _finite(math.sqrt(x)) for key, x in held_out._asdict().items()}
    return {"verdict": [*sentences, *filter(None, doubts)], "held_out_blocks": roots}


def _errors(model: NarxModel, output: int, recording: Recording, is_series: bool) -> dict[str, Any]:
    def rmse(steps: int | None) -> float | None:
        return _finite(model.rmse(recording, model.predict(recording, steps))[output])

    target = recording.target(output)
    errors: dict[str, Any] = {
        "rows": int((~np.isnan(target)).sum()),
        "sd": float(np.nanstd(target)),
    }
    if not is_series:
        return errors | {"rmse": rmse(1)}
    free_run = rmse(None)
    return errors | {
        "one_step_rmse": rmse(1),
        "free_run_rmse": free_run,
        "diverged": free_run is None,
    }


def _leave_one_out(estimate: Estimate) -> float | None:
    """The leave-one-out RMSE, or None unless the fit is least squares under white noise."""
    problems = estimate.task.problems
    leverages = least_squares(
        stored_columns(problems, 0, estimate.chosen), problems.targets[0]
    ).leverages
    if (
        leverages.max() > FULL_LEVERAGE
        or estimate.noise.order
        or estimate.shared_sd
        or isinstance(estimate.task.method, Rival)
    ):
        return None
    return _finite(np.sqrt(np.mean((estimate.errors() / (1 - leverages)) ** 2)))


def _notes(training: NarxTraining, output: int) -> Iterator[str]:
    if training.identified.staged:
        yield explanation.choice(training, output)
    if not training.procedure.models_noise:
        yield f"It assumes {training.noises[output]}."
    if output == 0:
        yield from (remark for remark, _ in training.remarks)
    if len(training.signals.names) == training.layout.outputs:
        yield "With no input, a free run soon forgets its start."
    recording = training.estimates[output].task.recording
    if lost := training.layout.samples - recording.history - recording.rows:
        yield f"Gaps, missing values and outliers leave {lost:,} samples out of the fit."
    if training.reached_cap:
        yield "The model is as large as the default --max-terms allows, and may be overfitted."


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return list(map(_without_infinity, table.reset_index().to_dict("records")))


def _without_infinity(row: dict[Any, Any]) -> dict[str, Any]:
    return {
        key: _finite(value) if isinstance(value, float) else value for key, value in row.items()
    }
