"""Stop before the run if a user's function always fails, or cannot be sent to the workers."""

import numpy as np

from termsift.study.study import Study
from termsift_tasks.errors import TermsiftError
from termsift_tasks.replication.batches import run_replications
from termsift_tasks.replication.variables import Status

TRIALS = 30


def check_sendable(study: Study) -> None:
    if not study.runs_user_code():
        return
    import cloudpickle

    try:
        cloudpickle.dumps(study.experiments)
    except Exception as error:
        raise TermsiftError(
            f"A function of yours uses something that cannot be sent to other processes ({error}). "
            "Make that inside the function, or run on this machine with --workers 1."
        ) from None


def check_user_functions(study: Study) -> None:
    """Trials go round the cells, and end as soon as every method has worked once."""
    cells, replications = len(study.experiments), study.heading.replications
    if not study.runs_user_code():
        return
    worked, errors = np.zeros(len(study.methods), bool), {}
    trials = min(TRIALS, cells * replications)
    for trial in range(trials):
        experiment = study.experiments[trial * cells // min(trials, cells) % cells]
        if not experiment.user_functions():
            return
        number = trial // cells
        results = run_replications(experiment, study.heading.seed, range(number, number + 1))
        worked |= results["status"][:, 0] == Status.OK
        if worked.all():
            return
        for index in np.flatnonzero(results["status"][:, 0] == Status.FAILED):
            errors[index] = results["error"][index, 0]
    for index in errors.keys() - set(np.flatnonzero(worked)):
        raise TermsiftError(
            f"The method {study.methods[index]!r} failed in all of {trials} trial replications, "
            f"so nothing was run. Mend the function. Its last error was: {errors[index]}"
        )
