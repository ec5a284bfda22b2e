"""The lasso, the relaxed lasso and sequentially thresholded least squares."""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge, Le

from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError
from termsift_tasks.ranges import PositiveOrZero
from termsift_tasks.rivals.forced import regress_out, root_mean_squares, table_of
from termsift_tasks.rivals.rival import Rival, calling_library, least_squares_models, models_with
from termsift_tasks.rivals.tuning import Case
from termsift_tasks.search.constraints import Constant
from termsift_tasks.search.results import Models
from termsift_tasks.search.rules import Rules

GridSize = Annotated[int, Ge(2), Le(1000)]

NOTHING_LEFT = 1e-12  # of a column's size, beside the forced terms; or of the largest coefficient
TALL_RANGE, WIDE_RANGE = 1e-4, 1e-2  # the least penalty over the greatest, as in glmnet
LARS_SCALE = 1e4  # its tolerances are absolute, so it always gets this for the greatest penalty
OPTIMAL_WITHIN = 1e-6  # of the penalty, in the Karush-Kuhn-Tucker conditions
MOST_SWEEPS = 10_000
RELAXATIONS = 10
USUAL_RIDGE, MOST_THRESHOLDINGS = 0.05, 20  # PySINDy's defaults


class Design:
    """The free candidates and the target, less what the forced terms explain.

    Of columns that are multiples of each other, the lasso needs only the one that costs least.
    """

    def __init__(self, case: Case, standardize: bool, drops_copies: bool) -> None:
        self.rules, free = case.rules, np.flatnonzero(case.rules.free)
        whole = np.column_stack([table_of(case, free), case.problems.targets[0]])
        # The constant holds the roots of any weights, and only their ratios may count.
        unit = root_mean_squares(table_of(case, np.zeros(1, np.int64)))
        whole /= unit
        sizes = root_mean_squares(whole)
        self.weights, left = regress_out(table_of(case, case.rules.forced) / unit, whole)
        scales = np.sqrt((left**2).mean(axis=0))
        is_left = scales > NOTHING_LEFT * sizes
        usable = np.flatnonzero(is_left[:-1])
        if drops_copies:
            preference = np.zeros(len(usable)) if standardize else -scales[usable]
            usable = usable[_first_of_copies(left[:, usable] / scales[usable], preference)]
        self.scales = scales[usable] if standardize else np.ones(len(usable))
        self.X, self.y = left[:, usable] / self.scales, left[:, -1] * is_left[-1]
        self.usable, self.places = usable, free[usable]

    def coefficients(self, scaled: Floats) -> Floats:
        """Turn coefficients of the columns of `X` into those of the candidates.

        Each row is a model.
        """
        unscaled, coefficients = scaled / self.scales, np.zeros((len(scaled), len(self.rules.free)))
        coefficients[:, self.places] = unscaled
        forced = self.weights[:, -1] - unscaled @ self.weights[:, self.usable].T
        coefficients[:, self.rules.forced] = forced
        return coefficients


@dataclass(frozen=True, kw_only=True)
class Penalised(Rival):
    """One number, the strength, sets how sparse the model is. It is tuned unless it is given.

    Attributes:
        standardize: apply the penalty or threshold to columns that are scaled to a root mean square
            of 1, so that units do not matter. Coefficients are always reported in the data's own
            units. scikit-learn's `Lasso` does not standardize.
        grid_size: how many penalties or thresholds are tried, evenly spaced in the logarithm. They
            fall from the one that empties the model to 1e-4 of it, or to 1e-2 for a lasso with no
            more rows than columns.
    """

    strength_key: ClassVar[str]
    drops_copies: ClassVar[bool] = False
    reports: ClassVar[tuple[str, ...]] = ("tuned_value",)

    constant: Constant = "forced"
    standardize: bool = True
    grid_size: GridSize = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        key, given = self.strength_key, self.strength
        clashing = ["n_terms", "max_terms", *([] if self.has_choice() else ["tune", "folds"])]
        for other in clashing:
            if given is not None and getattr(self, other):
                raise TermsiftError(f"{key} = {given} leaves nothing to {other}. Give only one.")
        if self.has_choice() and not self.tune:
            object.__setattr__(self, "tune", "criterion" if self.n_terms else "cv")
        if self.criterion == "press" and not self.refit:
            raise TermsiftError(
                'criterion = "press" is for least squares. Choose another, or set refit = true.'
            )

    @property
    def strength(self) -> float | None:
        """The penalty or threshold, if it is given."""
        return getattr(self, self.strength_key)

    def has_choice(self) -> bool:
        """Return whether any setting is left to tune."""
        return self.strength is None

    @abstractmethod
    def strengths(self, design: Design) -> Floats:
        """Return the strengths to try, falling from the least that leaves the model empty."""

    @abstractmethod
    def solve(self, design: Design, strengths: Floats) -> Floats:
        """Return the coefficients of the design's columns, with shape (strengths, columns)."""

    def settings(self, case: Case) -> Any:
        if self.strength is not None:
            return np.array([self.strength])
        with calling_library():
            design = Design(case, self.standardize, self.drops_copies)
            return self.strengths(design) if design.X.size and design.y.any() else np.zeros(1)

    def path(self, case: Case, settings: Floats) -> Models:
        with calling_library():
            design = Design(case, self.standardize, self.drops_copies)
            scaled = np.zeros((len(settings), design.X.shape[1]))
            if design.X.size and design.y.any():
                scaled = self.solve(design, settings)
            coefficients = design.coefficients(scaled)
        return models_with(case, coefficients)

    def reported(self, setting: Any) -> Sequence[float]:
        return np.atleast_1d(setting).tolist()

    def seconds(self, rules: Rules) -> float:
        steps = min(rules.rows, len(rules.free))
        return 2e-3 + steps * (1.5e-4 + 1e-9 * rules.rows * len(rules.free))


