"""What a scheduler and the store cost, against the work that they hand out or hold.

A ratio is the number of workers that one scheduler, or one stream of writes, could keep busy.
"""

import tempfile
import time
from pathlib import Path
from unittest import mock

from benchmarks.harness import Row, duration
from termsift.clusters.live import local_processes
from termsift.running import distributed, schedulers
from termsift.running.graph import Cell, Computed, compute_block, write_chunk
from termsift.running.opening import open_run
from termsift.running.plan import BLOCK_SECONDS, Piece, blocks_of, missing_work
from termsift.running.progress import Progress
from termsift.store.grid import Chunk
from termsift.study.study import load_study

STUDY = Path(__file__).with_name("narx-million.toml")
REPLICATIONS = 20_000_000  # that are scheduled, with blocks that do nothing


def measure():
    study = load_study(STUDY, REPLICATIONS)
    with tempfile.TemporaryDirectory() as folder:
        _, store = open_run(study, folder)
        cell = Cell(study.experiments[0], study.term_places(0))
        rows = store.grid.column_length
        writes, work = [], []
        for chunk in (Chunk(0, column) for column in range(3)):
            began = time.perf_counter()
            block = compute_block(
                7, (Piece(0, (0,), store.grid.replications(chunk, REPLICATIONS)),), [cell]
            )
            work.append(time.perf_counter() - began)
            write_chunk(store, chunk, block)
            writes.append(time.perf_counter() - began - work[-1])
        yield _row(f"write a chunk of {len(store.chunk_shapes)} variables", min(writes), min(work))

        plans = missing_work(store, REPLICATIONS)

        def cost_and_work(scheduler, block_seconds):
            """For one block. The cost is CPU time in this process, which has the scheduler."""
            blocks = sum(len(blocks_of(plan, study, block_seconds)) for plan in plans)
            began = time.process_time()
            scheduler.compute(study, store, plans, Progress())
            return (time.process_time() - began) / blocks, REPLICATIONS / blocks * min(work) / rows

        threads = schedulers.Threads(2, _nothing())
        yield _row("a block on threads", *cost_and_work(threads, BLOCK_SECONDS))
        with (
            mock.patch.object(distributed, "compute_with", _nothing()),
            local_processes(1, False) as live,
        ):
            yield _row(
                "a block on a live cluster", *cost_and_work(live, distributed.REMOTE_BLOCK_SECONDS)
            )


def _nothing():
    return lambda *arguments: Computed([], {})


def _row(name, cost, work):
    return Row(name, duration(cost), f"its work: {duration(work)}", work / cost, "none", True)
