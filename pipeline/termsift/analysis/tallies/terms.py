"""How often each term is chosen, and how well its coefficient is estimated."""

from typing import Self

import numpy as np

from termsift.analysis.intervals import proportion
from termsift.analysis.moments import Moments, padded
from termsift.analysis.results import Block, Results
from termsift.analysis.scan import Frames, tidy
from termsift_tasks.arrays import Floats, Ints

CENTRE = "centre at row "


class Terms:
    """A centre drawn from the data counts as its row, and the rows follow the named terms."""

    def __init__(self, block: Block) -> None:
        selected = block["selected"]
        runs, replications, terms = selected.shape
        chosen = np.flatnonzero(selected == 1)
        if "centre_row" in block.results.variables:
            rows = block["centre_row"]
            shape = (runs, terms + int(rows.max()) + 1)
            bins = np.where(rows >= 0, terms + rows, np.arange(terms))
            bins += shape[1] * np.arange(runs)[:, None, None]
            self.offered = np.bincount(bins[selected >= 0], None, runs * shape[1]).reshape(shape)
            chosen_bins = bins.ravel()[chosen]
        else:
            # A run is offered the same terms in every replication.
            shape = (runs, terms)
            offered = selected[range(runs), block.ok.argmax(axis=1)] >= 0
            self.offered = offered * block.ok.sum(axis=1, keepdims=True)
            models = chosen // terms
            chosen_bins = chosen + (models // replications - models) * terms
        self.chosen = Moments.in_bins(block["coefficient"].ravel()[chosen], chosen_bins, shape)

    def add(self, other: Self) -> None:
        self.chosen = self.chosen.merged(other.chosen)
        length = self.chosen.n.shape[1]
        self.offered = padded(self.offered, length) + padded(other.offered, length)

    def tables(self, results: Results, runs: Ints) -> Frames:
        names = results.labels("term").tolist()
        true: Floats = np.full(self.offered.shape, np.nan)
        if "true_coefficient" in results.dataset:
            true[:, : len(names)] = results.by_run("true_coefficient", "term")[runs]
        names += [f"{CENTRE}{row}" for row in range(true.shape[-1] - len(names))]
        axes = {"run": runs, "term": names}
        shares = proportion(self.chosen.n, self.offered)
        frequencies = {"true": true, "count": self.offered, "frequency": shares.pop("share")}
        overall = self.chosen.merged(Moments.zeros(self.offered - self.chosen.n))
        both = Moments.stack([overall, self.chosen])
        return {
            "terms": tidy(axes, frequencies | shares),
            "coefficients": tidy(
                axes | {"given": ["offered", "selected"]},
                performance(both, true[..., None]),
            ),
        }


def performance(estimates: Moments, true: Floats) -> dict[str, Floats | Ints]:
    """The measures of Morris, White and Crowther (2019), with their Monte Carlo errors.

    Their error of the empirical SE assumes normal estimates. Selection gives heavy tails, which
    can make that several times too small, so a robust one from the fourth moment stands beside it.
    """
    n, bias, std = estimates.n, estimates.mean - true, estimates.std
    second, third, fourth = (
        power / n for power in (estimates.squares, estimates.cubes, estimates.fourths)
    )
    freedom = np.where(n > 1, n - 1, np.nan)
    kurtosis = np.where(std > 0, fourth / std**4, 3)
    mse = second + bias**2
    mse_variance = fourth - second**2 + 4 * bias * (third + bias * second)
    mse_se = np.sqrt(np.maximum(mse_variance, 0) / freedom)
    return {
        "true": true,
        "count": n,
        "mean": estimates.mean,
        "se": estimates.se,
        "bias": bias,
        "empirical_se": std,
        "empirical_se_se": std / np.sqrt(2 * freedom),
        "empirical_se_robust_se": std / 2 * np.sqrt((kurtosis - (n - 3) / freedom) / n),
        "mse": mse,
        "mse_se": mse_se,
        "rmse": np.sqrt(mse),
        "rmse_se": mse_se / np.where(mse > 0, 2 * np.sqrt(mse), 1),
    }
