"""Whether the data single out the criterion's winner, or a committee must answer for the plant.

A criterion finds the true equation if that is among the candidates. Otherwise its winner is one of
many that fit about equally well, and it may do anything on inputs that the data did not try.
"""

import math
from collections.abc import Callable

import numpy as np

from termsift_tasks.identification.estimate import SHORT, Estimate, OutputTask
from termsift_tasks.identification.judging.election import Election, Ladder, spread_of
from termsift_tasks.identification.judging.feedback import find_controllers
from termsift_tasks.identification.judging.finalists import fit_free_run
from termsift_tasks.identification.judging.free_runs import SWING, other_inputs, reversals
from termsift_tasks.identification.likelihood.fitter import Fitter
from termsift_tasks.identification.likelihood.whitening import NO_COLOUR
from termsift_tasks.identification.residual_tests import limit_for, residual_correlations
from termsift_tasks.identification.stages.offsets import size_without_offsets
from termsift_tasks.models.committee import HeldOut, Panel, leverages
from termsift_tasks.models.model import Model
from termsift_tasks.recording import Recording
from termsift_tasks.term_set import equation_terms
from termsift_tasks.terms import TIME

ADEQUATE = 1e-3  # the chance that a true model fails the tests
FEWEST_ROWS = 40  # to hold a block out
LIVELY, LIVELY_BY_TERM = 20, 4  # reversals, from which an input has tried a model out
CLOSE = 6.0  # times the one-step errors' mean square, within which a free run follows the data
TRIED = 10.0  # the mean leverage on other inputs, up to which the data vouch for a model
# The factors on the mean squared errors by which a committee must beat a short winner.
FREE_RUN_LEAD, ONE_STEP_LEAD = 1.5, 1.06


def judge(winners: list[Estimate], ladder_for: Callable[[Estimate], Ladder]) -> list[Estimate]:
    """Return each output's final model. All winners stay, or none reads another output."""
    if is_singled_out(winners):
        reason = "adequate" if winners[0].is_exact or _can_hold_out(winners[0].task) else "untested"
        return [winner._replace(reason=reason) for winner in winners]
    with np.errstate(all="ignore"):
        model = Model([winner.equation for winner in winners])
        errors = _free_run_errors(model, winners)
        if not winners[0].task.inputs and (len(winners) > 1 or np.isfinite(errors).all()):
            return [winner._replace(reason="undriven") for winner in winners]
        found = find_controllers(winners[0].task.recording.values, len(winners))
        if controllers := [controller for controller in found if controller.is_certain]:
            # Under feedback the inputs carry the noise, which biases a free run but no likelihood.
            is_sound = all(map(_is_plausible, winners)) and _holds_elsewhere(model, winners, SWING)
            if is_sound or not all(controller.is_excited for controller in controllers):
                return [winner._replace(reason="controlled") for winner in winners]
        elections = [Election(winner, ladder_for(winner)) for winner in winners]
        if not all(election.search() for election in elections):
            return [winner._replace(reason="unbounded") for winner in winners]
        panels = [election.panel() for election in elections]
        is_tried = _is_lively(winners) or _holds_elsewhere(model, winners, SWING)
        rated = zip(elections, panels, errors, strict=True)
        stays = (
            _stays(election, *elected[1:], error, is_tried) for election, elected, error in rated
        )
        if all(stays):
            return [winner._replace(reason="kept") for winner in winners]
        return [_outcome(*pair) for pair in zip(elections, panels, strict=True)]


def is_singled_out(winners: list[Estimate]) -> bool:
    """Whether nothing speaks against them, although the data could have shown them wrong."""
    task = winners[0].task
    if all(winner.is_exact for winner in winners) or not _can_hold_out(task):
        return True
    if not all(
        winner.is_exact or (_is_plausible(winner) and _is_even(winner)) for winner in winners
    ):
        return False
    is_lively = _is_lively(winners)
    if not any(factor.signal >= task.outputs for winner in winners for factor in winner.factors):
        return is_lively
    # Under white noise inside it, the truth itself may drift or diverge in a free run.
    if is_lively and all(map(is_short_and_white, winners)):
        return True
    with np.errstate(all="ignore"):
        model = Model([winner.equation for winner in winners])
        errors = np.array(_free_run_errors(model, winners))
        excess = (errors / [_one_step(winner) for winner in winners]).max()
        # What a plant does slowly is easily taken for noise inside it, above all on a dull input.
        if is_lively:
            follows = all(FREE_RUN_LEAD * errors < [winner.task.moments[1] for winner in winners])
            is_doubted = excess > CLOSE and model.is_curved
            return follows and _holds_elsewhere(model, winners, SWING * is_doubted)
        return bool(excess < FREE_RUN_LEAD) and _holds_elsewhere(model, winners, SWING)


def _can_hold_out(task: OutputTask) -> bool:
    """A block that is held out has no segment of its own."""
    return task.recording.rows >= FEWEST_ROWS and not (task.terms.arrays.signals == TIME).any()


def is_short_and_white(estimate: Estimate) -> bool:
    is_short = len(estimate.chosen) <= SHORT // 2 or size_without_offsets(estimate) <= SHORT // 2
    return estimate.noise.name == "white" and is_short


