"""Tables of how a model was found: the steps of its search, and the finalists."""

import numpy as np
lazy import pandas as pd

from termsift.modelling.narx.training import NarxTraining
from termsift.modelling.regression.selection import Selection
from termsift.settings import build_method
from termsift_tasks.candidates.family import Batch
from termsift_tasks.catalogue import plain_catalogue
from termsift_tasks.identification.estimate import Estimate
from termsift_tasks.identification.judging.free_runs import free_run_errors
from termsift_tasks.identification.procedure import Procedure
from termsift_tasks.search.rules import reported_score


def finalists(training: NarxTraining, output: int) -> pd.DataFrame | None:
    """The chosen model or the leading member, and those that it was chosen over."""
    if not training.is_judged:
        return None
    models = [training.estimates[output], *training.estimates[output].beaten]
    with np.errstate(all="ignore"):
        runs = [np.square(free_run_errors(m.task, [m.subset])).mean() for m in models]
    return pd.DataFrame(
        {
            "size": [len(model.chosen) for model in models],
            "terms": [model.names for model in models],
            "noise": [model.noise.name for model in models],
            "score": reported_score(training.procedure.rules, np.array([m.score for m in models])),
            "one_step_rmse": [np.sqrt(np.mean(model.errors() ** 2)) for model in models],
            "free_run_rmse": np.sqrt(runs),
            "chosen": np.arange(len(models)) == 0,
        }
    )


def search_steps(training: NarxTraining, output: int) -> tuple[pd.DataFrame, bool]:
    """The search's own steps and True, or else the model's terms in forward order and False."""
    is_plain = not training.identified.staged and training.layout.outputs == 1
    if is_plain and (path := Selection(training.identified).path) is not None:
        return path, True
    return _forward_order(training.estimates[output]), False


def _forward_order(estimate: Estimate) -> pd.DataFrame:
    chosen, task = estimate.chosen, estimate.task
    varying = chosen[chosen > 0]
    catalogue = plain_catalogue([task.catalogue.names[j] for j in varying], task.recording.rows)
    constant = "absent" if len(varying) == len(chosen) > 0 else "candidate"
    ranking = build_method("ols", {"n_terms": len(chosen) or None, "constant": constant})
    narrow = task.problems._replace(offsets=task.problems.offsets[[0, *varying]])
    batch = Batch(narrow, task.streams, narrow.targets[None])
    path = Selection(Procedure(catalogue, ranking).identify(batch)).path
    assert path is not None
    # The score would count only these few candidates.
    return path.drop(columns="score").head(len(chosen))
