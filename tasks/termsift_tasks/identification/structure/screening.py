"""Which lagged signals matter, where there are too many to offer all their products."""

from itertools import combinations_with_replacement

from termsift_tasks.catalogue import Catalogue
from termsift_tasks.identification.structure.centring import centres_of
from termsift_tasks.recording import Recording
from termsift_tasks.search.exchange import Exchange
from termsift_tasks.streams import Streams
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import Factor, Term, product

MOST_PAIRS = 20_000
MOST_TERMS = 40
SEARCH = Exchange(
    criterion="graded", effort=0.2, runners_up=0, constant="forced", max_terms=MOST_TERMS
)


def active_factors(
    recording: Recording, factors: list[Factor], outputs: int, streams: Streams
) -> set[Factor]:
    """Return the factors in a sparse model of any output, among their powers and pairs.

    A second search adds the products with the factors that the first found.
    """
    centred = recording.with_values(recording.values - centres_of(recording.values)[:, None])
    terms: set[Term] = {(factor,) * power for factor in factors for power in range(4)}
    if len(factors) ** 2 <= 2 * MOST_PAIRS:
        terms |= {product(*pair) for pair in combinations_with_replacement(factors, 2)}
    found = _selected(centred, terms, outputs, streams)
    active = {factor for term in found for factor in term}
    shapes = {*((factor,) for factor in active), *(term for term in found if len(term) == 2)}
    terms |= {product(*shape, factor) for shape in shapes for factor in factors}
    terms |= {product(term, factor, factor) for term in active for factor in factors}
    return {factor for term in _selected(centred, terms, outputs, streams) for factor in term}


def _selected(recording: Recording, offer: set[Term], outputs: int, streams: Streams) -> set[Term]:
    terms = sorted(offer, key=lambda term: (len(term), term))
    candidates = TermSet(terms, recording.history)
    rules = SEARCH.rules(
        Catalogue(("",) * len(terms), tuple(map(len, terms)), recording.rows, terms)
    )
    searches = (
        SEARCH.search(recording.problems(candidates, i), rules, streams) for i in range(outputs)
    )
    return {terms[j] for found in searches for j in found.models.selected[0].nonzero()[0]}
