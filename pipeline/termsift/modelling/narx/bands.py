"""Where a measurement will lie, given the model's noise and the doubt about its coefficients."""

import numpy as np
from scipy.special import stdtrit

from termsift.modelling.narx.model import NarxModel
from termsift.modelling.uncertainty import Band, Level, independent_directions, runs_outside
from termsift.settings import check
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.models.committee import Committee
from termsift_tasks.recording import Recording
from termsift_tasks.replication.noisy_runs import NoisyModel
from termsift_tasks.simulation import linear_filter

FEWEST_RUNS, RUNS_OUTSIDE = 1000, 20
NUDGE = 1e-3  # of a standard deviation, to take a slope
RECENT = 10  # one-step errors, by whose size a band follows noise that changes
FREEDOM = 10  # of a variance that comes from those, or from a few held-out blocks


def band(model: NarxModel, recording: Recording, steps: int | None, level: float) -> Band:
    """The band about the predictions `steps` ahead, or with None about the free run.

    Each end has the shape (outputs, samples), and is NaN where nothing is predicted.
    """
    level = check("level", level, Level)
    if not has_bands(model):
        raise TermsiftError("This model was saved without the size of its noise. Fit it again.")
    ends = np.full((2, model.outputs, recording.values.shape[1]), np.nan)
    with np.errstate(all="ignore"):
        if isinstance(model.core, Committee):
            by_row = _of_committee(model.core, recording, steps, level)
        elif steps:
            by_row = _ahead(model, recording, steps, level)
        else:
            by_row = _free_run(model, recording, level)
    # Where many runs diverge, a band can say only that the output may be anywhere near its range.
    low, high = (end[: model.outputs, None] for end in (model.ranges.low, model.ranges.high))
    finite = np.where(np.isinf(by_row), np.nan, by_row)
    widest = np.fmin(2 * low - high, finite[1]), np.fmax(2 * high - low, finite[0])
    ends[..., recording.samples] = np.where(np.isinf(by_row), widest, by_row)
    return Band(*ends)


def has_bands(model: NarxModel) -> bool:
    """Whether the size of its noise is known. The first saved format does not hold it."""
    return all(np.isfinite(equation.noise.white_sd) for equation in model.core.equations)


def _ahead(model: NarxModel, recording: Recording, steps: int, level: float) -> Floats:
    """The filter's variance, and each coefficient's carried through the prediction's slope."""
    core, freedom = model.core, noise_freedom(model)
    forecast = core.forecast(recording, steps, with_variance=True)
    centre = forecast.predicted[:, recording.samples]
    variance = (forecast.variances + forecast.carried)[:, recording.samples]
    for output, table in enumerate(model.loudness):
        if table.size:
            variance[output] *= np.interp(centre[output], *table) ** 2
            errors = recording.target(output) - centre[output]
            variance[output], freedom[output] = _following(variance[output], errors, steps), FREEDOM
    for output in range(core.outputs):
        for direction in coefficient_directions(model, output):
            nudged = core.moved(output, NUDGE * direction).predict(recording, steps)
            variance += np.nan_to_num(np.square((nudged - centre) / NUDGE))
    reach = stdtrit(freedom, (1 + level) / 2)[:, None] * np.sqrt(variance)
    return np.array([centre - reach, centre + reach])


def _free_run(model: NarxModel, recording: Recording, level: float) -> Floats:
    """Quantiles of many runs, each with coefficients and noise of its own."""
    generator = np.random.default_rng(0)  # a model's band is the same whenever it is asked for
    runs = max(FEWEST_RUNS, round(RUNS_OUTSIDE / (1 - level))) - 1
    outside = runs_outside(runs, level)
    freedom = noise_freedom(model)
    scales = np.sqrt(freedom / generator.chisquare(freedom, (runs, model.outputs)))
    coefficients = []
    for output, equation in enumerate(model.core.equations):
        draws = scales[:, [output]] * generator.standard_normal((runs, len(equation.terms)))
        coefficients.append(equation.coefficients + draws @ coefficient_directions(model, output))
    noisy, sds, ends = NoisyModel(model.core, len(model.signals)), _white_sds(model), []
    for part in recording.stretches:
        for block in noisy.runs(recording, part, generator, coefficients, scales * sds):
            block[np.isinf(block)] = np.nan  # both mean that the run has diverged
            low, high = (np.partition(side, outside, axis=0)[outside] for side in (block, -block))
            lost = np.isnan(block).sum(axis=0) > outside
            ends.append([np.where(lost, -np.inf, low), np.where(lost, np.inf, -high)])
    band: Floats = np.concatenate(ends, axis=2)
    for output, table in enumerate(model.loudness):
        if table.size:
            middle = np.nan_to_num(band[:, output].mean(axis=0), posinf=0, neginf=0)
            band[:, output] = middle + (band[:, output] - middle) * np.interp(middle, *table)
    return band


def _of_committee(
    committee: Committee, recording: Recording, steps: int | None, level: float
) -> Floats:
    """A band from the held-out errors, which leverage raises, and the members' spread."""
    ends = []
    for output, panel in enumerate(committee.panels):
        centre, spread, confidence = committee.vote(recording, output, steps)
        if steps:
            usual = panel.errors_ahead(steps).min()
            variance = _following(usual + spread, recording.target(output) - centre, steps)
        else:
            variance = panel.held_out / np.sqrt(confidence) + spread
        reach = stdtrit(FREEDOM, (1 + level) / 2) * np.sqrt(variance)
        ends.append([centre - reach, centre + reach])
    return np.transpose(ends, (1, 0, 2))


def _following(variances: Floats, errors: Floats, steps: int) -> Floats:
    """Scale the variances to the latest errors that were known so many steps before."""
    excess = np.nan_to_num(np.square(errors) / variances - 1, posinf=0)
    share = 1 / (RECENT * steps)  # errors that overlap tell less
    recent = linear_filter(np.array([share]), np.array([1, share - 1]), excess[None])[0]
    known = np.pad(recent, (min(steps, len(recent)), 0))[: len(recent)]
    return variances * np.maximum(1 + known, 1e-4)


def _white_sds(model: NarxModel) -> Floats:
    return np.array([equation.noise.white_sd for equation in model.core.equations])


def noise_freedom(model: NarxModel) -> Floats:
    """The degrees of freedom of each output's estimated noise variance."""
    sizes = np.array(
        [len(equation.terms) + equation.noise.order for equation in model.core.equations]
    )
    return np.maximum(model.ranges.samples - model.core.longest_lag - sizes, 1.0)


def coefficient_directions(model: NarxModel, output: int) -> Floats:
    """Independent changes of an output's coefficients, each of one standard deviation.

    A method that does not fit by least squares has no covariance, so its bands hold only noise.
    """
    size = len(model.terms[output])
    return independent_directions(np.nan_to_num(model.covariances[output][:size, :size]))
