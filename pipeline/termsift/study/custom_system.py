"""Check what a study says of a user's own system against what the system is."""

from collections.abc import Mapping, Sequence

import numpy as np

from termsift_tasks.candidates.custom import TRIAL_REPLICATIONS
from termsift_tasks.errors import FunctionFailed, TermsiftError
from termsift_tasks.search.constraints import place_of
from termsift_tasks.sources.custom import CustomSystem
from termsift_tasks.user_code import recording_failure


def check_signals(system: CustomSystem, must_work: bool) -> None:
    """Call a system's function, which must return the output and `inputs`, and nothing else.

    Args:
        must_work: a function that always fails is refused. In a later cell of a sweep, that
            may be a finding.
    """
    name, expected = system.function.name, [system.output, *system.inputs]
    for trial in range(TRIAL_REPLICATIONS if must_work else 1):
        try:
            with recording_failure(), np.errstate(over="ignore", invalid="ignore"):
                rng = np.random.default_rng(trial)
                signals = system.function(system.samples, rng, **system.options)
                keys = signals.keys() if hasattr(signals, "keys") else ()
                shapes = {key: np.shape(signals[key]) for key in keys}
                for key in shapes.keys() & expected:
                    np.asarray(signals[key], np.float64)
            break
        except FunctionFailed as failure:
            error = failure
    else:
        if must_work:
            raise TermsiftError(
                f"The system {name} failed in all of {TRIAL_REPLICATIONS} trials, so nothing was "
                f"run. Mend the function. Its last error was: {error}"
            )
        return
    if set(shapes) != set(expected):
        found = f"the signals {list(shapes)}" if shapes else f"a {type(signals).__name__}"
        raise TermsiftError(
            f"{name} returns {found}, but output and inputs name {expected}. Let it return a dict "
            "of exactly those, or change output or inputs."
        )
    for key, shape in shapes.items():
        if shape != (system.samples,):
            raise TermsiftError(
                f"{name} returns {key!r} with shape {shapes[key]}. Give it {system.samples} values."
            )


def as_offered(
    true_terms: Mapping[str, float], candidates: tuple[str, ...], unoffered: Sequence[str]
) -> dict[str, float]:
    """Return the true terms under their candidates' names.

    Only those in `unoffered` may have none.
    """
    matched: dict[str, float] = {}
    for term, coefficient in true_terms.items():
        try:
            name = candidates[place_of(term, candidates)]
        except TermsiftError as error:
            if term not in unoffered:
                raise TermsiftError(
                    f"No candidate matches the true term {term!r}, so no method could recover it. "
                    f'If that is meant, add unoffered_terms = ["{term}"]. {error}'
                ) from None
            name = term
        if name in matched:
            raise TermsiftError(f"true_terms names {name!r} twice. Add up its coefficients.")
        matched[name] = coefficient
    return matched
