"""Forward selection on a matrix, through `select`, beside fastcan."""

import numpy as np
import pandas as pd
from fastcan import FastCan

import termsift
from benchmarks.harness import faster, same_answer, side_by_side

LAYOUTS = {"C order": np.ascontiguousarray, "Fortran order": np.asfortranarray}
LAYOUTS["DataFrame"] = lambda table: pd.DataFrame(table).add_prefix("x")

# Rows, candidates, terms and the target.
SHAPES = [
    (500, 10, 4, 5),
    (1_000, 165, 10, 10),
    (10_000, 1_771, 20, 5),
    (1_000_000, 50, 10, 5),
    (200, 5_000, 10, 5),
]


def measure():
    rng = np.random.default_rng()
    for rows, candidates, terms, target in SHAPES:
        table = rng.normal(size=(rows, candidates))
        output = table[:, :terms] @ rng.uniform(0.5, 2, terms) + rng.normal(size=rows)
        for layout, arrange in LAYOUTS.items():
            work = f"{rows:,} × {candidates:,}, {terms} terms, {layout}"
            yield _row(work, arrange(table), output, terms, target)


def _row(work, table, output, terms, target):
    # FastCan centres the data, which is to force a constant.
    def ours():
        return termsift.select(table, output, "ols", constant="forced", n_terms=terms + 1)

    def theirs():
        return FastCan(terms, verbose=0).fit(table, output)

    same_answer(sorted(theirs().indices_ + 1) == ours().indices[1:].tolist(), work)
    our_time, their_time = side_by_side(ours, theirs, rounds=2 if table.size > 1e7 else 5)
    return faster(work, our_time, "FastCan", their_time, target)
