"""Get the store for a run: a new one, or one that this study or an earlier form of it has begun.

Every check comes before the first write, so a refusal changes nothing.
"""

import math
import shlex
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from termsift.running.checks import (
    check_chunk_count,
    check_room,
    check_user_functions,
    interruptibly,
)
from termsift.running.drift import drifted_methods
from termsift.running.plan import ChunkPlan, plan_chunks
from termsift.store.copying import Origin
from termsift.store.creation import new_grid, new_metadata, optimum_from, precision_table
from termsift.store.files import Location, files_at
from termsift.store.grid import Chunk, Grid
from termsift.store.locks import locked
from termsift.store.metadata import (
    METADATA_LOCK,
    is_begun,
    read_spare,
    whole_metadata,
    write_metadata,
)
from termsift.store.overlap import in_stored_order, overlap, refuse_any
from termsift.store.relayout import LEFTOVERS, lay_out_anew, remove_leftovers
from termsift.store.store import Replaced, Store
from termsift.store.writing import clear_marks, failed_rows, remove_drafts, reopen_failed
from termsift.study.study import Study
from termsift_tasks.arrays import Flags
from termsift_tasks.errors import TermsiftError, unknown

OVERSIZE = 8  # how many times too large chunks may be for a grown study before they are cut anew
ATTEMPTS = 20


@dataclass(frozen=True)
class Changes:
    """What a run may discard of a store's results. Asking twice has the effect of asking once."""

    recompute: Sequence[str] = ()  # methods, if they have changed
    drop: Sequence[str] = ()  # methods, or sweep values as KEY=VALUE, that the study no longer has
    retry_failed: bool = False

    def __post_init__(self) -> None:
        for name in ("recompute", "drop"):
            given = getattr(self, name)
            object.__setattr__(self, name, [given] if isinstance(given, str) else list(given or ()))


def open_run(
    study: Study,
    out: Location | None,
    changes: Changes | None = None,
    computes: bool = True,
) -> tuple[Study, Store]:
    """Return the study in the store's order, and the store with room for it."""
    files, label = files_at(out), "memory" if out is None else str(out)
    changes = _checked(changes, study)
    for note in study.notes:
        print(note, file=sys.stderr)
    if not is_begun(files, label):
        cells = len(study.experiments) - len(study.left_out)
        check_room(study, _surely_needed(study) * cells, files)
        check_chunk_count(new_grid(study), study.heading.replications)
        if computes:
            interruptibly(check_user_functions, study, tuple(range(len(study.methods))))
        contents = new_metadata(study, new_grid(study))
        with locked(files, METADATA_LOCK):
            if not is_begun(files, label):  # or else another run has just made it
                write_metadata(files, contents)
                return study, Store(files, label)
    for _ in range(ATTEMPTS):  # another run may change the store while this one checks it
        with suppress(Replaced):
            growth = _Growth(study, Store(files, label), changes, computes)
            remove_drafts(growth.store)
            if not growth.has_effect():
                return growth.study, growth.store
            with locked(files, METADATA_LOCK) as renew:
                if Store(files, label).metadata.checksums == growth.store.metadata.checksums:
                    return growth.study, growth.apply(renew)
    raise TermsiftError(f"Other runs keep changing {label}. Let them finish, then run again.")


def preview_run(
    study: Study, out: Location, changes: Changes | None = None
) -> tuple[Study, list[ChunkPlan]]:
    """Return the work that would be missing after `open_run`. Nothing is written."""
    files, changes = files_at(out), _checked(changes, study)
    if is_begun(files, str(out)):
        growth = _Growth(study, Store(files, str(out)), changes, computes=True)
        return growth.study, growth.plans(study.heading.replications)
    grid, wanted = new_grid(study), study.heading.replications
    check_chunk_count(grid, wanted)
    everything = np.ones((len(study.methods), 1, 1), bool)
    return study, plan_chunks(grid, grid.chunks(wanted), lambda chunk: everything, wanted)


