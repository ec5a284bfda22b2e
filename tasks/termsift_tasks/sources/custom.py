"""A user's function as a system."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from termsift_tasks.arrays import Floats
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import FunctionFailed
from termsift_tasks.ranges import Count, Positive
from termsift_tasks.recording import Layout
from termsift_tasks.search.constraints import place_of
from termsift_tasks.sources.source import Draw, Source
from termsift_tasks.streams import Streams, as_generator
from termsift_tasks.user_code import recording_failure


@contextmanager
def _naming(function: Any) -> Iterator[None]:
    """Put the system's name before the message of a failure.

    A failure is stored under every method, so it must say that it is the system's.
    """
    try:
        yield
    except FunctionFailed as failure:
        failure.args = (f"system {function.name}: {failure}",)
        raise


@dataclass(frozen=True, kw_only=True)
class DrawnTerms:
    """`function(rng, **options)` returns one replication's true coefficients, by the terms' names.

    Attributes:
        function: the function, or its name as `"module:function"`.
        options: its keyword arguments. Any other key of the table is one too.
    """

    function: Any
    options: dict[str, Any] = field(default_factory=dict)

    def draw(self, streams: Streams) -> list[dict[str, float]]:
        """A replication's test and tuning data get the same terms as its training data."""
        drawn = []
        for state in streams.unscoped().states("truth"):
            with recording_failure():
                terms = self.function(as_generator(state), **self.options)
                if not hasattr(terms, "items") or not all(map(math.isfinite, dict(terms).values())):
                    raise ValueError(
                        f"true_terms returned {terms!r:.80}. Return a dict of finite coefficients "
                        "by name"
                    )
                drawn.append({str(name): float(value) for name, value in terms.items()})
        return drawn


@dataclass(frozen=True, kw_only=True)
class CustomSystem(Source):
    """`function(samples, rng, **options)` returns each signal by name.

    Attributes:
        function: the function, or its name as `"module:function"`.
        options: its keyword arguments. Any key that termsift does not use itself is one too.
        samples: the length of each signal.
        output: the name of the signal that is to be modelled.
        inputs: the names of the other signals.
        true_terms: each true term's coefficient, by the term's name. Selections are scored against
            these. It may be a function that draws them for each replication, and the system's
            function then gets them as `true_terms`.
        divergence_limit: a replication has diverged if its output passes this multiple of the
            median magnitude of its first 20 nonzero samples, or if a signal is not finite.
    """

    function: Any
    options: dict[str, Any] = field(default_factory=dict)
    samples: Count
    output: str = "y"
    inputs: tuple[str, ...] = ()
    true_terms: dict[str, float] | DrawnTerms | None = None
    divergence_limit: Positive = 1e9

    def layout(self) -> Layout:
        return Layout((self.output, *self.inputs), self.samples)

    def truth(self) -> dict[str, float] | None:
        return None if isinstance(self.true_terms, DrawnTerms) else self.true_terms

    @property
    def draws_truth(self) -> bool:
        return isinstance(self.true_terms, DrawnTerms)

    def drawn_truth(self, streams: Streams, catalogue: Catalogue) -> Floats:
        truth, places = np.zeros((len(streams), len(catalogue))), catalogue.places
        for row, options in zip(truth, self.options_of(streams), strict=True):
            with recording_failure():
                for name, value in options["true_terms"].items():
                    place = places[name] if name in places else place_of(name, catalogue.names)
                    row[place] += value
        return truth

    def options_of(self, streams: Streams) -> list[dict[str, Any]]:
        """Return the keyword arguments of each replication's call."""
        if not isinstance(self.true_terms, DrawnTerms):
            return [self.options] * len(streams)
        return [self.options | {"true_terms": terms} for terms in self.true_terms.draw(streams)]

    def record(self, streams: Streams) -> Draw:
        names = self.layout().signals
        recordings = np.empty((len(streams), len(names), self.samples))
        calls = zip(
            streams.replications,
            recordings,
            streams.states("system"),
            self.options_of(streams),
            strict=True,
        )
        for number, recording, state, options in calls:
            with (
                _naming(self.function),
                recording_failure(number),
                np.errstate(over="ignore", invalid="ignore"),
            ):
                signals = self.function(self.samples, as_generator(state), **options)
                for row, name in zip(recording, names, strict=True):
                    if name not in signals or np.shape(signals[name]) != row.shape:
                        raise ValueError(f"return a dict with {self.samples} values under {name!r}")
                    row[:] = signals[name]
        return Draw(recordings, np.array([self._diverged(r) for r in recordings]))

    def _diverged(self, recording: Any) -> bool:
        if not np.isfinite(recording).all():
            return True
        sizes = abs(recording[0][recording[0] != 0])
        return bool(sizes.size and sizes.max() / self.divergence_limit > np.median(sizes[:20]))
