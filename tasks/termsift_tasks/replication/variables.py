"""One record for each variable that a replication gives. It is saved with the variable's array."""

import json
from collections.abc import Mapping
from enum import IntEnum
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

RECORD = "termsift_record"  # the attribute that holds it


class Status(IntEnum):
    PENDING = 0
    OK = 1
    DIVERGED = 2
    FAILED = 3
    NOT_NEEDED = 4


class Variable(NamedTuple):
    """The defaults suit a user's own measure. Integers are -1 and floats NaN where missing."""

    dtype: str
    meaning: str
    by: str | None = None  # a further dimension: `term` or `generation`
    # A rate is 0 or 1. A time is a batch's, so it has a mean but no spread. Details are no measure.
    kind: Literal["number", "rate", "category", "time", "status", "detail"] = "number"
    label: str = ""  # on an axis, if not the name
    better: Literal["lower", "higher"] = "lower"
    aim: float | None = None  # the right value, where neither end is
    least: float | None = None
    most: float | None = None
    pooled: bool = False  # whether all cells have one scale, so that their mean makes sense
    categories: tuple[str, ...] = ()  # what the codes from 0 stand for
    group: str = "Other measures"  # the summary's table
    shown: tuple[str, ...] = ("headline", "comparison", "plots")  # without being asked for
    stand_in: bool = False  # in the headline and the plots only if the truth is unknown
    warning: str = ""  # what a rate counts, if that should not happen; hidden if it never does
    all_clear: str = ""  # what is said then
    note: str = ""  # to be read with its figures

    @property
    def fill(self) -> Any:
        if self.kind == "status":
            return Status.PENDING.value
        return {"i": -1, "f": np.nan, "T": ""}[np.dtype(self.dtype).kind]

    @property
    def array_type(self) -> np.dtype[Any]:
        """Text is held as objects, since some NumPy releases index their own strings wrongly."""
        return np.dtype(object if self.dtype == "T" else self.dtype)

    @property
    def is_measure(self) -> bool:
        return not self.by and self.kind not in ("status", "detail")

    def attributes(self, name: str) -> dict[str, Any]:
        """Return its array's attributes: the whole record, and what CF conventions can say."""
        attributes: dict[str, Any] = {"long_name": self.meaning}
        if self.categories:
            attributes["flag_values"] = list(range(len(self.categories)))
            attributes["flag_meanings"] = " ".join(self.categories)
        return attributes | {RECORD: json.dumps({"name": name, **self._asdict()})}

    @classmethod
    def from_attributes(cls, name: str, attributes: Mapping[str, Any]) -> Variable | None:
        """Read an array's record.

        Return None if it has none, or only that of a variable that it was computed from.
        """
        saved = json.loads(attributes.get(RECORD, "{}"))
        if saved.get("name") != name:
            return None
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in saved.items()
            if key in cls._fields
        }
        return cls(**fields)


_rate = partial(Variable, "int8", kind="rate", least=0, most=1)
_count = partial(Variable, "int32", least=0)
_amount = partial(Variable, "float64", least=0)
_share = partial(_amount, most=1, pooled=True, better="higher", group="Accuracy")
_selection = partial(_count, group="Selection", pooled=True)
_effort = partial(Variable, least=0, group="Effort", shown=())
_cuts = partial(Variable, least=0, group="Fit", shown=("headline", "comparison"))
_out_of_sample = partial(_amount, group="Out of sample")

