"""Which terms are chosen, with what coefficients, in which models and in what order."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from termsift.analysis.inference import proportion
from termsift.analysis.moments import Moments, is_given, padded
from termsift.analysis.results import ChunkData, Results, index_of
from termsift.analysis.scan import Frames, tidy
from termsift_tasks.arrays import Flags, Floats, Ints

CENTRE = "centre at row "
MOST_ROWS = 200_000  # for which `terms` lists every candidate
COMMONEST = 5
MOST_BYTES = 16_000_000


class Terms:
    """Tallies how often each term is chosen, and its coefficients.

    A centre drawn from the data counts as its row, and the rows follow the named terms.
    """

    def __init__(self, chunk: ChunkData) -> None:
        selected, self.region = chunk["selected"], chunk.region
        runs, replications, terms = selected.shape
        chosen = np.flatnonzero(selected == 1)
        if "centre_row" in chunk.results.variables:
            rows = chunk["centre_row"]
            shape = (runs, terms + int(rows.max()) + 1)
            bins = np.where(rows >= 0, terms + rows, np.arange(terms))
            bins += shape[1] * np.arange(runs)[:, None, None]
            self.offered = np.bincount(bins[selected >= 0], None, runs * shape[1]).reshape(shape)
            chosen_bins = bins.ravel()[chosen]
        else:
            # A run is offered the same terms in every replication.
            shape = (runs, terms)
            offered = selected[range(runs), chunk.ok.argmax(axis=1)] >= 0
            self.offered = offered * chunk.ok.sum(axis=1, keepdims=True)
            models = chosen // terms
            chosen_bins = chosen + (models // replications - models) * terms
        self.chosen = Moments.in_bins(chunk["coefficient"].ravel()[chosen], chosen_bins, shape)
        variables = chunk.results.variables
        is_drawn = "drawn_coefficient" in variables and "centre_row" not in variables
        self.drawn = _Drawn(chunk) if is_drawn else None
        self.has_bias: Any = np.ones(runs, bool)  # which classes and counts have not
        if "coefficient_error" in variables:
            self.has_bias = is_given(chunk["coefficient_error"]).any(axis=1)

    def add(self, other: Self) -> None:
        if self.drawn and other.drawn:
            self.drawn.add(other.drawn)
        self.has_bias |= other.has_bias
        self.chosen = self.chosen.merged(other.chosen)
        length = self.chosen.n.shape[1]
        self.offered = padded(self.offered, length) + padded(other.offered, length)

    def tables(self, results: Results, runs: Ints) -> Frames:
        names = results.terms.tolist()
        true: Floats = np.full(self.offered.shape, np.nan)
        if "true_coefficient" in results.dataset:
            true[:, : len(names)] = results.read("true_coefficient", self.region, "term")
        names += [f"{CENTRE}{row}" for row in range(true.shape[-1] - len(names))]
        listed = self.offered > 0
        if lists_few_terms(results):
            listed &= (self.chosen.n > 0) | (abs(true) > 0)
        terms = tidy({"run": runs, "term": names}, {"true": true, "count": self.offered}, listed)
        offered, chosen = self.offered[listed], self.chosen.changed(lambda field: field[listed])
        shares = proportion(chosen.n, offered)
        both = Moments.stack([chosen.merged(Moments.zeros(offered - chosen.n)), chosen])
        terms = terms.assign(frequency=shares.pop("share"), **shares)
        aim = np.where(self.has_bias[:, None], true, np.nan)[listed][:, None]
        columns = performance(both, aim) | {"true": true[listed][:, None]}
        if self.drawn:
            terms = terms.assign(**self.drawn.frequencies(listed))
            errors = self.drawn.errors.changed(lambda field: field[listed])
            has_bias = np.broadcast_to(self.has_bias[:, None], listed.shape)[listed]
            against_drawn = performance(errors, np.zeros(1)) | {"true": np.nan, "mean": np.nan}
            is_drawn = (errors.n[:, :1] > 0) & has_bias[:, None]
            columns = {key: np.where(is_drawn, against_drawn[key], columns[key]) for key in columns}
        estimates = tidy({"row": range(len(terms)), "given": ["offered", "selected"]}, columns)
        rows = terms.index[estimates.index.get_level_values("row")]
        levels = {name: rows.get_level_values(name) for name in ("run", "term")}
        levels["given"] = estimates.index.get_level_values("given")
        return {"terms": terms, "coefficients": estimates.set_axis(index_of(levels))}


class _Drawn:
    """Where each replication has its own truth, a term is judged against that."""

    def __init__(self, chunk: ChunkData) -> None:
        true, chosen = (
            each.swapaxes(1, 2) for each in (chunk["drawn_coefficient"], chunk["selected"] == 1)
        )
        errors = chunk["coefficient"].swapaxes(1, 2) - true
        given, shape = is_given(errors), errors.shape[:2]
        self.errors = Moments.stack(
            [
                Moments.in_bins(errors[counted], np.flatnonzero(counted) // counted.shape[2], shape)
                for counted in (given, given & chosen)
            ]
        )
        sides = (given & (true != 0), given & (true == 0))
        self.counts = np.array([[side.sum(axis=2), (side & chosen).sum(axis=2)] for side in sides])

    def add(self, other: Self) -> None:
        self.errors = self.errors.merged(other.errors)
        self.counts += other.counts

    def frequencies(self, listed: Flags) -> dict[str, Floats]:
        columns: dict[str, Floats] = {}
        for name, (count, chosen) in zip(("if_true", "if_false"), self.counts, strict=True):
            shares = proportion(chosen[listed], count[listed])
            columns |= {name: shares["share"], f"{name}_se": shares["se"]}
        return columns


def lists_few_terms(results: Results) -> bool:
    """Return whether only true and chosen terms get rows.

    A centre's share needs those never chosen.
    """
    rows = results.cells * len(results.methods) * results.size("term")
    return rows > MOST_ROWS and "centre_row" not in results.variables


def performance(estimates: Moments, true: Floats) -> dict[str, Floats | Ints]:
    """Return the measures of Morris, White and Crowther (2019), with their Monte Carlo errors.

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


