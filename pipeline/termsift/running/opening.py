"""Get the store for a run: a new one, or one that the same study has begun."""

from zarr.core.sync import sync
from zarr.storage import LocalStore

from termsift.running.resources import check_room
from termsift.store.creation import create_store
from termsift.store.location import Location, open_backend
from termsift.store.store import Store
from termsift.store.stored_study import differences
from termsift.study.study import Study
from termsift_tasks.errors import TermsiftError

DIFFERENCES_SHOWN = 10


def store_for(study: Study, out: Location | None) -> Store:
    backend, label = open_backend(out), "memory" if out is None else str(out)
    folder = backend.root if isinstance(backend, LocalStore) else None
    wanted, cells = study.heading.replications, len(study.experiments)
    if sync(backend.is_empty("")):
        check_room(study, wanted * cells, folder)
        return create_store(backend, label, study)
    store = Store(backend, label)
    if lines := differences(store, study):
        raise TermsiftError(
            f"{label} holds a different study. Choose another --out.\n  "
            + "\n  ".join(lines[:DIFFERENCES_SHOWN])
        )
    if wanted > store.replications:
        check_room(study, (wanted - store.replications) * cells, folder)
        store.extend(wanted)
    return store
