"""`reproduce`: compute an archive's results again, and say whether they agree."""

import contextlib
import secrets
import sys
import tempfile
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from termsift.archiving.contents import STORE, STUDY, is_safe, unpack
from termsift.compiling import usable_cores
from termsift.running.agreement import Level, Recomputed
from termsift.running.graph import one_thread
from termsift.running.progress import shown_progress
from termsift.settings import check
from termsift.store.environment import changes_since, environment
from termsift.store.files import Location, files_at
from termsift.store.integrity import as_runs, environments_in
from termsift.store.reading import cell_names
from termsift.store.store import Store
from termsift.store.stored_study import code_named, in_words, study_from
from termsift.study.study import Study
from termsift.study.watching import file_digest
from termsift_tasks.arrays import Ints
from termsift_tasks.errors import TermsiftError, located
from termsift_tasks.ranges import Count, Seed, Workers

USUAL_SAMPLE = 10
TASK_SECONDS = 0.5
OUTCOMES = ("identical", "rounding", "different", "timed_out")  # the first three are `Level`'s
DIFFERENCES_SHOWN = 5

Verdict = Literal["identical", "rounding", "different"]


@dataclass(frozen=True)
class Reproduction:
    """How far an archive's results agree with those computed here.

    Attributes:
        verdict: `"identical"` if every run has the stored bits; `"rounding"` if all whole numbers
            are equal, and the others within 1e-6 of their variable's largest value; or else
            `"different"`.
        explanation: the verdict in words, with the first differences and what has changed in the
            software.
        counts: by method, the runs that are `identical`, equal to `rounding` or `different`, and
            those that could not be compared because a function `timed_out`.
        seed: draws the same sample again.
    """

    verdict: Verdict
    explanation: str
    counts: pd.DataFrame
    seed: int


