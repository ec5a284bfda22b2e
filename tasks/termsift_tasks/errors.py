"""The errors that users are meant to see."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class TermsiftError(ValueError):
    """A `ValueError` for a problem that you can mend. The message names the value and the mend.

    Examples:
        >>> try:
        ...     termsift.run({"preset": "S1", "methods": {"ols": {"criterion": "ebik"}}})
        ... except termsift.TermsiftError as error:
        ...     print(error)
        [methods.ols]: Unknown criterion 'ebik'. Did you mean 'ebic'? Choose from: ...
    """

    def __init__(self, message: str, *details: str) -> None:
        super().__init__(with_plain_numbers(message), *details)


class FunctionFailed(Exception):
    """A user's own function raised, or returned something else than it should."""


def with_plain_numbers(message: str) -> str:
    """Undo NumPy's `repr`, which wraps a value in a type that no user wrote."""
    return re.sub(r"\bnp\.(?:u?int\d+|float\d+|str_)\(([^()]*)\)", r"\1", message)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Say where in the user's input an error arose."""
    try:
        yield
    except TermsiftError as error:
        raise TermsiftError(f"{place}: {error}") from None


def unknown(kind: str, name: object, valid: Iterable[str]) -> TermsiftError:
    """Return the error for a name that is not among `valid`, pointing to the nearest that is."""
    choices = list(valid)
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")
    return TermsiftError(f"Unknown {kind} {name!r}.{hint} Choose from: {listed or 'nothing'}.")
