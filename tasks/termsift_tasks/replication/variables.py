"""Every variable that a replication can give. Integers are -1 and floats NaN where missing."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np


class Status(IntEnum):
    PENDING = 0
    OK = 1
    DIVERGED = 2
    FAILED = 3
    NOT_NEEDED = 4


class Variable(NamedTuple):
    dtype: str
    meaning: str
    by: str | None = None  # a further dimension: `term` or `generation`

    @property
    def fill(self) -> Any:
        if self is VARIABLES["status"]:
            return Status.PENDING.value
        return {"i": -1, "f": np.nan, "T": ""}[np.dtype(self.dtype).kind]


VARIABLES = {
    "selected": Variable("int8", "1 if the term is in the chosen model", "term"),
    "coefficient": Variable("float64", "least-squares coefficient; 0 if not selected", "term"),
    "entry_step": Variable("int32", "step at which the term entered the path; 0 if forced", "term"),
    "entry_rss": Variable("float64", "residual sum of squares once the term had entered", "term"),
    "centre_row": Variable("int32", "row of the data at which the centre lies, from 0", "term"),
    "threshold": Variable("float64", "value above which the term is switched on", "term"),
    "model_size": Variable("int32", "terms in the chosen model"),
    "reached_cap": Variable("int8", "1 if the model is as large as the default max_terms allows"),
    "rss": Variable("float64", "residual sum of squares"),
    "tss": Variable("float64", "sum of squares of the output about its mean"),
    "mse": Variable("float64", "residual sum of squares over the number of rows"),
    "score": Variable("float64", "value of the method's criterion"),
    "recovered": Variable("int8", "1 if the model has exactly the true terms"),
    "missed": Variable("int32", "true terms that are not in the model"),
    "spurious": Variable("int32", "terms in the model that are neither true nor forced"),
    "steps_to_truth": Variable("int32", "steps after which the path first holds every true term"),
    "thresholds_found": Variable("int32", "distinct thresholds in the chosen model"),
    "threshold_true_to_found": Variable("float64", "farthest true threshold from a found one"),
    "threshold_found_to_true": Variable("float64", "farthest found threshold from a true one"),
    "borders_found": Variable("int32", "distinct borders in the chosen model"),
    "border_true_to_found": Variable("float64", "farthest true border from a found one"),
    "border_found_to_true": Variable("float64", "farthest found border from a true one"),
    "iterations": Variable("int32", "generation in which the chosen model was found"),
    "evaluations": Variable("int64", "models evaluated up to that generation"),
    "total_iterations": Variable("int32", "generations in the whole search"),
    "total_evaluations": Variable("int64", "models evaluated in the whole search"),
    "best_score": Variable("float64", "best score up to each generation", "generation"),
    "proven": Variable("int8", "1 if the search proved its model to be the best"),
    "optimality_gap": Variable("float64", "score above the optimum that an exact method proved"),
    "test_rmse": Variable("float64", "one-step prediction error out of sample"),
    "free_run_rmse": Variable("float64", "free-run error out of sample, unless it diverged"),
    "free_run_diverged": Variable("int8", "1 if the free run out of sample diverged"),
    "error": Variable("T", "why a user's function failed"),
    "seconds": Variable("float32", "the method's share of its batch's time"),
    "status": Variable("int8", "what became of the replication"),
}
