"""The candidate terms that a user's lags and degree describe."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from termsift.modelling.memory import remembered
from termsift.modelling.numbers import check_unique
from termsift.settings import build, check
from termsift_tasks.candidates.lags import Lag
from termsift_tasks.candidates.polynomial import Columns, Polynomial, Products
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.dynamics.model import noise_terms
from termsift_tasks.errors import TermsiftError
from termsift_tasks.sources.source import Layout
from termsift_tasks.terms import CONSTANT, NOISE, term_name


@dataclass(frozen=True, eq=False)
class Offer:
    """`products` and `names` leave out the lagged-noise terms, which are never chosen among."""

    family: Polynomial
    products: Products
    names: tuple[str, ...]
    noise_names: tuple[str, ...] = ()
    unused: tuple[int, ...] = ()  # the inputs that are in no term, by their place among the signals


def lagged_offer(
    signals: tuple[str, ...], output_lags: Any, input_lags: Any, degree: int, noise_lags: int
) -> Offer:
    return _lagged_offer(signals, _frozen(output_lags), _frozen(input_lags), degree, noise_lags)


def column_offer(signals: tuple[str, ...], degree: int) -> Offer:
    if CONSTANT in signals[1:]:
        raise TermsiftError(f"A column is named {CONSTANT!r}, as the constant is. Rename it.")
    offer = _offer(build(Columns, {"degree": degree}), signals, 0)
    check_unique(offer.names)  # a column may be named as a product is
    return offer


@functools.lru_cache(maxsize=32)
def catalogue_of(offer: Offer, rows: int, with_noise: bool = False) -> Catalogue:
    noise = offer.noise_names if with_noise else ()
    terms = offer.products.terms
    return Catalogue(offer.names + noise, (*map(len, terms), *[1] * len(noise)), rows, terms)


class _ByName(tuple[tuple[str, Any], ...]):
    """A dict's items."""


def _frozen(lags: Any) -> Any:
    if type(lags) is int:
        return lags
    if isinstance(lags, dict):
        return _ByName((name, _frozen(value)) for name, value in lags.items())
    if isinstance(lags, np.ndarray | np.generic):
        return _frozen(lags.tolist())
    return tuple(map(_frozen, lags)) if isinstance(lags, list | tuple | range) else lags


@remembered
def _lagged_offer(
    signals: tuple[str, ...], output_lags: Any, input_lags: Any, degree: int, noise_lags: int
) -> Offer:
    noise_lags, inputs = check("noise_lags", noise_lags, Lag), signals[1:]
    check_unique([*signals, NOISE] if noise_lags else signals)
    if isinstance(input_lags, _ByName):
        input_lags = dict(input_lags)
    elif isinstance(input_lags, tuple) and any(isinstance(lags, tuple) for lags in input_lags):
        if len(input_lags) != len(inputs):
            raise TermsiftError(
                f"input_lags has {len(input_lags)} entries for {len(inputs)} inputs. Give one each."
            )
        input_lags = dict(zip(inputs, input_lags, strict=True))
    settings = {"output_lags": output_lags, "input_lags": input_lags, "degree": degree}
    return _offer(build(Polynomial, settings), signals, noise_lags)


def _offer(family: Polynomial, signals: tuple[str, ...], noise_lags: int) -> Offer:
    layout = Layout(signals, 0)
    products = family.products(layout)
    if noise_lags > products.history:
        products = Products(products.terms, noise_lags)
    noise_names = tuple(term_name(term, [NOISE]) for term in noise_terms(0, noise_lags))
    used = {factor.signal for term in products.terms for factor in term}
    unused = tuple(signal for signal in range(1, len(signals)) if signal not in used)
    return Offer(family, products, family.catalogue(layout, 0).names, noise_names, unused)
