"""Every method by name, and the first search of any of them."""

from pkgutil import resolve_name

from termsift_tasks.algebra.problems import Problems
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.rivals.by_size import search_by_size
from termsift_tasks.rivals.rival import Rival
from termsift_tasks.rivals.tuning import Context, fold_count
from termsift_tasks.search.algorithms import ALGORITHMS, OTHER_NAMES, algorithm_named
from termsift_tasks.search.limited import search_within_limits
from termsift_tasks.search.method import Method
from termsift_tasks.search.results import SearchResult
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import Streams

RIVALS = {
    "lasso": "penalised:Lasso",
    "relaxed_lasso": "penalised:RelaxedLasso",
    "stlsq": "penalised:ThresholdedLeastSquares",
    "stability": "stability:Stability",
    "oracle": "oracle:Oracle",
}
METHODS = (*ALGORITHMS, *RIVALS)
MOST_UNASKED_SIZES = 50  # each takes a search of its own


def method_named(name: object) -> type[Method]:
    """Return a built-in search or a named rival, in any letter case."""
    if not is_method_name(name):
        raise unknown("algorithm", name, METHODS)
    if str(name).lower() in RIVALS:
        return resolve_name(f"{__package__}.{RIVALS[str(name).lower()]}")
    return algorithm_named(name)


def is_method_name(name: object) -> bool:
    return str(name).lower() in (*METHODS, *OTHER_NAMES)


def is_tuned_by_size(method: Method) -> bool:
    """Return whether it is a built-in search whose size is chosen by prediction."""
    return method.tune in ("cv", "fresh") and not isinstance(method, Rival)


def has_last_word(method: Method) -> bool:
    """Return whether a later stage that chose or fitted again would undo the method's work."""
    return isinstance(method, Rival) or is_tuned_by_size(method)


def checked_rules(method: Method, catalogue: Catalogue) -> Rules:
    """Return a method's rules.

    Refuse settings that cannot be tuned, or that need a stage after a method that `has_last_word`.
    """
    rules = method.rules(catalogue)
    fold_count(method, rules.rows)
    if is_tuned_by_size(method) and method.n_terms:
        raise TermsiftError(f"n_terms = {method.n_terms} leaves nothing to tune. Use max_terms.")
    later = {
        "noise": method.noise not in ("auto", "white"),
        "noise_lags": method.noise_lags,
        "choose_by": method.choose_by == "simulation" != type(method).choose_by,
    }
    for key, is_asked in later.items():
        if is_asked and has_last_word(method):
            raise TermsiftError(
                f"{key} = {getattr(method, key)!r} would choose and fit again by least squares, so "
                f"it goes only with a built-in search that is not tuned. Leave {key} out."
            )
    if method.bounds and has_last_word(method):
        raise TermsiftError(
            "bounds goes only with a built-in search that is not tuned, such as exchange. "
            "Use one, or leave bounds out."
        )
    largest = len(rules.forced) + MOST_UNASKED_SIZES
    if is_tuned_by_size(method) and not method.max_terms and rules.max_size > largest:
        return rules._replace(max_size=largest, capped=True)
    return rules


def search_seconds(method: Method, rules: Rules) -> float:
    """Return roughly how long one problem takes, with its tuning."""
    repeats = 1 + fold_count(method, rules.rows)
    if is_tuned_by_size(method):
        searches = 2 if method.adds_terms_in_order else rules.max_size + 2
        return repeats * searches * (2e-4 + method.seconds(rules))
    return repeats * method.seconds(rules)


def first_search(
    method: Method, problems: Problems, rules: Rules, streams: Streams, context: Context
) -> SearchResult:
    """Run `method.search`, tuned as its settings ask."""
    if isinstance(method, Rival):
        return method.search(problems, rules, streams, context)
    if is_tuned_by_size(method):
        return search_by_size(method, problems, rules, streams, context)
    return search_within_limits(method.search, problems, rules, streams)
