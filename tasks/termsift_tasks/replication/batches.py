"""Run an experiment's replications, a cache-sized batch at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from termsift_tasks.algebra.problems import LARGEST, SMALLEST, Problems
from termsift_tasks.arrays import Flags, Ints
from termsift_tasks.candidates.family import Batch
from termsift_tasks.errors import FunctionFailed, TermsiftError
from termsift_tasks.identification.procedure import Identification
from termsift_tasks.jit import working_seconds
from termsift_tasks.models.model import NOISE_MODELS
from termsift_tasks.replication.experiment import Experiment
from termsift_tasks.replication.scoring import Truth, entries, optimality_gap, total_squares
from termsift_tasks.replication.validation import TestData, validation_errors
from termsift_tasks.replication.variables import Status
from termsift_tasks.rivals.stability import innermost
from termsift_tasks.search.results import SearchResult
from termsift_tasks.search.rules import reported_score
from termsift_tasks.streams import Streams
from termsift_tasks.user_code import Warnings, collecting_warnings

BATCH_VALUES = 1_000_000
BATCH_SECONDS = 0.05
TUNING_DRAWS = 100

Arrays = dict[str, NDArray[Any]]
Numbers = range | Ints


def run_replications(experiment: Experiment, seed: int, replications: Numbers) -> Arrays:
    """Return each variable as (methods, replications), and its own dimension if it has one."""
    generations = max(method.generations() for method in experiment.methods.values())
    lengths = {None: (), "term": (len(experiment.catalogue),), "generation": (generations,)}
    shape = (len(experiment.methods), len(replications))
    results = {
        name: np.full(shape + lengths[variable.by], variable.fill, variable.array_type)
        for name, variable in experiment.variables().items()
    }
    if experiment.parts:
        _run_parts(experiment, seed, replications, results)
        return results
    fitting = min(BATCH_VALUES / experiment.data_values(), BATCH_SECONDS / experiment.seconds())
    size = max(int(fitting), 1)
    for start in range(0, len(replications), size):
        streams = Streams(seed, np.array(replications[start : start + size]))
        _run_batch(experiment, streams, {n: v[:, start : start + size] for n, v in results.items()})
    _finish(experiment, results)
    return results


def _run_parts(experiment: Experiment, seed: int, replications: Numbers, results: Arrays) -> None:
    """Run each part of a cell. It draws the same data again, and has candidates of its own."""
    for part in experiment.parts:
        methods = [list(experiment.methods).index(name) for name in part.methods]
        for name, values in run_replications(part, seed, replications).items():
            is_by_term = part.variables()[name].by == "term"
            last = [
                experiment.places_of(part) if is_by_term else range(n) for n in values.shape[2:]
            ]
            results[name][np.ix_(methods, range(len(replications)), *last)] = values


def draw_batch(
    experiment: Experiment, streams: Streams
) -> tuple[Flags, Batch | None, TestData | None]:
    """Return which replications diverged, and the others' training and test data."""
    recordings, diverged = experiment.source.record(streams)
    if diverged.all():
        return diverged, None, None
    if diverged.any():
        recordings, streams = recordings[~diverged], streams.of(~diverged)
    samples, history, test = experiment.layout.samples, experiment.history, None
    if experiment.test_source:
        fresh = streams.within("validation")
        test = TestData(
            *experiment.test_source.record(fresh), experiment.test_source.noise_free(fresh)
        )
    elif experiment.validation:
        test = TestData(recordings[..., samples - history :].copy(), np.zeros(len(streams), bool))
        if (noise_free := experiment.source.noise_free(streams)) is not None:
            test = test._replace(noise_free=noise_free[..., samples - history :].copy())
        recordings = recordings[..., :samples].copy()
    rows = experiment.source.fitted_rows(samples, history, streams)
    return diverged, experiment.family.batch(recordings, experiment.layout, streams, rows), test


def identify_batch(experiment: Experiment, name: str, batch: Batch) -> Identification:
    streams = batch.streams.within(f"method:{name}")
    needs_fresh = innermost(experiment.methods[name]).tune == "fresh"
    fresh = _tuning_problems(experiment, batch) if needs_fresh else ()
    try:
        return experiment.procedures[name].identify(batch._replace(streams=streams), fresh)
    except FloatingPointError:
        _check_logarithms(experiment, batch)
        raise TermsiftError(
            f"The output or a candidate is outside the magnitudes from {SMALLEST:g} to "
            f"{LARGEST:g} that can be fitted. Rescale the signals, or lower divergence_limit."
        ) from None


def _check_logarithms(experiment: Experiment, batch: Batch) -> None:
    """Refuse the log of a signal that is not positive.

    Simulated signals are not known when the candidates are listed.
    """
    if "log" not in getattr(experiment.family, "functions", ()):
        return
    layout = experiment.layout
    for signal in experiment.family.signals_read(layout):
        if signal not in layout.not_positive and (batch.recordings[:, signal] <= 0).any():
            name = layout.signals[signal]
            raise TermsiftError(
                f'The candidates take the log of {name}, which reaches 0 or less. Take "log" out '
                f"of functions, or change the system so that {name} stays positive."
            ) from None