class Patterns:
    """The commonest models, or orders of entry: rows by term, in which a chosen term is above 0.

    Once `MOST_BYTES` of them are known, no new ones are taken in. Those known are still counted
    exactly, and a pattern that had not come up by then is a rare one.
    """

    def __init__(self, ordered: bool, chunk: ChunkData) -> None:
        """An order is of the chosen model's terms. The rest of a full path is mostly noise."""
        self.table, self.separator = ("orders", ", ") if ordered else ("structures", " + ")
        patterns, given = chunk["selected"], chunk.ok
        if ordered:
            patterns, given = (chunk["entry_step"] + 1) * (patterns == 1), is_given(chunk["tss"])
        if "drawn_coefficient" in chunk.results.variables:  # no model is the right one throughout
            given = given & ~is_given(chunk["drawn_coefficient"]).any(axis=2)
        runs, replications, terms = patterns.shape
        weights = np.random.default_rng(0).integers(-(2**63), 2**63, terms + runs)
        hashes = np.einsum("rnt,t", patterns, weights[:terms]).T + weights[terms:, None]
        codes, keys = pd.factorize(hashes[given])
        examples = np.empty(len(keys), np.int64)
        examples[codes] = np.flatnonzero(given)
        self.keys, self.totals = pd.Index(keys), given.sum(axis=1)
        self.found = {
            "times": np.bincount(codes),
            "run": examples // replications,
            "pattern": patterns.reshape(-1, terms)[examples],
        }
        if "recovered" in chunk.results.variables:
            self.found["recovered"] = chunk["recovered"].ravel()[examples]

    def add(self, other: Self) -> None:
        self.totals += other.totals
        places = self.keys.get_indexer(other.keys)
        new = places < 0
        self.found["times"][places[~new]] += other.found["times"][~new]
        if new.any() and sum(values.nbytes for values in self.found.values()) < MOST_BYTES:
            self.keys = self.keys.append(other.keys[new])
            self.found = {
                k: np.concatenate([v, other.found[k][new]]) for k, v in self.found.items()
            }

    def tables(self, results: Results, runs: Ints) -> Frames:
        order = np.lexsort((-self.found["times"], self.found["run"]))
        owners = self.found["run"][order]
        ranks = 1 + np.arange(len(order)) - np.searchsorted(owners, owners)
        top = {name: values[order[ranks <= COMMONEST]] for name, values in self.found.items()}
        names, n = results.terms, self.totals[top["run"]]
        columns: dict[str, Any] = {
            "terms": [self._written(pattern, names) for pattern in top["pattern"]]
        }
        if "recovered" in top:
            columns["recovered"] = top["recovered"] == 1
        columns |= {"count": n, "times": top["times"], **proportion(top["times"], n)}
        index = index_of({"run": runs[top["run"]], "rank": ranks[ranks <= COMMONEST]})
        return {self.table: pd.DataFrame(columns, index)}

    def _written(self, pattern: Ints, names: NDArray[Any]) -> str:
        chosen = np.flatnonzero(pattern > 0)
        ordered = chosen[np.argsort(pattern[chosen], kind="stable")]
        return self.separator.join(names[ordered]) or "no terms"


class Steps:
    """R² after each step of a forward search. Step 0 is the model of the forced terms."""

    def __init__(self, chunk: ChunkData) -> None:
        steps, tss = chunk["entry_step"], chunk["tss"]
        if (constant_output := tss == 0).any():
            steps = np.where(constant_output[..., None], -1, steps)
        runs, width = len(steps), max(int(steps.max()), 0) + 2
        bins = steps + (1 + width * np.arange(runs))[:, None, None]  # the first is for no entry
        unexplained = chunk["entry_rss"] / tss[..., None]
        moments = Moments.in_bins(unexplained.ravel(), bins.ravel(), (runs, width), higher=False)
        self.unexplained = moments.changed(lambda field: field[:, 1:])
        self.forced = (steps[range(runs), (tss > 0).argmax(axis=1)] == 0).sum(axis=1)
        # Step 0 was counted once for each forced term.
        self.unexplained.n[:, 0] //= np.maximum(self.forced, 1)
        self.unexplained.squares[:, 0] /= np.maximum(self.forced, 1)

    def add(self, other: Self) -> None:
        self.unexplained = self.unexplained.merged(other.unexplained)
        self.forced = np.maximum(self.forced, other.forced)

    def tables(self, results: Results, runs: Ints) -> Frames:
        steps = np.arange(self.unexplained.n.shape[1])
        columns = {
            "model_size": self.forced[:, None] + steps,
            "count": self.unexplained.n,
            "r2": 1 - self.unexplained.mean,
            "se": self.unexplained.se,
        }
        return {"steps": tidy({"run": runs, "step": steps}, columns)}
