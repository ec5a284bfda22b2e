"""What a user must be told of a model, and the warnings that carry it."""

import warnings
from collections.abc import Iterable


class DivergenceWarning(RuntimeWarning):
    """A model is unstable, or its run passed 1,000 times the largest training output.

    That limit rises if the new data are larger.

    Examples:
        >>> import warnings
        >>> y = 1.1 ** np.arange(50)
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     run = termsift.NARX(1, degree=1).fit(None, y).simulate(None, y[:1], samples=200)
        >>> termsift.DivergenceWarning in [each.category for each in caught], run[-1].item()
        (True, nan)
    """


class PoorFitWarning(RuntimeWarning):
    """A model's free run is no closer to the training data than their mean is.

    Examples:
        >>> import warnings
        >>> u, y = np.random.default_rng(0).normal(size=(2, 200))  # nothing links them
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     model = termsift.NARX(0, 1, 1, n_terms=1, constant="absent").fit(u, y + 1)
        >>> [each.category.__name__ for each in caught]
        ['PoorFitWarning']
    """


class ExtrapolationWarning(RuntimeWarning):
    """An input or a predicted output has passed its training range by a tenth of that range.

    Examples:
        >>> import warnings
        >>> u = np.random.default_rng(0).uniform(-1, 1, 200)
        >>> model = termsift.NARX(1, 1, degree=1).fit(u, np.roll(u, 1))
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     run = model.simulate(5 * u, [0])
        >>> {each.category.__name__ for each in caught}
        {'ExtrapolationWarning'}
    """


Remark = tuple[str, type[Warning] | None]  # with the warning that it deserves, if any


def warn_of(remarks: Iterable[Remark], stacklevel: int) -> None:
    """Issue the remarks that deserve a warning. `stacklevel` is the caller's, as in `warn`."""
    for text, category in remarks:
        if category:
            warnings.warn(text, category, stacklevel=stacklevel + 1)
