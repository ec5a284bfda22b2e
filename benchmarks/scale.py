"""Ten million replications against one million: memory, rate and files."""

import os
import tempfile
from pathlib import Path

import numpy as np

import termsift
from benchmarks.harness import Row, megabytes, python_process, same_answer, within

STUDY = Path(__file__).with_name("narx-million.toml")
MOST_FILES = 20_000
SAME_RATE = 0.9


def measure():
    fewer = int(os.environ.get("TERMSIFT_SCALE_REPLICATIONS", 1_000_000))
    more = 10 * fewer
    with tempfile.TemporaryDirectory() as folder:
        stores = {count: Path(folder, f"{count}.zarr") for count in (1, 2, fewer, more)}
        # The first run compiles. The second measures the start-up, which is no part of a rate.
        _, start, small, large = (
            python_process("-m", "termsift", "run", STUDY, "--replications", count, "--out", out)
            for count, out in stores.items()
        )
        rss = [termsift.open_results(stores[n]).rss[:, :fewer].values for n in (fewer, more)]
        same_answer(np.array_equal(*rss), "the replications that both runs have")
        same_answer(termsift.status(stores[more]).done == more, "the number of replications")
        files = sum(1 for _ in stores[more].rglob("*"))

    work, reference = f"{more:,} replications", f"{fewer:,}"
    yield within(f"{work}: memory", large.peak_bytes, reference, small.peak_bytes, 1.3, megabytes)
    rate, base = more / (large.seconds - start.seconds), fewer / (small.seconds - start.seconds)
    against, ratio = f"{reference}: {base:,.0f} a second", rate / base
    yield Row(
        f"{work}: rate",
        f"{rate:,.0f} a second",
        against,
        ratio,
        f"≥ {SAME_RATE}",
        ratio >= SAME_RATE,
    )
    limit = f"limit: {MOST_FILES:,}"
    yield Row(
        f"{work}: files and folders",
        f"{files:,}",
        limit,
        files / MOST_FILES,
        "< 1",
        files < MOST_FILES,
    )
