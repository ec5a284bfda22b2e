"""A model that gains and loses terms, and knows what every candidate would add to it.

Its RSS always comes from an orthogonal basis. The candidates' coordinates come from cached rows
of the Gram matrix for as long as that keeps their precision, and from the data otherwise.
"""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import qr, vectors
from termsift_tasks.algebra.problems import (
    Problem,
    Problems,
    write_column,
    write_many_products,
    write_products,
)
from termsift_tasks.algebra.projection import (
    Projection,
    downdate,
    gain,
    mark_dependent,
    new_projection,
    start_projection,
)
from termsift_tasks.algebra.qr import Basis
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.jit import inner_kernel

CACHED_PRODUCTS = 2**22  # 32 MB
UNCACHED_TABLE = 2**18  # values: in a larger table, reading takes longer than multiplying
ROWS_AT_ONCE = 6  # of the Gram matrix of such a table
LARGEST_ERROR = 1e4  # of coordinates that come from the Gram matrix, in rounding errors
UNCACHED = -1


class WorkingModel(NamedTuple):
    size: Ints  # one element
    rss: Floats  # one element
    basis: Basis
    duals: Floats
    projection: Projection
    errors: Floats  # of each row of `projection.coordinates`, in rounding errors
    unmoved: Ints  # one element: the leading terms that are as they were in the last copy


class GramRows(NamedTuple):
    """The products of all offered candidates with some of them. The oldest row is reused."""

    offered: Flags
    slots: Ints  # by candidate: its row, or UNCACHED
    owners: Ints  # by row: its candidate
    rows: Floats
    computed: Ints  # one element
    columns: Floats  # space for those whose rows are computed together


def new_working_model(capacity: int, candidates: int, rows: int) -> WorkingModel:
    return WorkingModel(
        np.empty(1, np.int64),
        np.empty(1),
        qr.new_basis(capacity, rows),
        np.empty((capacity + 1, capacity + 1)),
        new_projection(capacity, candidates, rows),
        np.empty(capacity + 1),
        np.zeros(1, np.int64),
    )


def new_gram_rows(problems: Problems, offered: Flags) -> GramRows:
    (count, degree), rows = problems.offsets.shape, problems.targets.shape[1]
    at_once = ROWS_AT_ONCE if degree == 1 and count * rows > UNCACHED_TABLE else 1
    kept = at_once * math.ceil(min(count, CACHED_PRODUCTS / count) / at_once)
    slots, owners = np.empty(count, np.int64), np.empty(kept, np.int64)
    products, columns = np.empty((kept, count)), np.empty((at_once, rows))
    return GramRows(offered, slots, owners, products, np.empty(1, np.int64), columns)


@inner_kernel
def start_working_model(model: WorkingModel, gram: GramRows, problem: Problem) -> None:
    model.size[0], model.rss[0] = 0, qr.start_basis(model.basis, problem.target)
    start_projection(model.projection, model.basis, problem, gram.offered)
    gram.computed[0] = model.unmoved[0] = 0
    vectors.fill(gram.slots, UNCACHED)


@inner_kernel
def add_term(model: WorkingModel, gram: GramRows, problem: Problem, candidate: int) -> bool:
    """Add a candidate, or return False if it depends on the model, which then stays as it is."""
    basis, projection, position = model.basis, model.projection, model.size[0]
    if qr.try_column(basis, position, problem, candidate) == 0:
        mark_dependent(projection, candidate)
        return False
    model.size[0], model.rss[0] = position + 1, qr.accept_trial(basis, position)
    qr.append_dual(basis, model.duals, position)
    _write_newest_coordinates(model, gram, problem)
    downdate(projection, basis, position + 1, problem, model.rss[0], gram.offered)
    return True


