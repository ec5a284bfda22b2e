"""Which lags of which signals a family is built on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.family import Family
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.sources.source import Layout
from termsift_tasks.terms import LONGEST_LAG, Factor, factor_name

Lag = Annotated[int, Ge(0), Le(LONGEST_LAG)]
Lags = Lag | tuple[Lag, ...]  # a number N means the lags 1 to N


@dataclass(frozen=True, kw_only=True)
class LaggedFamily(Family):
    needs_lags: ClassVar[bool] = True

    output_lags: Lags = 0
    input_lags: Lags | dict[str, Lags] = 0  # for all inputs, or by name

    def factors(self, layout: Layout) -> list[Factor]:
        output, *inputs = layout.signals
        by_input = self.input_lags
        if not isinstance(by_input, dict):
            by_input = dict.fromkeys(inputs, by_input)
        for name in by_input.keys() - inputs:
            raise unknown("input", name, inputs)
        lags = [self.output_lags, *(by_input.get(name, 0) for name in inputs)]
        factors = [Factor(signal, lag) for signal, some in enumerate(lags) for lag in _listed(some)]
        if Factor(0, 0) in factors:
            raise TermsiftError(f"output_lags has 0, but {output}[t] cannot explain itself.")
        if not factors and self.needs_lags:
            raise TermsiftError("There are no lagged signals. Set output_lags or input_lags.")
        return factors

    def history(self, layout: Layout) -> int:
        return max((factor.lag for factor in self.factors(layout)), default=0)

    def named_factors(self, names: Sequence[str], layout: Layout) -> list[Factor]:
        """Some of `factors`, in their order, by names such as `y[t-1]`."""
        by_name = {factor_name(factor, layout.signals): factor for factor in self.factors(layout)}
        for name in names:
            if name not in by_name:
                raise unknown("lagged signal", name, by_name)
        return [factor for name, factor in by_name.items() if name in names]


def lagged_values(recordings: Floats, factors: list[Factor]) -> Floats:
    """The lagged table, with shape (replications, factors, rows)."""
    history, samples = max(factor.lag for factor in factors), recordings.shape[2]
    return np.stack([recordings[:, s, history - lag : samples - lag] for s, lag in factors], axis=1)


def _listed(lags: Lags) -> list[int]:
    return list(range(1, lags + 1)) if isinstance(lags, int) else sorted(set(lags))
