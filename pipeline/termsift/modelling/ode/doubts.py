"""What keeps the data from deciding on differential equations."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from termsift.modelling.ode.model import OdeModel
from termsift.tables.messages import listed
from termsift_tasks.arrays import Floats
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.flow import runs_of
from termsift_tasks.identification.ode.fitter import squared_rates
from termsift_tasks.identification.ode.search import FoundFlow

# These are shares of a signal's standard deviation.
# Its change between samples, as with 10 samples in a period, or with 5 where the fit is clear.
COARSE = (0.6, 1.2)
QUIET = 0.1  # the sensor's noise, in a fit that is clear
UNEXPLAINED = 0.03  # the drift that the equations leave while it moves by one
AT_REST = 0.1  # its movement in the last third of a run
MANY = 8  # terms for each equation


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The signs that a fit's equations are not the system's."""

    model: OdeModel
    found: FoundFlow
    cleaned: Floats  # the training data, with gaps for the outliers
    catalogue: Catalogue

    def doubts(self) -> list[str]:
        """Word each doubt. Coarse sampling stands alone, since it would cause the others."""
        return [*self._too_coarse()] or [*self._unexplained(), *self._at_rest(), *self._close()]

    @cached_property
    def sensor_share(self) -> float:
        """The largest ratio of a sensor's noise to its output's standard deviation."""
        spreads = np.nanstd(self.cleaned[: self.model.outputs], axis=1)
        return float((self.model.sensor_sd / spreads).max())

    @cached_property
    def _drifts(self) -> Floats:
        """The share of each output's movement that its equation leaves unexplained."""
        path, outputs = self.found.path, self.model.outputs
        spreads = path.states.var(axis=1).clip(1e-300)
        times = np.sqrt(spreads * path.grid.steps.sum() / squared_rates(path.grid, path.states))
        return np.sqrt(path.variances.inside * times / spreads)[-outputs:]

    def _too_coarse(self) -> Iterator[str]:
        is_clear = bool(self.sensor_share < QUIET and self._drifts.max() < UNEXPLAINED)
        for name, values in zip(
            self.model.signals, self.cleaned[: self.model.outputs], strict=False
        ):
            known = values[~np.isnan(values)]
            if (share := np.diff(known).std() / known.std()) > COARSE[is_clear]:
                yield (
                    f"The sampling is too coarse, or the noise too loud, to decide on equations: "
                    f"from one sample to the next, {name} changes by {share:.0%} of its standard "
                    "deviation. Take at least 20 samples in each period."
                )
                return

    def _unexplained(self) -> Iterator[str]:
        shares = self._drifts
        if shares.max() > max(UNEXPLAINED, self.sensor_share / 2):
            second = " If only positions were measured, give order=2." * (self.model.order == 1)
            yield (
                f"The equations leave {shares.max():.0%} of the movement of "
                f"{self.model.signals[shares.argmax()]} unexplained, so their terms may only be "
                "stand-ins. A state or an input may not have been measured, a function may be "
                "missing from the candidates, or disturbances may drive the system or drift in a "
                f"sensor.{second}"
            )
        elif (count := len(self.found.path.chosen)) > MANY * self.model.outputs:
            yield f"So many terms, {count}, may stand in for a missing function or state."

    def _at_rest(self) -> Iterator[str]:
        path = self.found.path
        states = path.states[: self.model.outputs]
        runs = [states[:, run] for run in runs_of(path.grid.steps)]
        is_still = all(
            (np.ptp(run[:, 2 * run.shape[1] // 3 :], axis=1) <= AT_REST * run.std(axis=1)).all()
            for run in runs
        )
        # A path that crosses its final value again and again has shown more of the equations.
        crossings = sum(
            np.count_nonzero(np.diff(np.sign(offset[abs(offset) > AT_REST * offset.std()])))
            for run in runs
            for offset in run - run[:, -1:]
        )
        if is_still and len(runs) + crossings <= 2 * len(states) and not path.grid.inputs.size:
            yield (
                "The path only settles to rest, and other equations could give the same curve. "
                "Add recordings from other starts."
            )

    def _close(self) -> Iterator[str]:
        for other in self.found.close[:1]:
            ours = self.found.path.chosen
            changes = (
                f"{word} {listed([self._name(j) for j in np.setdiff1d(one, two).tolist()], str)}"
                for word, one, two in (("with", other, ours), ("without", ours, other))
                if len(np.setdiff1d(one, two))
            )
            yield f"The data fit almost as well {' and '.join(changes)}."

    def _name(self, candidate: int) -> str:
        output, term = divmod(candidate, len(self.catalogue))
        return f"{self.catalogue.names[term]} in {self.model.left_side(output)}"