@inner_kernel
def drop_term(model: WorkingModel, term: int) -> None:
    basis, projection, errors, size = model.basis, model.projection, model.errors, model.size[0]
    for k in range(size - 1):
        if basis.terms[k] != term:
            continue
        model.unmoved[0] = min(model.unmoved[0], k)
        cosine, sine = qr.swap_with_next(basis, model.duals, size, k)
        qr.rotate(projection.coordinates[k], projection.coordinates[k + 1], cosine, sine)
        first, second = errors[k] ** 2, errors[k + 1] ** 2
        errors[k] = math.sqrt(cosine**2 * first + sine**2 * second)
        errors[k + 1] = math.sqrt(sine**2 * first + cosine**2 * second)
    model.size[0], model.rss[0] = size - 1, qr.remove_last(basis, size)
    model.unmoved[0], projection.open[term] = min(model.unmoved[0], size - 1), True
    projection.rss_at_products[0] = max(projection.rss_at_products[0], model.rss[0])

    along, remaining = projection.coordinates[size - 1], projection.remaining
    vectors.add_multiple(projection.products, basis.coordinates[size - 1], along)
    for j in range(len(along)):
        remaining[j] += along[j] ** 2
        projection.last_computed[j] = max(projection.last_computed[j], remaining[j])


@inner_kernel
def copy_model(out: WorkingModel, source: WorkingModel) -> None:
    """Copy only what has changed, which needs that neither is copied to a third model."""
    size, basis, projection = source.size[0], source.basis, source.projection
    out.size[0], out.rss[0] = size, source.rss[0]
    out.basis.target_length[0] = basis.target_length[0]
    out.projection.rss_at_products[0] = projection.rss_at_products[0]
    for k in range(min(out.unmoved[0], source.unmoved[0]), size):
        out.basis.terms[k], out.basis.lengths[k] = basis.terms[k], basis.lengths[k]
        out.errors[k] = source.errors[k]
        vectors.copy(out.basis.vectors[k], basis.vectors[k])
        vectors.copy(out.basis.triangle[k, : k + 1], basis.triangle[k])
        qr.append_dual(out.basis, out.duals, k)  # afresh, since their errors never shrink
        vectors.copy(out.projection.coordinates[k], projection.coordinates[k])
    out.unmoved[0] = source.unmoved[0] = size
    vectors.copy(out.basis.coordinates[:size], basis.coordinates)
    vectors.copy(out.basis.residual, basis.residual)
    vectors.copy(out.projection.norms, projection.norms)
    vectors.copy(out.projection.remaining, projection.remaining)
    vectors.copy(out.projection.last_computed, projection.last_computed)
    vectors.copy(out.projection.products, projection.products)
    vectors.copy(out.projection.open, projection.open)


@inner_kernel
def _write_newest_coordinates(model: WorkingModel, gram: GramRows, problem: Problem) -> None:
    basis, projection, newest = model.basis, model.projection, model.size[0] - 1
    along, of_term = projection.coordinates[newest], basis.triangle[newest]
    variance = basis.lengths[newest] ** 2
    for k in range(newest):
        variance += (of_term[k] * model.errors[k]) ** 2
    model.errors[newest] = math.sqrt(variance) / of_term[newest]
    if model.errors[newest] > LARGEST_ERROR:
        model.errors[newest] = 1.0
        vector = basis.vectors[newest]
        write_products(problem, vector, False, gram.offered, projection.scratch, along)
        return
    candidate = basis.terms[newest]
    if gram.slots[candidate] == UNCACHED:
        _compute_rows(gram, projection, problem, candidate)
    vectors.copy(along, gram.rows[gram.slots[candidate]])
    vectors.add_rows(along, -1.0, of_term[:newest], projection.coordinates)
    vectors.scale(along, 1 / of_term[newest])


@inner_kernel
def _compute_rows(gram: GramRows, projection: Projection, problem: Problem, candidate: int) -> None:
    """The candidate's row, and with it those of the candidates most likely to enter next."""
    first, count = gram.computed[0] % len(gram.rows), len(gram.columns)
    for slot in range(first, first + count):
        if gram.computed[0] >= len(gram.rows) and gram.slots[gram.owners[slot]] == slot:
            gram.slots[gram.owners[slot]] = UNCACHED
    for k in range(count):
        largest = -1.0
        for j in range(len(gram.slots) if k else 0):
            if gram.slots[j] == UNCACHED and projection.open[j] and gain(projection, j) > largest:
                candidate, largest = j, gain(projection, j)
        gram.slots[candidate], gram.owners[first + k] = first + k, candidate
        write_column(problem, candidate, gram.columns[k])
    gram.computed[0] += count
    write_many_products(problem, gram.columns, gram.offered, projection.scratch, gram.rows[first:])
