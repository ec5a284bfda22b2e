"""What all regression designs share: a sparse truth that is planted in columns, and the noise."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self, cast

import numpy as np
from annotated_types import Ge, Le

from termsift_tasks.arrays import Floats
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError
from termsift_tasks.jit import kernel
from termsift_tasks.ranges import Positive, PositiveOrZero
from termsift_tasks.sources.distributions import Binary, Distribution, Normal
from termsift_tasks.sources.source import Draw, Source
from termsift_tasks.streams import Streams, draw_without_replacement
from termsift_tasks.terms import CONSTANT, Factor, Sum


@dataclass(frozen=True, kw_only=True)
class Design(Source):
    """The regression y = Xβ + e. A subclass supplies X.

    Attributes:
        coefficients: a list of the first entries of β, or the number of true terms.
        pattern: where a number of true terms go: ones in the first columns, which is the default;
            ones spaced evenly from the first column to the last; or 1, ½, ¼ and so on. With
            `"random"`, the ones or the listed entries go to other columns in each replication.
        signs: with `"random"`, each true term's sign is drawn anew in each replication.
        amplitude: multiplies every coefficient.
        snr: the variance of Xβ over that of e, in each replication. Without true terms, e has
            variance 1.
        noise_sd: the standard deviation of e, in place of `snr`.
        noise: the distribution of e, which is normal unless given. It is centred, and `snr` or
            `noise_sd` sets its scale. Without either it keeps its own. Spikes come on top, in
            standard deviations of Xβ.
    """

    coefficients: Annotated[int, Ge(0)] | tuple[float, ...]
    pattern: Literal["first", "spaced", "halving", "random"] | None = None
    signs: Literal["fixed", "random"] = "fixed"
    amplitude: Positive = 1.0
    snr: Annotated[float, Ge(1e-30), Le(1e30)] | None = None
    noise_sd: PositiveOrZero | None = None
    noise: Distribution | None = None

    def __post_init__(self) -> None:
        given = self.coefficients
        count = given if isinstance(given, int) else len(given)
        if count > self.width:
            raise TermsiftError(
                f"There are {count} coefficients for {self.width} columns. Give fewer."
            )
        if self.pattern not in (None, "random") and not isinstance(given, int):
            raise TermsiftError(
                "A list of coefficients needs no pattern. Drop it, or give a count."
            )
        scales = sum(scale is not None for scale in (self.snr, self.noise_sd))
        if scales > 1 or not (scales or self.noise):
            raise TermsiftError("Give the noise by either snr or noise_sd, such as snr = 1.")
        if self.noise and self.noise.snr_db is not None:
            raise TermsiftError("A design's noise has no snr_db. Give snr beside coefficients.")
        if self.noise and scales and not 0 < self.noise.variance < math.inf:
            raise TermsiftError(
                f"The noise has the variance {self.noise.variance:g}, which snr and noise_sd "
                "cannot scale. Leave them out, or choose a noise with a finite variance."
            )

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns."""

    @property
    @abstractmethod
    def means(self) -> Floats:
        """Each column's expected value."""

    @abstractmethod
    def variances(self, weights: Floats) -> Floats:
        """Return the variance of the columns' sum, with each row of weights."""

    @abstractmethod
    def fill_columns(self, streams: Streams, recordings: Floats) -> None:
        """Write X after the first signal of each recording."""

    @property
    def draws_truth(self) -> bool:
        return "random" in (self.pattern, self.signs)

    @cached_property
    def beta(self) -> Floats:
        """The coefficient of each column, before any places or signs are drawn."""
        beta, given = np.zeros(self.width), self.coefficients
        if not isinstance(given, int):
            beta[: len(given)] = given
        elif self.pattern == "spaced":
            beta[np.linspace(1, self.width, given).round().astype(int) - 1] = 1
        else:
            beta[:given] = 0.5 ** np.arange(given) if self.pattern == "halving" else 1
        return self.amplitude * beta

    def betas(self, streams: Streams) -> Floats:
        """Return β, with a row for each replication or one for all.

        A replication's test and tuning data share it.
        """
        if not self.draws_truth:
            return self.beta[None]
        shared, places = streams.unscoped(), np.flatnonzero(self.beta)
        values = np.ones((len(streams), 1, len(places)))
        if self.signs == "random":
            Binary().draw(shared.states("truth:signs"), values, 0)
        values *= self.beta[places]
        if self.pattern == "random":
            places = draw_without_replacement(
                shared.states("truth:places"), self.width, len(places)
            )
        betas = np.zeros((len(streams), self.width))
        betas[np.arange(len(streams))[:, None], places] = values[:, 0]
        return betas

    def noise_variances(self, betas: Floats) -> Floats:
        """Return the variance of e without the spikes.

        It is 1 where there is no signal for `snr` to refer to.
        """
        if self.snr is not None:
            variances = self.variances(betas) / self.snr
            return np.where(variances > 0, variances, 1.0)
        if self.noise and self.noise_sd is None:
            return np.full(len(betas), self.noise.variance)
        return np.full(len(betas), (self.noise_sd or 0.0) ** 2)

    def with_samples(self, samples: int) -> Self:
        return replace(cast(Any, self), rows=samples)

    def truth(self) -> dict[str, float] | None:
        if (terms := self.equation_terms()) is None:
            return None
        names = self.layout().signals
        return {f"{names[term[0].signal]}[t]": value for term, value in terms.items()}

    def equation_terms(self) -> Sum | None:
        if self.draws_truth:
            return None
        return {(Factor(j + 1, 0),): float(self.beta[j]) for j in self.beta.nonzero()[0].tolist()}

    def drawn_truth(self, streams: Streams, catalogue: Catalogue) -> Floats:
        truth = np.zeros((len(streams), len(catalogue)))
        truth[:, self.places_in(catalogue)] = self.betas(streams)
        return truth

    def places_in(self, catalogue: Catalogue) -> list[int]:
        """Return each column's place among the candidates, all of which a drawn truth may need."""
        names, places = self.layout().signals[1:], catalogue.places
        found = [places.get(name, places.get(f"{name}[t]", -1)) for name in names]
        if -1 in found:
            raise TermsiftError(
                f"The column {names[found.index(-1)]!r} may be drawn as a true term, and is no "
                'candidate. Offer every column, as family = "columns" does.'
            )
        return found

    def record(self, streams: Streams) -> Draw:
        betas = self.betas(streams)
        recordings = np.empty((len(streams), 1 + self.width, self.layout().samples))
        self.fill_columns(streams, recordings)
        self._fill_noise(streams, recordings, betas)
        _add_signal(recordings, betas)
        return Draw(recordings, np.zeros(len(streams), bool))

    def are_its_columns(self, candidates: tuple[str, ...]) -> bool:
        """Return whether the candidates are the constant and the columns, and nothing else."""
        return candidates == (CONSTANT, *self.layout().signals[1:])

    def relative_test_errors(self, coefficients: Floats, betas: Floats) -> Floats:
        """Return the exact errors of models of the constant and the columns, as on endless data."""
        errors, bias = coefficients[:, 1:] - betas, coefficients[:, 0]
        if self.means.any():
            bias = bias + (errors * self.means).sum(axis=1)
        noise = self.noise_variances(betas)
        if self.noise and (spikes := self.noise.spikes):
            noise += spikes.share * spikes.size**2 * self.variances(betas)
        noise[(noise == 0) | (noise == math.inf)] = np.nan
        return 1 + (self.variances(errors) + bias**2) / noise

    def _fill_noise(self, streams: Streams, recordings: Floats, betas: Floats) -> None:
        states, variances = streams.states("noise"), self.noise_variances(betas)
        if not (self.noise or self.draws_truth):
            Normal(sd=math.sqrt(variances[0])).draw(states, recordings, 0)
            return
        noise, drawn = self.noise or Normal(), recordings[:, 0]
        noise.draw(states, recordings, 0)
        drawn -= noise.centre
        if self.snr is not None or self.noise_sd is not None:
            drawn *= np.sqrt(variances / noise.variance)[:, None]
        if noise.spikes:
            noise.disturb(streams, "noise", drawn, np.sqrt(self.variances(betas)))


@kernel
def _add_signal(recordings: Floats, betas: Floats) -> None:
    for index in range(len(recordings)):
        recording, beta = recordings[index], betas[min(index, len(betas) - 1)]
        for j in range(len(beta)):
            if beta[j] != 0:
                output, weight, column = recording[0], beta[j], recording[j + 1]
                for row in range(len(output)):
                    output[row] += weight * column[row]