def held_out_errors(estimate: Estimate) -> HeldOut | None:
    """Rate an equation that stood alone, by fitting its terms again without each block."""
    task = estimate.task
    if estimate.held_out or task.recording.rows < FEWEST_ROWS or estimate.reads_other_outputs:
        return estimate.held_out
    with np.errstate(all="ignore"):
        election = Election(estimate, Ladder([unweighted(task).at_least(0)]))
        rmses = {}
        for fold in election.folds:
            fold.fit_linear_models(())
            (whole,), subset = fold.tasks, estimate.subset
            if estimate.noise.name != "white":
                fitter = Fitter([fold.trained(whole)], "sensor", NO_COLOUR, ridge=0.0)
                subset = fit_free_run(fitter, subset).subset
            else:
                subset = [*fold.trained(whole).least_squares([subset.chosen]), subset][0]
            rmses[id(fold)] = math.sqrt(fold.rate(whole, [subset], False)[0].held_out)
        return election.held_out(lambda fold: np.array([rmses[id(fold)]]))


def unweighted(task: OutputTask) -> OutputTask:
    """A free run is to be right in the noisy spells too."""
    samples = task.recording.samples
    return task._replace(roots=None if task.weights is None else np.sqrt(task.weights[samples]))


def own_ladder(winner: Estimate) -> Ladder:
    return Ladder([without_other_outputs(unweighted(winner.task))])


def without_other_outputs(task: OutputTask) -> OutputTask:
    """Errors in one output's free run would spread to any that read it."""
    signals = task.terms.arrays.signals
    reads_others = ((signals >= 0) & (signals < task.outputs) & (signals != task.output)).any(
        axis=1
    )
    return task.among(~reads_others) or task


def _outcome(election: Election, elected: tuple[Estimate, Panel, HeldOut]) -> Estimate:
    (leader, panel, held_out), winner = elected, election.winner
    if winner.task.method.allows_committee:
        return leader._replace(reason="committee", panel=panel, held_out=held_out, beaten=(winner,))
    one, held_out = election.one_equation(panel, held_out)
    return one._replace(reason="one", held_out=held_out, beaten=(winner,))


def _stays(
    election: Election, panel: Panel, held_out: HeldOut, error: float, is_tried: bool
) -> bool:
    """Whether a short winner does as well as the committee, or no free run follows the plant."""
    winner, one_step = election.winner, _one_step(election.winner)
    best_member = min(member.one_step_error for member in panel.members if member.weight)
    is_plausible = _is_plausible(winner)
    # Long members fit a few large errors away, which says little against errors without a pattern.
    if len(winner.chosen) > SHORT or one_step > ONE_STEP_LEAD ** (1 + is_plausible) * best_member:
        return False
    # An unstable or chaotic plant, or one that integrates its noise, must be judged one step ahead.
    if FREE_RUN_LEAD * held_out.model > held_out.mean:
        return (is_plausible and _is_even(winner)) or (
            error < np.inf and one_step < best_member / TRIED
        )
    # The winner's error is on rows that it was fitted to, as a part of the finalists' merit is.
    merit, unseen = election.best_merit(), held_out.model
    allowed = ONE_STEP_LEAD * math.sqrt(merit * unseen)
    if is_plausible:
        allowed = max(FREE_RUN_LEAD * merit, ONE_STEP_LEAD * unseen)
    return is_tried and error <= allowed


def _is_lively(winners: list[Estimate]) -> bool:
    task = winners[0].task
    read = {factor.signal for winner in winners for factor in winner.factors} & set(task.inputs)
    needed = max(LIVELY, LIVELY_BY_TERM * max(len(winner.chosen) for winner in winners))
    return all(reversals(task.recording.held[s]) >= needed for s in read or task.inputs_read)


def _one_step(estimate: Estimate) -> float:
    return float(np.square(estimate.errors()).mean())


def _is_plausible(estimate: Estimate) -> bool:
    """Short, with errors that pass the tests. Feedback would fail the one at the present input."""
    task = estimate.task
    if len(estimate.chosen) > SHORT:
        return False
    others = {str(s): s for s in range(len(task.recording.values)) if s != task.output}
    tests = residual_correlations(estimate.errors(), task.recording, others)
    past = (abs(test.values / test.standard_errors)[1 - test.lags.start :] for test in tests)
    return bool(max(map(np.max, past)) <= limit_for(tests, ADEQUATE))


def _is_even(estimate: Estimate) -> bool:
    """Misfit also shows as errors that are uneven or heavy-tailed."""
    squares = estimate.errors() ** 2
    kurtosis = np.square(squares / squares.mean()).mean()
    is_normal = bool(kurtosis < 3 + 4 * math.sqrt(24 / len(squares)))
    return is_normal and not estimate.has_changing_variance


def _free_run_errors(model: Model, winners: list[Estimate]) -> list[float]:
    """Return each output's mean squared error in training, not finite if it diverges."""
    training = winners[0].task.recording
    recording = model.recording(
        training.values[:, : training.samples[-1] + 1],
        0,
        training.breaks[: training.samples[-1] + 1],
    )
    targets = recording.target(slice(model.outputs))
    squares = np.square(model.predict(recording, None) - np.nan_to_num(targets))
    return np.mean(squares, axis=1, where=~np.isnan(targets)).tolist()


def _holds_elsewhere(model: Model, winners: list[Estimate], swing: float) -> bool:
    """Whether its free run on other inputs stays among values that pinned its coefficients down."""
    task = winners[0].task
    history = max(winner.task.recording.history for winner in winners)
    values = other_inputs(task.recording, task.outputs, task.inputs_read, swing)
    values[: task.outputs, history:] = model.predict(Recording(values, history), None)
    for winner, equation in zip(winners, model.equations, strict=True):
        terms = equation_terms(equation.terms, history)
        if not leverages(terms, spread_of(winner), values).mean() <= TRIED:
            return False
    return True
