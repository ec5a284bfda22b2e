"""The noise that was found beside a model, as a user sees it."""

from dataclasses import dataclass

import numpy as np

from termsift.tables.messages import listed
from termsift_tasks.arrays import Floats
from termsift_tasks.identification.estimate import Estimate
from termsift_tasks.models.model import Noise

LEVELS = 16


@dataclass(frozen=True)
class NoiseModel:
    """What is left of the output beside the model's terms. `print` says it in words.

    Attributes:
        name: `white` or `coloured` inside the recursion, `sensor` or `coloured_sensor`, or `both`
            or `coloured_both`.
        sd: the noise's standard deviation, in both places together, and with any shared error.
        autoregression: a1, a2, ... in v[t] = a1 v[t-1] + a2 v[t-2] + ... + e[t].
        moving_average: the coefficients of e[t-1], e[t-2], ... from `noise_lags`.
        white_sd: the standard deviation of the white noise e.
        loudest: the largest sd of the noise over its smallest, if that changes, and otherwise 1.
        outliers: the rows that were set aside.
        sensor_share: the share of the variance that the sensor adds.
        shared_sd: the standard deviation of the error that the rows of one recording share.
    """

    name: str
    sd: float
    autoregression: tuple[float, ...] = ()
    moving_average: tuple[float, ...] = ()
    white_sd: float = float("nan")
    loudest: float = 1.0
    outliers: tuple[int, ...] = ()
    sensor_share: float = 0.0
    shared_sd: float = 0.0

    @classmethod
    def of(
        cls,
        noise: Noise,
        loudest: float = 1.0,
        outliers: tuple[int, ...] = (),
        shared_sd: float = 0.0,
    ) -> NoiseModel:
        colour = tuple(noise.autoregression.tolist()), tuple(noise.moving_average.tolist())
        return cls(
            noise.name,
            noise.sd,
            *colour,
            noise.white_sd,
            loudest,
            outliers,
            noise.sensor_share,
            shared_sd,
        )

    @property
    def order(self) -> int:
        """The longest lag of its autoregression or moving average."""
        return max(len(self.autoregression), len(self.moving_average))

    def __str__(self) -> str:
        colour = f"coloured noise of order {self.order}" if self.order else "white noise"
        shares = {
            "inside the equation": 1 - self.sensor_share,
            "added by the sensor": self.sensor_share,
        }
        places = (
            f"{at}, with sd {self.sd * share**0.5:.3g}" for at, share in shares.items() if share
        )
        text = f"{colour} {', and '.join(places)}"
        if self.shared_sd:
            text = (
                f"an error that the rows of a recording share, with sd {self.shared_sd:.3g}, and "
                f"white noise with sd {self.white_sd:.3g}"
            )
        if self.loudest > 1:
            text += f", up to {self.loudest:.3g} times as loud in some rows as in others"
        return text + (f", and outliers in rows {listed(self.outliers)}" if self.outliers else "")


def loudness_by_level(estimate: Estimate) -> Floats:
    """Some levels of the output and the factor on the noise's sd at each, if that sd changes."""
    if (variances := _variances(estimate)) is None:
        return np.empty((2, 0))
    fitted = estimate.fitted()
    groups = np.array_split(np.argsort(fitted, kind="stable"), min(LEVELS, len(fitted)))
    factors = [np.sqrt(variances[rows].mean() / variances.mean()) for rows in groups]
    return np.array([[fitted[rows].mean() for rows in groups], factors])


def loudest(estimate: Estimate) -> float:
    """The ratio of the sds that the rows' weights stand for, beyond those that the user gave."""
    variances = _variances(estimate)
    return 1.0 if variances is None else float(np.sqrt(variances.max() / variances.min()))


def _variances(estimate: Estimate) -> Floats | None:
    """Each row's noise variance up to a factor, or None if it does not change."""
    task = estimate.task
    if not estimate.has_changing_variance or task.roots is None:
        return None
    return (1 if task.weights is None else task.weights[task.recording.samples]) / task.roots**2
