"""Products of signals less their centres, and the way back to plain ones."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from itertools import product as every_choice

from termsift_tasks.arrays import Floats
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import Sum, product, term_name


def shifted(
    terms: TermSet, catalogue: Catalogue, centres: Floats, signals: Sequence[str]
) -> tuple[TermSet, Catalogue]:
    """A polynomial's candidates, in their order, with each signal's centre in the products."""
    at = functools.cache(lambda factor: factor._replace(at=float(centres[factor.signal])))
    moved = [tuple(map(at, term)) if len(term) > 1 else term for term in terms.terms]
    names = tuple(term_name(term, signals) for term in moved)
    return TermSet(moved, terms.history), dataclasses.replace(catalogue, names=names)


def without_shifts(terms: Sum) -> Sum:
    """The same sum of products, multiplied out."""
    total: Sum = {}
    for term, coefficient in terms.items():
        parts = [[((f.argument,), 1.0), *([((), -f.at)] if f.at else [])] for f in term]
        for choice in every_choice(*parts):
            plain = product(*(factor for factors, _ in choice for factor in factors))
            total[plain] = total.get(plain, 0.0) + coefficient * math.prod(w for _, w in choice)
    return total