class _Growth:
    """The step from what a store holds to what a study asks. Making one checks it."""

    def __init__(self, study: Study, store: Store, changes: Changes, computes: bool) -> None:
        self.study, self.store, self.changes = in_stored_order(study, store), store, changes
        study, found = self.study, overlap(self.study, store)
        refuse_any(
            f"{store.label} holds a different study. Choose another --out.", found.differences
        )
        if unasked := [name for name in found.left_out if name not in changes.drop]:
            raise TermsiftError(
                f"{store.label} holds results for {', '.join(unasked)}, which the study no longer "
                f"has. Put that back, or delete them with {_options('drop', unasked)}."
            )
        self._refuse_unasked(found.changed)
        # Fewer replications delete nothing.
        whole = study.with_replications(max(study.heading.replications, store.replications))
        self.origin = Origin(store, store.records(), whole, found.kept)
        has_work = bool(self.plans(study.heading.replications))
        if computes:
            has_work |= self._discard_drifted(found.changed, has_work)
        has_other_keys = list(store.labels) != list(study.sweep.keys)
        self.is_edited = (
            has_work or has_other_keys or bool(found.left_out) or self._has_other_needs()
        )
        study.needs.packages = store.attributes.get("packages", {}) | study.needs.packages
        if self.is_edited:
            self._check_resources(computes)

    def _discard_drifted(self, changed: Collection[str], has_work: bool) -> bool:
        """Keep no results that come out differently now, and return whether there are any.

        Args:
            changed: the methods whose settings have changed, which need no trial.
        """
        suspects = [name for name in self.changes.recompute if name not in changed]
        recomputes = has_work or bool(self.changes.recompute)
        drifted = interruptibly(drifted_methods, self.origin, suspects, recomputes)
        self._refuse_unasked(drifted)
        self.origin.kept[:, [self.study.methods.index(name) for name in drifted]] = -1
        for name in suspects:
            if name in self.store.methods and name not in drifted:
                print(f"{name!r} has not changed, so its results are kept.", file=sys.stderr)
        return bool(drifted)

    def _has_other_needs(self) -> bool:
        """Return whether an archive could not be made from what the store says of the study."""
        needs, attributes = self.study.needs, self.store.attributes
        if "files" not in attributes:
            return self.study.runs_user_code()
        return attributes["files"] != needs.files or bool(
            needs.text and not attributes["study_file"]
        )

    def has_effect(self) -> bool:
        is_unfinished = not self.store.metadata.is_settled or self.store.files.get(LEFTOVERS)
        return bool(self.is_edited or is_unfinished)

    def plans(self, replications: int) -> list[ChunkPlan]:
        grid = self._kept_grid() or self._new_grid
        check_chunk_count(grid, replications)

        def lacking(chunk: Chunk) -> Flags:
            pending = self.origin.rows(grid, chunk).pending
            if self.changes.retry_failed:
                pending |= self.origin.flags(grid, chunk, partial(failed_rows, self.store))[0]
            return pending

        return plan_chunks(grid, grid.chunks(replications), lacking, replications)

    def apply(self, renew: Callable[[], None]) -> Store:
        """Change the store to fit the study.

        The caller holds the metadata's lock.
        """
        store, files, whole = self.store, self.store.files, self.origin.study
        contents = whole_metadata(files, store.label)
        if not store.metadata.is_settled or read_spare(files) != contents:
            write_metadata(files, contents)
        remove_leftovers(store)
        if not self.is_edited:
            return Store(files, store.label)
        if grid := self._kept_grid():
            if store.attributes["precision"] != precision_table(whole):
                for chunk in store.recorded_chunks():
                    renew()
                    clear_marks(store, chunk)
            if (grown := new_metadata(whole, grid, store.separator, store.identity)) != contents:
                write_metadata(files, grown)
        else:
            lay_out_anew(self.origin, renew)
        store = Store(files, store.label)
        for chunk in store.recorded_chunks() if self.changes.retry_failed else ():
            renew()
            reopen_failed(store, chunk, self.study.heading.replications)
        return store

    @cached_property
    def _new_grid(self) -> Grid:
        return new_grid(self.study)

    def _kept_grid(self) -> Grid | None:
        """Return the store's grid, grown, if every stored file can stay as it is.

        That needs all that is new to come after the old.
        """
        study, store, old, new = self.study, self.store, self.store.grid, self._new_grid
        if (
            not store.format.is_current
            or store.has_older_scores
            or list(store.labels) != list(study.sweep.keys)
        ):
            return None
        shape = (*old.sweep_shape, store.method_count)
        corner = tuple(map(slice, shape))
        cells = np.arange(math.prod(old.sweep_shape)).repeat(store.method_count).reshape(shape)
        kept, optimum = (
            each.reshape(*study.sweep.shape, -1)[corner]
            for each in (self.origin.kept, optimum_from(study))
        )
        has_same_files = all(
            name in study.variables
            and study.variables[name].dtype == variable.dtype
            and (not variable.by or study.lengths[variable.by] == store.chunk_shapes[name][-1])
            for name, variable in store.variables.items()
        )
        fits = (
            study.methods[: store.method_count] == store.methods
            and np.array_equal(kept, cells)
            and np.array_equal(optimum.ravel(), store.optimum_from.ravel())
            and study.terms == store.terms
            and has_same_files
            and old.column_length <= OVERSIZE * new.column_length
            and math.prod(store.rows_shape)
            <= OVERSIZE * math.prod(new.group_shape) * new.column_length
        )
        return (
            replace(old, sweep_shape=study.sweep.shape, left_out=study.left_out) if fits else None
        )

    def _refuse_unasked(self, changed: dict[str, list[str]]) -> None:
        names = [name for name in changed if name not in self.changes.recompute]
        refuse_any(
            f"{self.store.label} holds results of a method that has changed since. Replace those "
            f"alone with {_options('recompute', names)}, or choose another --out.",
            (line for name in names for line in changed[name]),
        )

    def _check_resources(self, computes: bool) -> None:
        """Refuse if there is no room, or if a new method's function always fails.

        A new layout lies beside the old one for a moment.
        """
        study, origin = self.study, self.origin
        pieces = (piece for plan in self.plans(_surely_needed(study)) for piece in plan.pieces)
        rows = sum(len(piece.methods) * len(piece.replications) for piece in pieces)
        done = np.zeros(self.store.method_count + 1, np.int64)  # and none for a new method, at -1
        for record in origin.records.values():
            done[:-1] += self.store.rows(record).done.sum(axis=(1, 2))
        kept = done[origin.methods] * (origin.kept >= 0).any(axis=0)
        rows += 0 if self._kept_grid() else kept.sum()
        check_room(study, int(rows) // len(study.methods), self.store.files)
        if computes and not kept.all():
            interruptibly(check_user_functions, study, tuple(np.flatnonzero(kept == 0).tolist()))


def _checked(changes: Changes | None, study: Study) -> Changes:
    changes = changes or Changes()
    for name in changes.recompute:
        if name not in study.methods:
            raise unknown("method", name, study.methods)
    for name in set(changes.drop) & set(study.methods):
        raise TermsiftError(f"The study still has the method {name!r}. Take it out, to drop it.")
    return changes


def _surely_needed(study: Study) -> int:
    wanted = study.heading.replications
    return min(study.precision.at_least, wanted) if study.precision else wanted


def _options(option: str, names: list[str]) -> str:
    return " ".join(f"--{option} {shlex.quote(name)}" for name in names)