VARIABLES = {
    "selected": Variable("int8", "1 if the term is in the chosen model", "term"),
    "coefficient": Variable("float64", "the model's coefficient; 0 if not selected", "term"),
    "drawn_coefficient": Variable(
        "float64", "the true coefficient, where each replication draws its own", "term"
    ),
    "standard_error": Variable("float64", "standard error of the coefficient", "term"),
    "entry_step": Variable("int32", "step at which the term entered the path; 0 if forced", "term"),
    "entry_rss": Variable("float64", "residual sum of squares once the term had entered", "term"),
    "centre_row": Variable("int32", "row of the data at which the centre lies, from 0", "term"),
    "threshold": Variable("float64", "value above which the term is switched on", "term"),
    "model_size": _selection(
        "terms in the chosen model, without forced ones that are known to be false",
        label="terms in the model",
    ),
    "reached_cap": _rate(
        "1 if the model is as large as the default max_terms allows",
        group="Selection",
        shown=("headline",),
        warning="models reached the default max_terms",
    ),
    "rss": _amount("residual sum of squares", kind="detail"),
    "tss": _amount("sum of squares of the output about its mean", kind="detail"),
    "mse": _amount(
        "residual sum of squares over the number of rows", label="MSE", group="Fit", stand_in=True
    ),
    "score": Variable("float64", "value of the method's criterion", group="Fit", stand_in=True),
    "recovered": _rate(
        "1 if the model has exactly the true terms",
        label="exact recovery",
        better="higher",
        pooled=True,
        group="Selection",
    ),
    "missed": _selection("true terms that are not in the model", label="missed terms"),
    "spurious": _selection(
        "terms in the model that are neither true nor forced", label="spurious terms"
    ),
    "f1": _share("harmonic mean of term_precision and term_recall", label="F1 of the terms"),
    "term_precision": _share("share of the chosen terms that are true", shown=("comparison",)),
    "term_recall": _share("share of the true terms that are chosen", shown=("comparison",)),
    "false_discovery": _share(
        "share of the chosen terms that are false; its mean is the false discovery rate",
        label="false discovery rate",
        better="lower",
        shown=("comparison", "plots"),
    ),
    "coefficient_error": _amount(
        "distance of the coefficients from the true ones",
        group="Accuracy",
        shown=("comparison", "plots"),
    ),
    "interval_coverage": _share(
        "share of the chosen terms whose 95% interval holds the true coefficient",
        aim=0.95,
        note="interval_coverage should be 0.95.",
        shown=("plots",),
    ),
    "steps_to_truth": _count(
        "steps after which the path first holds every true term",
        group="Paths",
        shown=(),
        note="steps_to_truth is the mean over the paths that reached the truth.",
    ),
    "thresholds_found": _cuts("int32", "distinct thresholds in the chosen model"),
    "threshold_true_to_found": _amount(
        "farthest true threshold from a found one",
        label="distance from true to found thresholds",
        group="Fit",
    ),
    "threshold_found_to_true": _cuts("float64", "farthest found threshold from a true one"),
    "borders_found": _cuts("int32", "distinct borders in the chosen model"),
    "border_true_to_found": _amount(
        "farthest true border from a found one",
        label="distance from true to found borders",
        group="Fit",
    ),
    "border_found_to_true": _cuts("float64", "farthest found border from a true one"),
    "iterations": _effort("int32", "generation in which the chosen model was found"),
    "evaluations": _effort(
        "int64",
        "models evaluated up to that generation",
        label="models evaluated to find the best",
        shown=("comparison", "plots"),
    ),
    "total_iterations": _effort("int32", "generations in the whole search"),
    "total_evaluations": _effort("int64", "models evaluated in the whole search"),
    "best_score": Variable("float64", "best score up to each generation", "generation"),
    "proven": _rate(
        "1 if the search proved its model to be the best", better="higher", group="Fit", shown=()
    ),
    "optimality_gap": _amount(
        "score above the optimum that an exact method proved", group="Fit", shown=("plots",)
    ),
    "tuned_value": Variable(
        "float64", "the penalty, threshold or option that was used", group="Fit", shown=()
    ),
    "tuned_relaxation": _amount(
        "share of the way from the lasso's coefficients to least squares",
        most=1,
        group="Fit",
        shown=(),
    ),
    "noise_found": Variable(
        "int8",
        "the noise model that was chosen",
        kind="category",
        categories=("white", "coloured", "sensor", "coloured_sensor", "both", "coloured_both"),
        group="Noise",
        shown=(),
    ),
    "noise_sd_found": _amount("estimated standard deviation of the noise", group="Noise", shown=()),
    "noise_order_found": _count("order of the noise's autoregression", group="Noise", shown=()),
    "outliers_found": _count("samples that were set aside as outliers", group="Noise", shown=()),
    "test_rmse": _out_of_sample(
        "one-step prediction error out of sample", label="one-step RMSE out of sample"
    ),
    "relative_test_error": _out_of_sample(
        "mean squared error out of sample, over that of the true model",
        least=1,  # of its mean; a replication may be lucky
        pooled=True,
    ),
    "free_run_rmse": _out_of_sample(
        "free-run error out of sample, unless it diverged",
        label="free-run RMSE out of sample",
        note="free_run_rmse leaves out the free runs that diverged.",
    ),
    "noise_free_rmse": _out_of_sample(
        "free-run error against the noise-free output, unless it diverged",
        label="free-run RMSE against the noise-free output",
        shown=("comparison", "plots"),
        note="noise_free_rmse leaves out the free runs that diverged.",
    ),
    "free_run_diverged": _rate(
        "1 if the free run out of sample diverged",
        label="free runs that diverged",
        group="Out of sample",
        warning="free runs diverged",
        all_clear="No free run diverged.",
    ),
    "error": Variable("T", "why a user's function failed", kind="detail"),
    "warning": Variable("T", "the warnings of users' functions, one on each line", kind="detail"),
    "seconds": Variable(
        "float32",
        "the method's share of its batch's time",
        kind="time",
        label="time",
        least=0,
        group="Fit",
        shown=(),
    ),
    "status": Variable(
        "int8",
        "what became of the replication",
        kind="status",
        categories=tuple(status.name.lower() for status in Status),
    ),
}
