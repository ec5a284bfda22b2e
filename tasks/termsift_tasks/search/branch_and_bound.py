"""Branch and bound, depth first. Each node takes its strongest undecided term in, and then out.

No model below a node has a lower RSS than the one with all of its undecided terms. Leaving out the
strongest term raises that bound the most, so the second branch is usually pruned soon. The tree
only nominates models: each is fitted and scored as in every other search.
"""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.algebra.problems import Problem, Problems, pick
from termsift_tasks.algebra.qr import Basis, factorize, new_basis, rss_floor
from termsift_tasks.arrays import Floats, Ints, Words
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.search import bounds
from termsift_tasks.search.archive import TIE, Archive, best_size, new_archive, offer, order_and_key
from termsift_tasks.search.bounds import Node, node_at, removal_cost
from termsift_tasks.search.rules import Rules, basis_score
from termsift_tasks.streams import next_uniform

CANCELLATION = 1e-13  # the share of an RSS that is uncertain after a gain is taken from it
COST_MARGINS = 1e-3, 1e-7  # relative and absolute, on the square root of a removal cost

# One for each node on the stack. `weight` is the penalty for its terms, as a factor on the RSS.
LEVEL = np.dtype(
    [("first", "i8"), ("bound", "f8"), ("weight", "f8"), ("is_new", "?")],
    align=True,
)
# Seconds are worked out from the sizes of the nodes, so that no result depends on a clock.
PROGRESS = np.dtype([("depth", "i8"), ("forced", "i8"), ("nodes", "i8"), ("seconds", "f8")])
# Margins for rounding in the tree, on the length of a residual whose target has length 1.
RELATIVE_MARGIN, ABSOLUTE_MARGIN = 1e-7, 1e-13
NEARLY_EXACT = 1e-9  # terms that cancel may leave this much of an exact fit
MOST_TIES = 256  # of one size: every superset of an exact fit ties, and there are too many


class Incumbents(NamedTuple):
    """The best models so far, and the RSS that a model of each size needs to beat them."""

    by_size: Archive  # of one problem
    each_size: bool  # a model competes only with those of its own size
    least_penalties: Floats  # by size: for the size, the forced terms and the cheapest free ones
    weights: Floats  # by candidate: its penalty above the cheapest, as a factor on the RSS
    limits: Floats  # by size, as a share of the target's squared length
    ties: Ints  # by size: how many more may be tried
    rank: Ints  # one element: no model is larger
    basis: Basis


class Tree(NamedTuple):
    stack: Node
    levels: np.ndarray
    progress: np.ndarray  # one element. The depth is -1 once the tree is exhausted
    chosen: Ints  # the terms that are in
    gains: Floats
    scratch: Floats


def new_incumbents(rules: Rules, rows: int, each_size: bool) -> Incumbents:
    sizes, penalties = np.arange(rules.max_size + 1), rules.term_penalties
    cheapest = penalties[rules.free].min() if rules.free.any() else 0.0
    forced = np.minimum(penalties[rules.forced] - cheapest, 0).sum()
    return Incumbents(
        new_archive(1, len(sizes), len(penalties)),
        each_size,
        rules.size_penalties[sizes] + sizes * cheapest + forced,
        np.exp(np.maximum(penalties - cheapest, 0) / rules.rows),
        np.empty(len(sizes)),
        np.full(len(sizes), MOST_TIES),
        np.empty(1, np.int64),
        new_basis(min(int(rules.offered.sum()), rows), rows),
    )


def new_tree(rules: Rules) -> Tree:
    columns, depth = int(rules.offered.sum()), rules.max_size + 1
    return Tree(
        bounds.new_stack(depth, columns),
        np.empty(depth, LEVEL),
        np.zeros(1, PROGRESS),
        np.empty(depth, np.int64),
        np.empty(columns),
        np.empty(columns),
    )


@kernel
def start_tree(tree: Tree, incumbents: Incumbents, problems: Problems, rules: Rules) -> None:
    """Make the root, in which only the forced terms are in."""
    problem, terms, count = pick(problems, 0), tree.stack.terms[0], len(rules.forced)
    vectors.copy(terms[:count], rules.forced)
    for j in range(len(rules.free)):
        if rules.free[j]:
            terms[count] = j
            count += 1
    incumbents.rank[0] = factorize(incumbents.basis, problem, terms)[0]
    if incumbents.rank[0] < rules.min_size:
        nominate(incumbents, problem, rules, terms)
    forced = nominate(incumbents, problem, rules, rules.forced)
    vectors.copy(tree.chosen[:forced], incumbents.basis.terms)
    columns = np.empty((len(terms) + 1, len(problem.target)))
    root = tree.levels[0]
    root["bound"] = bounds.write_root(node_at(tree.stack, 0), problem, columns, tree.scratch)
    root["first"], root["weight"] = len(rules.forced), 1.0
    root["is_new"], tree.progress[0]["forced"] = True, forced


