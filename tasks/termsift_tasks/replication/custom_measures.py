"""A user's function of the data, the truth and the model, as a result variable."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from termsift_tasks.algebra.problems import Problems, stored_columns, window_problems
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.replication.variables import Variable
from termsift_tasks.user_code import recording_failure


class Data:
    """One replication's data, as a measure sees them.

    Attributes:
        signals: the output and the inputs, by name.
        names: of the candidates. The first is the constant.
        y: the output at the rows that are explained.
        test: the same for the data of [validation], or None.
    """

    def __init__(
        self,
        signals: Mapping[str, Floats],
        names: Sequence[str],
        problems: Problems,
        index: int,
    ) -> None:
        self.signals = {name: values.copy() for name, values in signals.items()}
        self.names, self.y = list(names), problems.targets[index].copy()
        self.test: Data | None = None
        self._windows = problems.values[index, None], problems.offsets, problems.stride

    @cached_property
    def X(self) -> Floats:
        """Every candidate, as (rows, candidates)."""
        return self.columns(self.names)

    def columns(self, terms: Sequence[str]) -> Floats:
        """Some candidates by name, as (rows, terms)."""
        values, offsets, stride = self._windows
        place = {name: j for j, name in enumerate(self.names)}
        wanted = np.array([place[term] for term in terms], np.int64)
        return stored_columns(window_problems(values, offsets, self.y[None], stride), 0, wanted).T

    def predict(self, model: Mapping[str, float]) -> Floats:
        """The sum of the terms with these coefficients, at each row."""
        return self.columns(list(model)) @ np.array(list(model.values()), float)


@dataclass(frozen=True, kw_only=True)
class CustomMeasure:
    """`function(data, truth, model, **options)` returns a number, or None where it has none.

    Attributes:
        function: the function, or its name as `"module:function"`.
        options: its keyword arguments. Any key that termsift does not use itself is one too.
        better: which end is better, and so which method leads in a comparison.
        label: its name on an axis.
        meaning: its description in the store.
        rate: whether it is true or false, and so shown in percent, with a rate's interval.
        aim: the right value, where neither end is.
        least: its lower bound. No band in a plot passes it, and a value beyond it is an error.
        most: its upper bound, likewise.
        pooled: whether all cells have one scale, so that their mean makes sense. A rate always has.
    """

    function: Any
    options: dict[str, Any] = field(default_factory=dict)
    better: Literal["lower", "higher"] = "lower"
    label: str = ""
    meaning: str = ""
    rate: bool = False
    aim: float | None = None
    least: float | None = None
    most: float | None = None
    pooled: bool = False

    def __post_init__(self) -> None:
        if self.least is not None and self.most is not None and self.least >= self.most:
            raise TermsiftError(f"least = {self.least} is not below most = {self.most}. Swap them.")

    def variable(self, name: str) -> Variable:
        """Return the record that is saved with the measure's array."""
        record = Variable(
            "float64",
            self.meaning or self.label or name,
            label=self.label,
            better=self.better,
            aim=self.aim,
            least=self.least,
            most=self.most,
            pooled=self.pooled,
        )
        as_rate = record._replace(dtype="int8", kind="rate", least=0, most=1, pooled=True)
        return as_rate if self.rate else record

    def value(
        self,
        data: Data,
        truth: Mapping[str, float] | None,
        model: Mapping[str, float],
        replication: int | None = None,
    ) -> float:
        """Call the function, and return NaN for None.

        Raise `FunctionFailed` unless it gives a number that the measure can have.
        """
        with recording_failure(replication):
            copy = None if truth is None else dict(truth)
            answer = self.function(data, copy, dict(model), **self.options)
            values = np.asarray(math.nan if answer is None else answer)
            if values.size != 1 or values.dtype.kind not in "biuf":
                raise TypeError(f"it returned {answer!r:.80}. Return one number, or None")
            if not self._is_possible(value := float(values.item())):
                wanted = "True or False" if self.rate else "a finite number from least to most"
                raise ValueError(f"it returned {value}. Return {wanted}, or None")
        return value

    def _is_possible(self, value: float) -> bool:
        if self.rate or not math.isfinite(value):
            return value in (0, 1) or math.isnan(value)
        is_too_low = self.least is not None and value < self.least
        return not (is_too_low or (self.most is not None and value > self.most))