def _tuning_problems(experiment: Experiment, batch: Batch) -> list[Problems]:
    """Draw as many rows again, the same for every method. One that diverges is redrawn."""
    assert batch.candidates is not None
    source = experiment.source
    recordings, diverged = source.record(batch.streams.within("tuning"))
    for draw in range(1, TUNING_DRAWS):
        if again := diverged.nonzero()[0].tolist():
            streams = batch.streams.of(diverged).within(f"tuning:{draw}")
            recordings[again], diverged[again] = source.record(streams)
    if diverged.any():
        raise TermsiftError(f'{TUNING_DRAWS} realizations in a row diverged. Set tune = "cv".')
    recordings = recordings[..., : experiment.layout.samples].copy()
    outputs = experiment.layout.outputs
    return [batch.candidates.problems(recordings, output) for output in range(outputs)]


def _run_batch(experiment: Experiment, streams: Streams, out: Arrays) -> None:
    """Fill `out`. If a user's function fails, run the replications singly to find where."""
    if _filled(experiment, streams, out):
        return
    for i in range(len(streams)):
        one = slice(i, i + 1)
        _filled(experiment, streams.of(one), {n: values[:, one] for n, values in out.items()})


def _filled(experiment: Experiment, streams: Streams, out: Arrays) -> bool:
    """Fill `out`, or return False if a failure or a warning has no one replication to go to."""

    def failed(methods: slice, failure: FunctionFailed) -> bool:
        if len(streams) == 1:
            out["status"][methods], out["error"][methods] = Status.FAILED, str(failure)
            if "recovered" in out:
                out["recovered"][methods] = 0
        return len(streams) == 1

    try:
        with collecting_warnings() as of_data:
            diverged, batch, test = draw_batch(experiment, streams)
            truth = experiment.judge.truth_of(batch.streams) if batch else None
    except FunctionFailed as failure:
        return failed(slice(None), failure)
    out["status"][:, diverged] = Status.DIVERGED
    if batch is None or truth is None:
        return True
    kept = ~diverged if diverged.any() else slice(None)
    for index, name in enumerate(experiment.methods):
        try:
            with collecting_warnings() as of_method:
                variables = _method_variables(experiment, name, batch, truth, test)
        except FunctionFailed as failure:
            if not failed(slice(index, index + 1), failure):
                return False
            continue
        if None in of_data | of_method and len(streams) > 1:
            return False
        if of_data or of_method:
            variables["warning"] = _warning_texts(batch.streams, of_data, of_method)
        for variable, values in variables.items():
            target = out[variable][index]
            target[(kept, slice(values.shape[1])) if np.ndim(values) == 2 else kept] = values
    return True


def _warning_texts(streams: Streams, *collected: Warnings) -> NDArray[Any]:
    lines = (
        dict.fromkeys(
            line
            for warnings in collected
            for key in (None, number)
            for line in warnings.get(key, ())
        )
        for number in streams.replications.tolist()
    )
    return np.array(list(map("\n".join, lines)), object)


def _method_variables(
    experiment: Experiment, name: str, batch: Batch, truth: Truth, test: TestData | None
) -> dict[str, Any]:
    rules = experiment.rules[name]
    began = working_seconds()
    identified = identify_batch(experiment, name, batch)
    models = identified.models()
    variables = {
        "seconds": (working_seconds() - began) / len(batch.streams),
        "status": Status.OK,
        "selected": models.selected,
        "coefficient": models.coefficients,
        "model_size": models.size,
        "reached_cap": rules.capped and models.size == rules.max_size,
        "rss": models.rss,
        "mse": models.rss / rules.rows,
        "score": reported_score(rules, models.score),
        **experiment.family.report(batch, models.selected, experiment.source, experiment.layout),
    }
    if identified.procedure.models_noise:
        variables |= _noise_found(identified)
    found = identified.found if experiment.reports_search() else SearchResult(models)
    variables |= found.reports
    if found.paths and experiment.methods[name].adds_terms_in_order:
        steps, rss, to_truth = entries(found.paths, rules.forced, truth)
        variables.update(entry_step=steps, entry_rss=rss, tss=total_squares(batch.problems.targets))
        if experiment.judge.knows_truth:
            variables["steps_to_truth"] = to_truth
    if test:
        variables |= validation_errors(identified, models.coefficients, test, experiment.test_start)
    return variables | experiment.judge.measure(
        identified, models, truth, rules.free, test, variables.get("test_rmse")
    )


def _noise_found(identified: Identification) -> dict[str, Any]:
    """Report the first output's noise, and the outliers of all outputs."""
    noises = [estimates[0].sized_noise() for estimates in identified.staged]
    outliers = [sum(map(len, identified.outliers(i))) for i in range(len(noises))]
    return {
        "noise_found": np.array([NOISE_MODELS.index(noise.name) for noise in noises]),
        "noise_sd_found": np.array([noise.sd for noise in noises]),
        "noise_order_found": np.array([noise.order for noise in noises]),
        "outliers_found": np.array(outliers),
    }


def _finish(experiment: Experiment, results: Arrays) -> None:
    """Blank the terms that a method was not offered, and compare it with the optimum."""
    names = list(experiment.methods)
    for index, name in enumerate(names):
        for key, variable in experiment.variables().items():
            if variable.by == "term":
                results[key][index][:, ~experiment.rules[name].offered] = variable.fill
        if exact_name := experiment.optimum_from[name]:
            exact, scores = names.index(exact_name), results["score"]
            gap = optimality_gap(scores[index], scores[exact], results["proven"][exact])
            results["optimality_gap"][index] = gap
