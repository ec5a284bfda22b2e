"""A long study must not wait for the garbage collector to give its arrays back."""

import gc

import numpy as np
import pytest

import termsift
from small_studies import narx


def bytes_held_by_cycles(work):
    work()  # loading the kernels leaves garbage once
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        work()
        gc.collect()
        held = {id(x): x for x in gc.get_referents(*gc.garbage) if isinstance(x, np.ndarray)}
        return sum(array.nbytes for array in held.values())
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


@pytest.mark.parametrize(("algorithm", "replications"), [("ols", 5000), ("exchange", 20)])
def test_no_cycle_of_references_holds_a_studys_arrays(tmp_path, algorithm, replications):
    study = narx(methods={algorithm: {}}, system__measurement_noise={"snr_db": 20})
    stores = iter([tmp_path / "first.zarr", tmp_path / "second.zarr"])

    def run():
        termsift.run(study, next(stores), replications=replications, workers=1)

    assert bytes_held_by_cycles(run) < 20_000