@dataclass(frozen=True, kw_only=True)
class Lasso(Penalised):
    """Minimizes RSS / 2n + `penalty` × the sum of the coefficients' magnitudes.

    The path is scikit-learn's least-angle regression, which is exact where coordinate descent would
    crawl: among the nearly dependent terms of a polynomial.

    Attributes:
        penalty: what scikit-learn calls `alpha`. It is tuned unless it is given.
    """

    algorithm: ClassVar[str] = "lasso"
    strength_key: ClassVar[str] = "penalty"
    drops_copies: ClassVar[bool] = True

    penalty: PositiveOrZero | None = None

    def rules(self, catalogue: Catalogue) -> Rules:
        import sklearn.linear_model  # noqa: F401  (now, so that it is not timed as a search)

        return super().rules(catalogue)

    def strengths(self, design: Design) -> Floats:
        if self.n_terms:  # a grid could step over the size
            return _lasso_knots(design, 0, steps=10 * self.n_terms + 100)[0]
        rows, columns = design.X.shape
        least = TALL_RANGE if rows > columns else WIDE_RANGE
        return _emptying_penalty(design) * np.geomspace(1, least, self.grid_size)

    def solve(self, design: Design, strengths: Floats) -> Floats:
        knots, at_knots = _lasso_knots(design, strengths.min(), steps=50 * min(design.X.shape))
        # The path is straight between two knots.
        place = np.interp(-strengths, -knots, np.arange(len(knots)))
        before = place.astype(np.int64)
        share, after = (place - before)[:, None], np.minimum(before + 1, len(knots) - 1)
        fits = _without_rounding(design, (1 - share) * at_knots[before] + share * at_knots[after])
        return _made_optimal(design, strengths, fits)


@dataclass(frozen=True, kw_only=True)
class RelaxedLasso(Lasso):
    """The lasso's terms, with their coefficients moved toward those of least squares.

    Attributes:
        relaxation: how far they move: 0 is the lasso, and 1 a full refit. Unless it is given, it is
            tuned among 10 values.
    """

    algorithm: ClassVar[str] = "relaxed_lasso"
    reports: ClassVar[tuple[str, ...]] = ("tuned_value", "tuned_relaxation")

    relaxation: Annotated[float, Ge(0), Le(1)] | None = None

    def has_choice(self) -> bool:
        return self.penalty is None or self.relaxation is None

    def settings(self, case: Case) -> Any:
        shares = np.linspace(0, 1, RELAXATIONS) if self.relaxation is None else [self.relaxation]
        return np.array(
            [(penalty, share) for penalty in super().settings(case) for share in shares]
        )

    def path(self, case: Case, settings: Floats) -> Models:
        penalties, which = np.unique(settings[:, 0], return_inverse=True)
        lasso, share = super().path(case, penalties), settings[:, 1:]
        refitted = least_squares_models(case, lasso.selected).coefficients
        return models_with(case, (1 - share) * lasso.coefficients[which] + share * refitted[which])


