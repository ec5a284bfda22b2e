"""Which models a search may return, and how it scores them."""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra.qr import SMALLEST_RSS, Basis, rss_floor
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.jit import inner_kernel

FULL_LEVERAGE = 1 - 1e-10  # such a row decides its own fit, and cannot be left out


class Rules(NamedTuple):
    """A method's settings, resolved for one catalogue. Sizes count the forced terms."""

    forced: Ints
    free: Flags  # by candidate: the search may choose it
    offered: Flags  # by candidate: free or forced
    min_size: int
    max_size: int
    capped: bool  # `max_size` is a safeguard that the user did not ask for
    rows: int  # of the data, which a reduced problem no longer shows
    size_penalties: Floats  # for sizes 0 to the number offered
    term_penalties: Floats  # by candidate
    leave_one_out: bool
    limits: Floats  # (2, candidates) on the coefficients, or (2, 0). The searches ignore them.

    def narrowed(self, listed: Ints) -> Rules:
        """Keep some of the candidates on offer, among them all that are forced."""
        return self._replace(
            forced=np.flatnonzero(~self.free[listed]),
            free=self.free[listed],
            offered=self.offered[listed],
            max_size=min(self.max_size, len(listed)),
            size_penalties=self.size_penalties[: len(listed) + 1],
            term_penalties=self.term_penalties[listed],
            limits=self.limits_of(listed) if self.limits.size else self.limits,
        )

    def limits_of(self, chosen: Ints) -> Floats:
        """Return the least and the most that each coefficient may be, as (2, terms)."""
        if self.limits.size:
            return self.limits.take(chosen, axis=1)
        return np.repeat([[-np.inf], [np.inf]], len(chosen), axis=1)

    def at_limits(self, chosen: Ints, coefficients: Floats) -> Flags:
        """Mark the terms whose coefficient has reached a limit, or passed it."""
        low, high = self.limits_of(chosen)
        return (coefficients <= low) | (coefficients >= high)


@inner_kernel
def criterion_value(rules: Rules, loss: float, size: int, term_penalty: float) -> float:
    """The score of a model with this RSS (or PRESS), size and sum of term penalties."""
    return rules.rows * math.log(loss / rules.rows) + rules.size_penalties[size] + term_penalty


@inner_kernel
def basis_score(rules: Rules, basis: Basis, size: int, rss: float) -> float:
    """The score of the model in `basis`. PRESS needs a basis on the data's own rows."""
    term_penalty = 0.0
    for k in range(size):
        term_penalty += rules.term_penalties[basis.terms[k]]
    loss = _press(basis, size, rss) if rules.leave_one_out else rss
    return criterion_value(rules, loss, size, term_penalty)


def reported_score(rules: Rules, score: Floats) -> Floats:
    """Searches compare PRESS on the log scale of the other criteria. Users get the sum itself."""
    return rules.rows * np.exp(score / rules.rows) if rules.leave_one_out else score


@inner_kernel
def _press(basis: Basis, size: int, rss: float) -> float:
    if rss <= rss_floor(basis):
        return rss
    total = 0.0
    for row in range(len(basis.residual)):
        leverage = 0.0
        for k in range(size):
            leverage += basis.vectors[k, row] ** 2
        if leverage > FULL_LEVERAGE:
            return np.inf
        total += (basis.residual[row] / (1 - leverage)) ** 2
    return max(total, SMALLEST_RSS)
