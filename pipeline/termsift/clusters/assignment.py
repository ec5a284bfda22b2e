"""Share the missing chunks among an array's tasks, and run one task's share."""

import dataclasses
import heapq
import pickle
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import cloudpickle
import numpy as np

from termsift.running.plan import ChunkPlan
from termsift.running.progress import shown_progress
from termsift.running.resources import explaining_full_disk
from termsift.running.run import complete
from termsift.running.schedulers import threads_for
from termsift.running.workers import check_software, examine
from termsift.store.environment import environment
from termsift.store.grid import Chunk, Grid
from termsift.store.store import Store
from termsift.study.study import Study
from termsift.study.sweep import Sweep
from termsift_tasks.errors import located


def share_out(
    study: Study, grid: Grid, missing: Iterable[ChunkPlan], jobs: int
) -> list[set[Chunk]]:
    """Each task's chunks, about equal in cost. There may be fewer tasks than `jobs`."""
    seconds = np.array([experiment.seconds() for experiment in study.experiments])
    costs: defaultdict[Chunk, float] = defaultdict(float)
    for chunk, done, wanted in missing:
        costs[_unit(study, chunk)] += (wanted - done) @ seconds[grid.cells(chunk.group).ravel()]
    shares: list[set[Chunk]] = [set() for _ in range(min(jobs, len(costs)))]
    loads = [(0.0, task) for task in range(len(shares))]
    for unit in sorted(costs, key=costs.__getitem__, reverse=True):
        load, task = loads[0]
        shares[task].add(unit)
        heapq.heapreplace(loads, (load + costs[unit], task))
    return shares


def write_assignment(
    path: Path, study: Study, store: Store, shares: list[set[Chunk]], cores: int
) -> None:
    """The study goes by value, so a later edit of its file or functions cannot reach the tasks."""
    labels = {key: values.tolist() for key, values in study.sweep.labels.items()}
    work = (dataclasses.replace(study, sweep=Sweep(labels)), store, shares, cores)
    path.write_bytes(pickle.dumps((environment(), cloudpickle.dumps(work))))


def run_task(path: Path, number: int) -> None:
    expected, work = pickle.loads(path.read_bytes())
    with located(f"Task {number}"):
        check_software(expected)
        study, store, shares, cores = pickle.loads(work)
        examine(expected, store)
    scheduler, share = threads_for(study, cores), shares[number - 1]
    with shown_progress(study.heading.name) as shown, explaining_full_disk(store.label):
        complete(study, store, scheduler, shown, lambda chunk: _unit(study, chunk) in share)


def _unit(study: Study, chunk: Chunk) -> Chunk:
    """Where a cell stops depends on all its replications, so one task then has its whole group."""
    return Chunk(chunk.group, 0) if study.precision else chunk
