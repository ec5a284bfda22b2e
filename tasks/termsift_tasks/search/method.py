"""The contract of every algorithm: settings in a dataclass, and one pure search over a batch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Ge, Le

from termsift_tasks.algebra.problems import Problems
from termsift_tasks.errors import TermsiftError
from termsift_tasks.search.constraints import Constraints
from termsift_tasks.search.results import SearchResult
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import Streams
from termsift_tasks.terms import LONGEST_LAG

EFFORT_REPORTS = ("iterations", "evaluations", "total_iterations", "total_evaluations")
NoiseSetting = Literal[
    "auto", "white", "coloured", "sensor", "coloured_sensor", "both", "coloured_both"
]
ChooseBy = Literal["simulation", "criterion"]


@dataclass(frozen=True, kw_only=True)
class CandidateChanges:
    """The settings by which one method of a study gets other candidates than the rest.

    Attributes:
        output_lags: in a study, replaces that key of `[candidates]` for this method alone.
        input_lags: in a study, replaces that key of `[candidates]` for this method alone.
        degree: in a study, replaces that key of `[candidates]` for this method alone.
        functions: in a study, replaces that key of `[candidates]` for this method alone.
    """

    output_lags: Any = None
    input_lags: Any = None
    degree: Any = None
    functions: Any = None


@dataclass(frozen=True, kw_only=True)
class NoiseAndJudging:
    """The settings of the stages that follow the search.

    Attributes:
        noise: the model of the noise, under which terms are chosen and fitted. `"white"` is plain
            least squares. Coloured noise is correlated over time, and a sensor's spoils the record
            without moving the plant. `"both"` has noise in both places. `"auto"` chooses among
            them, and in a time series also deals with outliers, offsets and changing variance.
        noise_lags: adds the past errors `e[t-1]` to `e[t-N]` as linear terms, beside `n_terms`, in
            place of a noise model. Like `criterion = "press"`, it goes only with least squares.
        choose_by: what settles the final model of a time series. With `"criterion"` the best score
            wins. With `"simulation"`, unless the data single that model out, many models
            are rated by their free runs on held-out rows, and the best form a committee.
        committee: whether a committee may be the result. If not, and also with `n_terms`,
            `max_terms` or a named noise model, one short equation stands in for it.
    """

    noise: NoiseSetting = "white"
    noise_lags: Annotated[int, Ge(0), Le(LONGEST_LAG)] = 0
    choose_by: ChooseBy = "criterion"
    committee: bool = True


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The settings by which a model's size is chosen from its predictions.

    Attributes:
        tune: chooses the size, or the penalty, that has the lowest squared error in
            cross-validation (`"cv"`), or on as many fresh rows of a study's simulated system
            (`"fresh"`), or else the lowest `"criterion"`.
        folds: the number of parts for `tune = "cv"`, which is 10 unless given.
    """

    tune: Literal["cv", "fresh", "criterion"] | None = None
    folds: Annotated[int, Ge(2), Le(10**6)] | None = None


@dataclass(frozen=True, kw_only=True)
class Method(Tuning, NoiseAndJudging, CandidateChanges, Constraints, ABC):
    """An algorithm with its settings. A subclass adds its own, and may change these defaults.

    The settings stand in one flat table of a study, so the groups of them are its base classes.
    """

    algorithm: ClassVar[str]
    reports: ClassVar[tuple[str, ...]] = ()  # the keys of `SearchResult.reports`
    adds_terms_in_order: ClassVar[bool] = False  # so its path gives an order of entry

    def __post_init__(self) -> None:
        super().__post_init__()
        # These two have a way of their own to fit a model, which is plain least squares.
        if self.noise_lags or self.criterion == "press":
            other = "noise_lags" if self.noise_lags else 'criterion = "press"'
            if self.bounds:
                raise TermsiftError(f"bounds does not go with {other}. Give only one.")
            if self.noise not in ("auto", "white"):
                raise TermsiftError(
                    f'noise = "{self.noise}" does not go with {other}. Give only one.'
                )

    @property
    def allows_committee(self) -> bool:
        return self.committee and self.noise == "auto" and not (self.n_terms or self.max_terms)

    @property
    def quick(self) -> Method:
        """The same method for a search that is one of many, and so need not be thorough."""
        return self

    @property
    def revision(self) -> int:
        """Raised with any change that alters its stored numbers."""
        is_staged = self.noise != "white" or self.choose_by == "simulation"
        return self.search_revision() + 3 * is_staged

    def search_revision(self) -> int:
        """Return the revision of the search alone, without the stages that follow it."""
        return 2 if self.criterion == "graded" else 1

    @abstractmethod
    def search(self, problems: Problems, rules: Rules, streams: Streams) -> SearchResult:
        """Choose a model for each problem, which must not depend on the rest of the batch."""

    @abstractmethod
    def seconds(self, rules: Rules) -> float:
        """Estimate how long one problem takes, to size a study's blocks and chunks."""

    def generations(self) -> int:
        """The length of the `best_score` report."""
        return 0