@kernel
def explore(
    tree: Tree, incumbents: Incumbents, problems: Problems, rules: Rules, nodes: int, seconds: float
) -> bool:
    """Go on until the tree has used so many nodes or seconds. Returns whether it is exhausted."""
    problem, progress = pick(problems, 0), tree.progress[0]
    while progress["depth"] >= 0:
        if progress["nodes"] >= nodes or progress["seconds"] >= seconds:
            return False
        if _next_branch(tree, incumbents, problem, rules):
            _write_child(tree, incumbents)
            progress["depth"] += 1
        else:
            progress["depth"] -= 1
    return True


@kernel
def probe(
    tree: Tree, incumbents: Incumbents, problems: Problems, rules: Rules, state: Words, most: float
) -> float:
    """An unbiased guess of a new tree's seconds, from one random path (Knuth, 1975).

    Early branches are the largest, so branch i is followed with odds of 1 / i. Stops at `most`.
    """
    problem, progress = pick(problems, 0), tree.progress[0]
    forecast, stands_for = 0.0, 1.0
    while forecast < most:
        branches, followed, odds, before = 0, 0, 0.0, progress["seconds"]
        while _next_branch(tree, incumbents, problem, rules):
            branches += 1
            odds += 1 / branches
            if next_uniform(state) * odds < 1 / branches:
                _write_child(tree, incumbents)
                followed = branches
        forecast += stands_for * (progress["seconds"] - before)
        if not branches:
            break
        stands_for *= odds * followed
        progress["depth"] += 1
    return forecast


@kernel
def _next_branch(tree: Tree, incumbents: Incumbents, problem: Problem, rules: Rules) -> bool:
    """Bring the top node's next term to the front. False if it has no more that are worth it."""
    progress = tree.progress[0]
    node, level = node_at(tree.stack, progress["depth"]), tree.levels[progress["depth"]]
    size, is_new, fits = progress["forced"] + progress["depth"], level["is_new"], 0
    if not is_new:
        if not _may_do_without_first(incumbents, node, level, size):
            return False
        level["bound"] += bounds.exclude_first(node, level["first"], tree.scratch)
        level["first"] += 1
    first, level["is_new"] = level["first"], False
    rss = level["bound"] + bounds.write_gains(node, first, tree.scratch, tree.gains)
    if is_new and size < rules.max_size:
        fits = _nominate_additions(tree, incumbents, problem, rules, rss)
    progress["nodes"] += 1
    progress["seconds"] += 5e-7 + 1.5e-9 * (len(node.terms) - first) ** 2
    progress["seconds"] += fits * (1e-6 + 2e-10 * len(problem.target) * (size + 3) ** 2)
    if not _may_improve(incumbents, node, level, size):
        return False
    bounds.move_to_front(node, first, _strongest(node, first, tree.gains))
    return True


@kernel
def _write_child(tree: Tree, incumbents: Incumbents) -> None:
    """The node in which the top node's first term is in."""
    depth = tree.progress[0]["depth"]
    node, level, child = node_at(tree.stack, depth), tree.levels[depth], tree.levels[depth + 1]
    term = tree.chosen[tree.progress[0]["forced"] + depth] = node.terms[level["first"]]
    bounds.copy_node(node_at(tree.stack, depth + 1), node, level["first"] + 1)
    child["first"], child["bound"], child["is_new"] = level["first"] + 1, level["bound"], True
    child["weight"] = level["weight"] * incumbents.weights[term]