def reproduce(
    path: Location,
    run_code: bool = False,
    sample: int | None = USUAL_SAMPLE,
    seed: int | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Reproduction:
    """Check an archive's files, and compute some or all of its replications again.

    It is unpacked into a temporary folder, which is the current one meanwhile.

    Args:
        path: the zip file that `archive` wrote, or the folder that it was unpacked into.
        run_code: import and run the functions that the study names. Without it, an archive that
            has any is refused with their names.
        sample: how many replications to draw from each cell. None takes all.
        seed: of that draw. The default is a new one, which the author cannot have foreseen.
        workers: threads to use. The default is one for each core.
        progress: show a progress bar.

    Returns:
        A `Reproduction`.

    Examples:
        >>> study = {"preset": "samad", "methods": {"ols": {}}}
        >>> results = termsift.run(study, "samad.zarr", replications=100)
        >>> packed = termsift.archive("samad.zarr", "samad.zip")
        >>> termsift.reproduce("samad.zip").verdict
        'identical'
    """
    sample = sample if sample is None else check("sample", sample, Count)
    seed = secrets.randbelow(10**6) if seed is None else check("seed", seed, Seed)
    workers = usable_cores() if workers is None else check("workers", workers, Workers)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        root = Path(temporary).resolve()
        names = unpack(Path(path).expanduser(), root)
        store, folder = Store(files_at(root / STORE), f"{path}/{STORE}"), root / STUDY
        _check_against_store(store, folder)
        _ask_for_code(code_named(store.settings), names, run_code)
        folder.mkdir(exist_ok=True)
        with contextlib.chdir(folder):
            with located("Install what its requirements.txt lists, or ask its author about this"):
                cells = list(map(_without_fingerprints, store.settings))
                study = study_from([store], store.labels, cells, folder)
            tally, tasks = _Tally(store), list(_tasks(store, study, sample, seed))
            with shown_progress(study.heading.name, progress) as shown, one_thread():
                shown.start(sum(len(numbers) for _, numbers in tasks), 0)
                for cell, numbers, found in _computed(store, study, tasks, workers):
                    tally.add(cell, numbers, *found)
                    shown.advance(len(numbers))
            return tally.reproduction(folder, seed)


def _check_against_store(store: Store, folder: Path) -> None:
    """Refuse a file that is not the one that the results were made with.

    The store has digests too, which an edit of the list of contents leaves as they are.
    """
    for key, digest in store.attributes.get("files", {}).items():
        if is_safe(key) and file_digest(folder / key) not in (None, digest):
            raise TermsiftError(
                f"{key!r} is not the file that the results were made with. Nothing was run. Ask "
                "for a new archive."
            )


def _ask_for_code(code: list[str], files: list[str], is_allowed: bool) -> None:
    modules = in_words(name for name in files if name.endswith(".py"))
    held = f" It holds the modules {modules}." if modules else ""
    if code and not is_allowed:
        raise TermsiftError(
            f"The archive would run {in_words(code)}.{held} If you trust that code, add --run-code."
        )
    if code and held:
        print(f"The archive holds the modules {modules}.", file=sys.stderr)


def _without_fingerprints(tables: Any) -> Any:
    """Drop the functions' fingerprints, which depend on Python's version.

    The results will show whether the code is the same.
    """
    if not isinstance(tables, dict):
        return tables
    plain = {key: _without_fingerprints(value) for key, value in tables.items()}
    if isinstance(name := plain.get("function"), str) and "#" in name:
        plain["function"] = name.partition("#")[0] + "#"
    return plain


def _tasks(store: Store, study: Study, sample: int | None, seed: int) -> Iterator[tuple[int, Any]]:
    """Yield pairs of a cell and some of its finished replications that lie in one chunk."""
    runs: dict[int, list[range]] = {}
    for chunk, record in store.records().items():
        first = chunk.column * store.grid.column_length
        done = np.logical_or.reduce(store.rows(record).done)
        for cell, is_done in zip(store.grid.slots(chunk.group).tolist(), done, strict=True):
            ends = [first + end for end in as_runs(is_done)]
            runs.setdefault(cell, []).extend(map(range, ends[::2], ends[1::2], strict=False))
    generator = np.random.default_rng(seed)
    for cell, spans in sorted(runs.items()):
        starts, parts = np.cumsum([0, *map(len, spans)]), list[Any](spans)
        if sample and sample < starts[-1]:
            drawn = np.sort(generator.choice(starts[-1], sample, replace=False))
            split = np.split(drawn, np.searchsorted(drawn, starts[1:-1]))
            parts = [r - s + span.start for r, s, span in zip(split, starts, spans, strict=False)]
        size = max(int(TASK_SECONDS / study.experiments[cell].seconds()), 1)
        yield from ((cell, part[i : i + size]) for part in parts for i in range(0, len(part), size))


def _computed(
    store: Store, study: Study, tasks: list[tuple[int, Any]], workers: int
) -> Iterator[tuple[int, Any, tuple[Ints, dict[str, Any]]]]:
    pool, started = ThreadPoolExecutor(workers), deque[tuple[int, Any, Future[Any]]]()
    try:
        for index, (cell, numbers) in enumerate(tasks):
            started.append((cell, numbers, pool.submit(_outcomes, store, study, cell, numbers)))
            while len(started) > (2 * workers if index + 1 < len(tasks) else 0):
                cell, numbers, future = started.popleft()
                yield cell, numbers, future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _outcomes(store: Store, study: Study, cell: int, numbers: Any) -> tuple[Ints, dict[str, Any]]:
    """Return each run's place in `OUTCOMES` or -1, and where each variable differs."""
    again = Recomputed(store, cell, numbers, study.experiments[cell])
    then = environments_in([store.record(again.chunk) or []])
    is_older = any(earlier.get("termsift") != environment()["termsift"] for earlier in then)
    levels = {
        # Another release gave fewer variables.
        name: np.where(
            lacks & (name not in store.variables or (is_older and lacks.all())), 0, level
        )
        for name, level, lacks in again.levels()
    }
    outcomes = np.where(again.has_timed_out(), len(Level), np.max(list(levels.values()), axis=0))
    differing = {name: level == Level.DIFFERENT for name, level in levels.items()}
    return np.where(again.is_stored(), outcomes, -1), differing


class _Tally:
    def __init__(self, store: Store) -> None:
        self.store, self.cells = store, Counter[int]()
        self.counts = np.zeros((store.method_count, len(OUTCOMES)), np.int64)
        self.differences: list[str] = []
        self.names = cell_names({key: np.array(labels) for key, labels in store.labels.items()})

    def add(self, cell: int, numbers: Any, outcomes: Ints, differing: dict[str, Any]) -> None:
        self.cells[cell] += len(numbers)
        self.counts += (outcomes[..., None] == np.arange(len(OUTCOMES))).sum(axis=1)
        for method, row in np.argwhere(outcomes == Level.DIFFERENT)[:DIFFERENCES_SHOWN]:
            if len(self.differences) < DIFFERENCES_SHOWN:
                where = ", ".join(filter(None, [f"replication {numbers[row]}", self.names[cell]]))
                names = ", ".join(
                    name for name, differs in differing.items() if differs[method, row]
                )
                self.differences.append(f"{self.store.methods[method]!r} in {where}: {names}")

    def reproduction(self, folder: Path, seed: int) -> Reproduction:
        _, rounding, different, timed_out = self.counts.sum(axis=0).tolist()
        if not (compared := int(self.counts.sum()) - timed_out):
            raise TermsiftError("No run could be compared: there is none, or all timed out.")
        verdict: Verdict = "different" if different else "rounding" if rounding else "identical"
        cells = f" in {len(self.cells):,} cells" if len(self.cells) > 1 else ""
        runs = f"{compared:,} runs, from {self.cells.total():,} replications{cells},"
        lines = {
            "identical": [f"All {runs} agree with the archive bit for bit."],
            "rounding": [f"All {runs} agree with the archive to rounding."],
            "different": [f"{different:,} of {runs} differ from the archive:", *self.differences],
        }[verdict]
        if verdict != "identical":
            changes = changes_since(environments_in(self.store.records().values()), folder)
            lines.append(f"Here, {'; '.join(changes)}." if changes else "The software is the same.")
        index = pd.Index(self.store.methods, name="method")
        counts = pd.DataFrame(self.counts, index, list(OUTCOMES))
        return Reproduction(verdict, "\n  ".join(lines), counts, seed)