@dataclass(frozen=True, kw_only=True)
class ThresholdedLeastSquares(Penalised):
    """Sequentially thresholded least squares, as in SINDy: fits, drops small terms, and repeats.

    With a given `threshold` it chooses as PySINDy's `STLSQ` does, and the constant is a candidate.
    A tuned one does not depend on the units: the columns are standardized, and the constant forced.

    Attributes:
        threshold: a term is dropped if its coefficient is smaller. It is tuned unless it is given.
        ridge: the penalty on the squared coefficients while terms are dropped, which PySINDy calls
            `alpha`. It is 0.05 with a given `threshold`, and else 0. The last fit has none.
        standardize: apply the threshold to columns that are scaled to a root mean square of 1. The
            default is to do so only if it is tuned.
    """

    algorithm: ClassVar[str] = "stlsq"
    strength_key: ClassVar[str] = "threshold"

    threshold: PositiveOrZero | None = None
    ridge: PositiveOrZero | None = None
    grid_size: GridSize = 30
    constant: Constant | None = None  # type: ignore[assignment]
    standardize: bool | None = None  # type: ignore[assignment]

    @property
    def revision(self) -> int:
        return super().revision + (self.threshold is not None)

    def __post_init__(self) -> None:
        is_tuned = self.threshold is None
        if self.constant is None:
            object.__setattr__(self, "constant", "forced" if is_tuned else "candidate")
        if self.standardize is None:
            object.__setattr__(self, "standardize", is_tuned)
        if self.n_terms:
            raise TermsiftError("No threshold need give exactly n_terms. Use max_terms.")
        super().__post_init__()

    def strengths(self, design: Design) -> Floats:
        largest = abs(_least_norm_fit(design.X, design.y)).max()
        return largest * np.geomspace(1.001, TALL_RANGE, self.grid_size)

    def solve(self, design: Design, strengths: Floats) -> Floats:
        # The triangle gives the same fits as the rows do.
        triangle: Any = np.linalg.qr(np.column_stack([design.X, design.y]), mode="r")
        X, y = triangle[:, :-1], triangle[:, -1]
        is_tuned = self.threshold is None
        ridge = (0 if is_tuned else USUAL_RIDGE) if self.ridge is None else self.ridge
        fits = np.tile(_ridge_fit(X, y, ridge), (len(strengths), 1))
        for fit, threshold in zip(fits, strengths, strict=True):
            for _ in range(len(fit) if is_tuned else MOST_THRESHOLDINGS):
                if not (is_small := abs(fit) < threshold)[fit != 0].any():
                    break
                fit[is_small] = 0
                fit[~is_small] = _ridge_fit(X[:, ~is_small], y, ridge)
            if ridge:
                fit[fit != 0] = _least_norm_fit(X[:, fit != 0], y)
        return _without_rounding(design, fits)


def _emptying_penalty(design: Design) -> float:
    return float(abs(design.y @ design.X).max()) / len(design.y)


def _lasso_knots(design: Design, least: float, steps: int) -> tuple[Floats, Floats]:
    """Return the penalties at which a term enters or leaves, and the coefficients there."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import lars_path

    greatest, width = _emptying_penalty(design), float(abs(design.X).max())
    if greatest <= least:
        return np.array([greatest]), np.zeros((1, design.X.shape[1]))
    stretch = LARS_SCALE / greatest
    X, y = design.X / width, design.y * (stretch * width)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # it passed over a dependent column
        knots, _, path = lars_path(
            X, y, Gram="auto", method="lasso", alpha_min=least * stretch, max_iter=steps
        )
    return knots / stretch, path.T / (stretch * width**2)


def _made_optimal(design: Design, penalties: Floats, fits: Floats) -> Floats:
    """Ties and dependent columns can throw the path off. Coordinate descent mends such fits."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import lasso_path

    pulls = (design.y - fits @ design.X.T) @ design.X / len(design.y)
    excess = np.where(fits, abs(pulls - np.sign(fits) * penalties[:, None]), 0)
    excess = np.maximum(excess, abs(pulls) - penalties[:, None]).max(axis=1)
    is_off = excess > OPTIMAL_WITHIN * np.maximum(penalties, TALL_RANGE * _emptying_penalty(design))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # every sweep is still a gain
        for index in np.flatnonzero(is_off):
            settings = {"alphas": penalties[[index]], "tol": 1e-12, "max_iter": MOST_SWEEPS}
            fits[index] = lasso_path(design.X, design.y, coef_init=fits[index], **settings)[1][:, 0]
    return fits


def _first_of_copies(columns: Floats, preference: Floats) -> Ints:
    """Return the places of the columns that stay.

    They have equal norms, so copies differ only in sign.
    """
    keys = abs(np.sin(np.arange(1, len(columns) + 1) ** 2) @ columns) / len(columns)
    is_kept, order = np.ones(len(keys), np.bool_), np.argsort(keys, kind="stable")
    borders = np.flatnonzero(np.diff(keys[order]) > NOTHING_LEFT) + 1
    for alike in np.split(order, borders) if len(borders) + 1 < len(keys) else ():
        first, *others = sorted(alike.tolist(), key=lambda j: (preference[j], j))
        if others:
            likeness = abs(columns[:, first] @ columns[:, others]) / len(columns)
            is_kept[others] = likeness < 1 - NOTHING_LEFT
    return np.flatnonzero(is_kept)


def _least_norm_fit(X: Floats, y: Floats) -> Floats:
    from scipy.linalg import lstsq

    return lstsq(X, y, cond=NOTHING_LEFT, lapack_driver="gelsy", check_finite=False)[0]


def _ridge_fit(X: Floats, y: Floats, ridge: float) -> Floats:
    if ridge:
        X, y = np.vstack([X, ridge**0.5 * np.eye(X.shape[1])]), np.pad(y, (0, X.shape[1]))
    return _least_norm_fit(X, y)


def _without_rounding(design: Design, coefficients: Floats) -> Floats:
    """Set to 0 the coefficients that add nothing to the fit but rounding error."""
    effects = abs(coefficients) * np.linalg.norm(design.X, axis=0)
    return np.where(effects > NOTHING_LEFT * np.linalg.norm(design.y), coefficients, 0)
