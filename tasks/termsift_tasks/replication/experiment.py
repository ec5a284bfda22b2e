"""One cell of a study: its data, its candidates and its methods, checked against each other."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from termsift_tasks.candidates.automatic import Automatic
from termsift_tasks.candidates.family import Family
from termsift_tasks.candidates.polynomial import Polynomial
from termsift_tasks.candidates.rates import Rates
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError, located
from termsift_tasks.identification.procedure import Procedure
from termsift_tasks.identification.structure.choice import procedure_for
from termsift_tasks.replication.measures import Judge, Measures
from termsift_tasks.replication.validation import Validation
from termsift_tasks.replication.variables import VARIABLES, Variable
from termsift_tasks.rivals.methods import has_last_word
from termsift_tasks.rivals.oracle import Oracle
from termsift_tasks.rivals.stability import innermost
from termsift_tasks.search.method import Method
from termsift_tasks.search.rules import Rules
from termsift_tasks.sources.equation import has_switch_or_time
from termsift_tasks.sources.measured import Measured
from termsift_tasks.sources.source import Source
from termsift_tasks.sources.system import System
from termsift_tasks.terms import output_term_name

NOISE_FOUND = ("noise_found", "noise_sd_found", "noise_order_found", "outliers_found")
SECONDS_PER_VALUE = 3e-9  # to draw, simulate or store one number


class Experiment:
    """A source of data, a family of candidates, and the methods that choose among them.

    If some methods have candidates of their own, it is split into `parts`, which run in its place.
    """

    def __init__(
        self,
        source: Source,
        family: Family,
        methods: dict[str, Method],
        validation: Validation | None = None,
        measures: Measures | None = None,
        families: Mapping[str, Family] | None = None,
        like: Experiment | None = None,
    ) -> None:
        """Check the arguments against each other.

        Args:
            families: the candidates of each method that does not take the cell's.
            like: lends what depends only on the parts that the two share, as a sweep's cells do.
        """
        if (
            isinstance(family, Automatic)
            and not family.listed
            and (true := source.equation_terms())
        ):
            family = family.listing([term for term in true if not has_switch_or_time(term)])
        self.families = {name: f for name, f in (families or {}).items() if name in methods}
        self.source, self.family, self.methods = source, family, methods
        self.validation, self.measures = validation, measures or {}
        held_out = validation.held_out if validation else 0
        if held_out >= source.layout().samples:
            raise TermsiftError(
                f"[validation]: held_out = {held_out} leaves none of the "
                f"{source.layout().samples} samples to fit. Hold out fewer."
            )
        self.layout = source.layout()._replace(samples=source.layout().samples - held_out)
        with located("[candidates]"):
            is_alike = like and like.family is family and like.layout == self.layout
            self.history: int = like.history if like and is_alike else family.history(self.layout)
            rows = self._rate_rows() if self._is_flow() else self._fitted_rows()
            lent = like.procedures if like and is_alike and like.catalogue.rows == rows else {}
            catalogue = (
                next(iter(lent.values())).catalogue if lent else family.catalogue(self.layout, rows)
            )
        self.catalogue: Catalogue = self._by_output(catalogue)
        self.test_source = self._test_source()
        self.test_start = self.layout.samples - self.history if held_out else 0
        self.true_coefficients = family.truth(source, self.layout)
        test_start = self.test_start if validation else None
        self.judge = Judge(
            source, self.layout, self.catalogue, self.true_coefficients, self.measures, test_start
        )
        self.procedures: dict[str, Procedure] = {}
        self.rules: dict[str, Rules] = {}
        self.parts: list[Experiment] = []
        if self.families:
            self._split()
        else:
            self._prepare_methods(catalogue, lent)
        self.optimum_from = {name: self._exact_counterpart(name) for name in methods}

    def only(self, names: Iterable[str]) -> Experiment:
        """Return a copy with some of its methods, whose results do not depend on the others."""
        methods = {name: self.methods[name] for name in names}
        return Experiment(
            self.source, self.family, methods, self.validation, self.measures, self.families, self
        )

    def variables(self) -> dict[str, Variable]:
        """Describe the variables that its replications give."""
        if self.parts:
            return joint_variables(self.parts)
        names = {"status", "selected", "coefficient", "model_size", "reached_cap", "seconds"}
        names |= {"rss", "mse", "score", *self.family.reports(self.source)}
        for name, method in self.methods.items():
            if self.procedures[name].models_noise:
                names |= set(NOISE_FOUND)
            if not self.reports_search():
                continue
            names |= set(method.reports)
            if method.adds_terms_in_order and not has_last_word(method):
                names |= {"entry_step", "entry_rss", "tss"}
                names |= {"steps_to_truth"} if self.judge.knows_truth else set()
        if any(self.optimum_from.values()):
            names.add("optimality_gap")
        if self.validation:
            names |= {"test_rmse", "free_run_rmse", "free_run_diverged"}
            names |= {"noise_free_rmse"} if isinstance(self.source, System) else set()
        if self.user_functions():
            names |= {"error", "warning"}
        judged = self.judge.variables()
        return {n: v for n, v in VARIABLES.items() if n in names or n in judged} | judged

    def reports_search(self) -> bool:
        """Return whether each replication has one search, whose steps can be stored."""
        return self.layout.outputs == 1 and not isinstance(self.family, Automatic)

    def part_for(self, name: str) -> Experiment:
        """Return the experiment that runs a method."""
        return next((part for part in self.parts if name in part.methods), self)

    def user_functions(self, names: Iterable[str] | None = None) -> list[Any]:
        """List the users' functions that these methods' results depend on, or any method's."""
        methods = (innermost(self.methods[name]) for name in names or self.methods)
        data = self.source, getattr(self.source, "true_terms", None), self.family
        parts: tuple[Any, ...] = (*data, *methods, *self.judge.custom.values())
        return [part.function for part in parts if hasattr(part, "function")]

    def holds_gil(self) -> bool:
        """Return whether much of its time goes to Python code, which threads cannot share out."""
        procedures = (self.part_for(name).procedures[name] for name in self.methods)
        return bool(self.user_functions()) or any(
            procedure.models_noise or has_last_word(procedure.method) for procedure in procedures
        )

    def data_values(self) -> int:
        """Return how many numbers one replication's data and stored candidates come to."""
        samples = sum(s.drawn_samples() for s in (self.source, self.test_source) if s)
        return samples * (len(self.layout.signals) + 2 + self.family.stored_columns(self.layout))

    def seconds(self) -> float:
        """Return roughly how long one replication takes."""
        return self._seconds

    @cached_property
    def _seconds(self) -> float:
        searches = sum(self.part_for(name).procedures[name].seconds() for name in self.methods)
        searches += len(self.methods) * self.judge.seconds()
        return searches + self.family.seconds(self.layout) + SECONDS_PER_VALUE * self.data_values()

    def _prepare_methods(self, catalogue: Catalogue, lent: Mapping[str, Procedure]) -> None:
        """Give each method its procedure and rules. `catalogue` has one output's candidates."""
        for name, method in self.methods.items():
            with located(f"[methods.{name}]"):
                method = self._told(method) if isinstance(method, Oracle) else method
                if name in lent and lent[name].method is method:
                    self.procedures[name] = lent[name]
                else:
                    self.procedures[name] = procedure_for(
                        self.family, self.layout, catalogue, method
                    )
                self.rules[name] = _tiled(self.procedures[name].rules, self.layout.outputs)
                self._check_needs(method)

    def _by_output(self, catalogue: Catalogue) -> Catalogue:
        signals, outputs = self.layout.signals, self.layout.outputs
        if outputs == 1:
            return catalogue
        if not isinstance(self.family, Polynomial | Automatic | Rates) or self.measures:
            raise TermsiftError(
                "Several outputs go only with polynomial candidates, and without [measures]."
            )
        names = (
            output_term_name(n, i, signals, outputs)
            for i in range(outputs)
            for n in catalogue.names
        )
        return Catalogue(tuple(names), catalogue.degrees * outputs, catalogue.rows)

    def _split(self) -> None:
        """Make a part for each set of candidates. The cell's catalogue is the union of theirs."""
        families = {name: self.families.get(name, self.family) for name in self.methods}
        for family in families.values():
            methods = {name: self.methods[name] for name in families if families[name] == family}
            if not any(methods.keys() == part.methods.keys() for part in self.parts):
                self.parts.append(
                    Experiment(self.source, family, methods, self.validation, self.measures)
                )
        degrees = {
            name: degree
            for part in (self, *self.parts)
            for name, degree in zip(part.catalogue.names, part.catalogue.degrees, strict=True)
        }
        self.catalogue = Catalogue(tuple(degrees), tuple(degrees.values()), self.catalogue.rows)
        for name in self.methods:
            part, offered = self.part_for(name), np.zeros(len(degrees), np.bool_)
            offered[self.places_of(part)] = part.rules[name].offered
            self.rules[name] = part.rules[name]._replace(offered=offered)

    def places_of(self, part: Experiment) -> list[int]:
        """Find a part's candidates in the cell's catalogue."""
        return [self.catalogue.places[name] for name in part.catalogue.names]

    def _is_flow(self) -> bool:
        return isinstance(self.family, Rates) or bool(self.source.order)

    def _rate_rows(self) -> int:
        order = self.source.order
        if not (isinstance(self.family, Rates) and self.family.order == order):
            raise TermsiftError(
                f'These are differential equations. Set family = "ode" and order = {order}.'
                if order
                else 'family = "ode" needs a [system] with equations such as dx/dt = -x. For '
                "measured data, use termsift select --ode."
            )
        if self.validation:
            raise TermsiftError("Differential equations take no [validation]. Leave it out.")
        return self.family.row_count(self.layout.samples)

    def _fitted_rows(self) -> int:
        rows = self.source.row_count(self.layout.samples, self.history)
        if rows < 2:
            raise TermsiftError(
                f"{self.layout.samples} samples with lags up to {self.history} leave "
                f"{max(rows, 0)} rows to fit. Use more samples or shorter lags."
            )
        if self.source.has_gaps() and (self.validation or hasattr(self.family, "function")):
            raise TermsiftError(
                "The data have missing values, which [validation] and your own candidates cannot "
                "skip. Choose a whole stretch, with `rows` in [data]."
            )
        return rows

    def _test_source(self) -> Source | None:
        if not (self.validation and self.validation.samples):
            return None
        if isinstance(self.source, Measured):
            raise TermsiftError(
                "[validation]: Measured data have no fresh realization. Use held_out, not samples."
            )
        return self.source.with_samples(self.validation.samples + self.history)

    def _told(self, oracle: Oracle) -> Oracle:
        if isinstance(self.family, Automatic) or self.layout.outputs > 1:
            raise TermsiftError(
                "The oracle needs one output and fixed candidates. Give the lags and the degree, "
                "as keys of this method if the others are to choose theirs."
            )
        return oracle.told(self.judge) if self.judge.knows_truth else oracle

    def _check_needs(self, method: Method) -> None:
        if not isinstance(self.source, Measured):
            return
        if innermost(method).tune == "fresh":
            raise TermsiftError('Measured data have no fresh rows. Set tune = "cv".')
        if "signals" in getattr(method, "asks", ()) and self.source.subsample < 1:
            raise TermsiftError(
                "The function asks for the whole signals, so it would see the rows that a "
                "subsample leaves out. Set subsample = 1 in [data]."
            )

    def _exact_counterpart(self, name: str) -> str | None:
        """Return an exact method that chooses among the same models by the same criterion."""

        def problem(name: str) -> tuple[object, ...]:
            rules, method = self.rules[name], self.methods[name]
            sizes = (method.n_terms, method.max_terms)
            offer = self.families.get(name), rules.forced.tolist(), rules.free.tolist()
            return method.criterion, sizes, offer

        exact = (other for other, method in self.methods.items() if "proven" in method.reports)
        untuned = sorted(other for other in exact if not has_last_word(self.methods[other]))
        return next((other for other in untuned if problem(other) == problem(name)), None)


def joint_variables(experiments: Iterable[Experiment]) -> dict[str, Variable]:
    """Give every variable that any of them has: termsift's in their usual order, then users'."""
    given = dict(pair for experiment in experiments for pair in experiment.variables().items())
    return {name: given[name] for name in VARIABLES if name in given} | given


def _tiled(rules: Rules, outputs: int) -> Rules:
    """Repeat the rules for each output, whose candidates lie side by side."""
    if outputs == 1:
        return rules
    free, offered = np.tile(rules.free, outputs), np.tile(rules.offered, outputs)
    return rules._replace(free=free, offered=offered, max_size=outputs * rules.max_size)
