"""Get the store for a run: a new one, or one that the same study has begun."""

from termsift.running.drift import check_same_numbers
from termsift.running.failures import check_user_functions
from termsift.running.interrupts import interruptibly
from termsift.running.plan import missing_work
from termsift.running.resources import check_chunk_count, check_room
from termsift.store.creation import new_grid, new_skeleton, precision_table, revised_skeleton
from termsift.store.files import Files
from termsift.store.location import Location, files_at
from termsift.store.locks import locked
from termsift.store.matching import as_stored, is_tighter
from termsift.store.skeleton import SUBJECT, is_begun, whole_skeleton, write_skeleton
from termsift.store.store import Store
from termsift.store.writing import clear_marks
from termsift.study.study import Study


def open_run(study: Study, out: Location | None, computes: bool = True) -> tuple[Study, Store]:
    """The study in the store's order, and the store with room for it.

    Every check comes before the first write, so a refusal changes nothing.
    """
    files, label = files_at(out), "memory" if out is None else str(out)
    wanted = study.heading.replications
    surely_needed = min(study.precision.at_least, wanted) if study.precision else wanted
    if not is_begun(files, label):
        check_room(study, surely_needed * len(study.experiments), files)
        check_chunk_count(new_grid(study), wanted)
        if computes:
            interruptibly(check_user_functions, study)
        if store := _created(study, files, label):
            return study, store
    store = Store(files, label)
    study, records = as_stored(study, store), store.records()
    check_chunk_count(store.grid, wanted)
    if any(missing_work(store.grid, records, wanted)) or _is_tightened(study, store):
        missing = missing_work(store.grid, records, surely_needed)
        check_room(study, sum(plan.size for plan in missing), files)
        if computes:
            interruptibly(check_same_numbers, study, store, records)
            interruptibly(check_user_functions, study)
    if wanted > store.replications or _is_tightened(study, store) or not store.skeleton.is_settled:
        store = _revised(study, files, label)
    return study, store


def _created(study: Study, files: Files, label: str) -> Store | None:
    """None if another run has made one first."""
    skeleton = new_skeleton(study)
    with locked(files, SUBJECT):
        if is_begun(files, label):
            return None
        write_skeleton(files, skeleton)
        return Store(files, label)


def _is_tightened(study: Study, store: Store) -> bool:
    return is_tighter(precision_table(study), store.attributes["precision"])


def _revised(study: Study, files: Files, label: str) -> Store:
    with locked(files, SUBJECT):
        store = Store(files, label)  # as it is now, since another run may have revised it
        precision = store.attributes["precision"]
        if _is_tightened(study, store):
            precision = precision_table(study)
            for chunk in store.recorded_chunks():
                clear_marks(store, chunk)
        skeleton = whole_skeleton(files, label)
        write_skeleton(files, revised_skeleton(skeleton, study.heading.replications, precision))
        return Store(files, label)
