"""The best models that a subset search has met: one of each size, and a few overall."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from termsift_tasks.algebra import vectors
from termsift_tasks.arrays import Floats, Ints, Words
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.search.results import NO_TERM
from termsift_tasks.search.rules import Rules

TIE = 1e-9  # models whose RSS differ by less than this share are equally good
VACANT = 2**62  # the order of a place that holds no model


class Archive(NamedTuple):
    """Places for models. The first two axes are (problems, places)."""

    members: NDArray[np.uint8]  # a bit for each candidate
    scores: Floats
    orders: Ints  # see `term_order`
    keys: Words  # see `term_key`


def new_archive(count: int, places: int, candidates: int) -> Archive:
    shape = (count, places)
    members = np.zeros((*shape, (candidates + 7) // 8), np.uint8)
    return Archive(
        members, np.full(shape, np.inf), np.full(shape, VACANT), np.zeros(shape, np.uint64)
    )


@inner_kernel
def term_order(candidate: int) -> int:
    """Summed over a model, this breaks ties: fewer terms first, then earlier ones."""
    return 2**40 + candidate


@inner_kernel
def term_key(candidate: int) -> np.uint64:
    """Summed over a model, this tells it from others. The mixing is SplitMix64's."""
    key = np.uint64(candidate + 1) * np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@inner_kernel
def order_and_key(terms: Ints) -> tuple[int, np.uint64]:
    order, key = 0, np.uint64(0)
    for term in terms:
        order += term_order(term)
        key += term_key(term)
    return order, key


@inner_kernel
def is_better(rows: int, score: float, order: int, other_score: float, other_order: int) -> bool:
    if order < other_order:
        return score <= other_score + TIE * rows
    return score < other_score - TIE * rows


@inner_kernel
def offer(archive: Archive, index: int, place: int, rows: int, terms: Ints, score: float) -> bool:
    """Keep a model in one place if it beats the one that is there."""
    order, key = order_and_key(terms)
    held_score, held_order = archive.scores[index, place], archive.orders[index, place]
    if key == archive.keys[index, place] and held_order != VACANT:
        return False
    if not is_better(rows, score, order, held_score, held_order):
        return False
    archive.scores[index, place], archive.orders[index, place] = score, order
    archive.keys[index, place] = key
    members = archive.members[index, place]
    vectors.fill(members, 0)
    for term in terms:
        members[term >> 3] |= 1 << (term & 7)
    return True


@inner_kernel
def _worst_place(archive: Archive, index: int) -> int:
    scores, orders, worst = archive.scores[index], archive.orders[index], 0
    for place in range(len(scores)):
        if orders[place] == VACANT:
            return place
        if is_better(0, scores[worst], orders[worst], scores[place], orders[place]):
            worst = place
    return worst


@inner_kernel
def is_full(archive: Archive, index: int) -> bool:
    """Whether `offer_anywhere`, which fills the places in order, has filled them all."""
    return archive.orders[index, -1] != VACANT


@inner_kernel
def spread(archive: Archive, index: int) -> float:
    """Return the worst score less the best, which is infinite while a place is vacant."""
    lowest, highest = np.inf, -np.inf
    for score in archive.scores[index]:
        lowest, highest = min(lowest, score), max(highest, score)
    return highest - lowest if highest < np.inf else np.inf


@inner_kernel
def offer_anywhere(archive: Archive, index: int, rows: int, terms: Ints, score: float) -> None:
    """Keep a model in place of the worst, unless it is kept already."""
    worst = _worst_place(archive, index)
    if score > archive.scores[index, worst]:
        return
    key = order_and_key(terms)[1]
    for held in archive.keys[index]:
        if held == key:
            return
    offer(archive, index, worst, rows, terms, score)


@inner_kernel
def best_size(by_size: Archive, index: int, rules: Rules) -> int:
    """The size of the best allowed model, or the largest met if too few terms are independent."""
    scores, orders, best = by_size.scores[index], by_size.orders[index], -1
    for size in range(len(scores)):
        if orders[size] != VACANT and (
            best < rules.min_size
            or is_better(rules.rows, scores[size], orders[size], scores[best], orders[best])
        ):
            best = size
    return best


def lists_by_size(by_size: Archive, rules: Rules) -> Ints:
    """The allowed sizes, up to the largest that was met in any problem."""
    largest = (by_size.orders != VACANT).any(axis=0).nonzero()[0][-1]
    return term_lists(by_size.members[:, min(rules.min_size, largest) : largest + 1])


def term_lists(members: NDArray[np.uint8]) -> Ints:
    """Some of an archive's models as padded lists, whose terms lie along the last axis."""
    width = np.bitwise_count(members).sum(axis=-1).max(initial=1)
    lists = np.full((*members.shape[:-1], width), NO_TERM)
    _list_members(members.reshape(-1, members.shape[-1]).copy(), lists.reshape(-1, width))
    return lists


@kernel
def _list_members(members: NDArray[np.uint8], lists: Ints) -> None:
    for model in range(len(members)):
        size = 0
        for byte in range(members.shape[1]):
            for bit in range(8 if members[model, byte] else 0):
                if members[model, byte] >> bit & 1:
                    lists[model, size] = 8 * byte + bit
                    size += 1