@inner_kernel
def _nominate_additions(
    tree: Tree, incumbents: Incumbents, problem: Problem, rules: Rules, rss: float
) -> int:
    """Try adding one term to the top node, best first. Return the number of fits."""
    depth = tree.progress[0]["depth"]
    size, level = tree.progress[0]["forced"] + depth, tree.levels[depth]
    terms, losses = tree.stack.terms[depth, level["first"] :], tree.scratch[level["first"] :]
    for j, gain in enumerate(tree.gains[level["first"] :]):
        losses[j] = max(rss * (1 - CANCELLATION) - gain, 0.0) * incumbents.weights[terms[j]]
    for fits in range(len(losses)):
        best = 0
        for j in range(len(losses)):
            if losses[j] < losses[best]:
                best = j
        if losses[best] * level["weight"] >= incumbents.limits[size + 1]:
            return fits
        tree.chosen[size], losses[best] = terms[best], np.inf
        nominate(incumbents, problem, rules, tree.chosen[: size + 1])
    return len(losses)


@inner_kernel
def _may_improve(incumbents: Incumbents, node: Node, level: np.void, size: int) -> bool:
    """Whether adding two or more undecided terms to the `size` that are in might beat a limit."""
    first, columns = level["first"], len(node.terms)
    trusted = bounds.is_trusted(node, first)
    for added in range(min(len(incumbents.limits) - 1 - size, columns - first), 1, -1):
        room = incumbents.limits[size + added] / level["weight"] - level["bound"]
        if room <= 0:
            continue
        if not trusted:
            return True
        too_much, indispensable = _with_margin(room), 0
        for j in range(first, columns):
            indispensable += node.coefficients[j] ** 2 > too_much * node.variances[j]
        if indispensable <= added:
            return True
    return False


@inner_kernel
def _may_do_without_first(incumbents: Incumbents, node: Node, level: np.void, size: int) -> bool:
    first, limit = level["first"], 0.0
    for other in incumbents.limits[size + 2 : size + len(node.terms) - first]:
        limit = max(limit, other)
    room = limit / level["weight"] - level["bound"]
    if room <= 0:
        return False
    return removal_cost(node, first) <= _with_margin(room) or not bounds.is_trusted(node, first)


@inner_kernel
def _with_margin(cost: float) -> float:
    return (math.sqrt(cost) * (1 + COST_MARGINS[0]) + COST_MARGINS[1]) ** 2


@inner_kernel
def _strongest(node: Node, first: int, gains: Floats) -> int:
    """Removal costs miss terms that stand in for each other, and gains those that need another."""
    best, best_strength = first, -1.0
    for j in range(first, len(node.terms)):
        strength = gains[j] ** 2 * removal_cost(node, j)
        if strength > best_strength:
            best, best_strength = j, strength
    return best


@inner_kernel
def nominate(incumbents: Incumbents, problem: Problem, rules: Rules, terms: Ints) -> int:
    """Returns the number of independent terms, which are left in `incumbents.basis`."""
    basis, archive = incumbents.basis, incumbents.by_size
    size, rss = factorize(basis, problem, terms)
    score, held = basis_score(rules, basis, size, rss), archive.scores[0, size]
    is_held = order_and_key(basis.terms[:size])[1] == archive.keys[0, size]
    offer(archive, 0, size, rules.rows, basis.terms[:size], score)
    if score < held - TIE * rules.rows:
        incumbents.ties[size] = MOST_TIES
    elif score <= held + TIE * rules.rows and size == len(terms) and not is_held:
        incumbents.ties[size] -= 1
    _write_limits(incumbents, rules)
    return size


@kernel
def nominate_alone(incumbents: Incumbents, problems: Problems, rules: Rules, terms: Ints) -> None:
    nominate(incumbents, pick(problems, 0), rules, terms)


@inner_kernel
def _write_limits(incumbents: Incumbents, rules: Rules) -> None:
    scores, basis = incumbents.by_size.scores[0], incumbents.basis
    best = best_size(incumbents.by_size, 0, rules)
    floor = rss_floor(basis)
    for size in range(len(scores)):
        to_beat = scores[size if incumbents.each_size or best < rules.min_size else best]
        rss = np.inf
        if to_beat < np.inf:
            rss = rules.rows * math.exp((to_beat - incumbents.least_penalties[size]) / rules.rows)
        length = math.sqrt(rss / max(basis.target_length[0] ** 2, floor))
        if size < rules.min_size or size > incumbents.rank[0] or rss < (1 - TIE) * floor:
            length = 0.0
        elif incumbents.ties[size] <= 0:
            length = length * (1 - TIE) if (1 + TIE) * floor < rss < np.inf else 0.0
        elif length < ABSOLUTE_MARGIN:
            length = NEARLY_EXACT
        else:
            length = length * (1 + RELATIVE_MARGIN) + ABSOLUTE_MARGIN
        incumbents.limits[size] = length**2
