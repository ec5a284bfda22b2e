"""The measures: whatever a replication gives one number for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from termsift.analysis.results import Block, Results, is_given
from termsift_tasks.arrays import Flags
from termsift_tasks.replication.variables import VARIABLES

REACHED_TRUTH = "reached_truth"  # 1 if the path ever holds every true term
FIRST = ("recovered", "missed", "spurious", "model_size", "reached_cap", REACHED_TRUTH)
WITH_TRUTH = ("recovered", "missed", "spurious", "model_size")  # what matters most, if it is known
WITHOUT_TRUTH = ("model_size", "mse", "score")
NEARNESS = tuple(name for name in VARIABLES if name.startswith(("threshold", "border")))
OUT_OF_SAMPLE = ("test_rmse", "free_run_rmse", "free_run_diverged")
HIGHER_IS_BETTER = ("recovered", REACHED_TRUTH, "proven")
SHARED = "seconds"  # by a whole batch, so that it has a mean but no spread
NOT_MEASURES = ("status", "error", "tss", "rss")  # `mse` stands for the last


def measures_of(results: Results) -> list[str]:
    names = [n for n in results.variables if not VARIABLES[n].by and n not in NOT_MEASURES]
    if {"steps_to_truth", "tss"} <= set(results.variables):
        names.append(REACHED_TRUTH)
    leading = [name for name in (*FIRST, "steps_to_truth") if name in names]
    return list(dict.fromkeys(leading + names))


def is_rate(measure: str) -> bool:
    return measure == REACHED_TRUTH or VARIABLES[measure].dtype == "int8"


def read_measure(block: Block, measure: str) -> tuple[NDArray[Any], Flags]:
    """The values, and where there is one."""
    if measure == REACHED_TRUTH:
        has_path = is_given(block["tss"])
        if "missed" in block.results.variables:  # some cells may have no known truth
            has_path &= is_given(block["missed"])
        return is_given(block["steps_to_truth"]).view(np.int8), has_path
    return block[measure], is_given(block[measure])
