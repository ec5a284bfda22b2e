"""Both routes on a real Grid Engine, against a run on this machine's threads."""

import os
import shlex
import sys
from pathlib import Path

import pytest

import termsift
from batch_systems import AWKWARD
from forked import PATIENCE, finished, until
from gated import GatedStudy
from small_studies import assert_same_bits, narx
from termsift.clusters.systems import JobState

pytestmark = pytest.mark.usefixtures("small_chunks")

# Grid Engine does not pass on the environment.
SETUP = "export " + shlex.join(
    f"{name}={os.environ.get(name, '')}" for name in ("NUMBA_CACHE_DIR", "PYTHONPATH")
)


def test_an_array_is_deleted_midway_and_submitted_again(grid_engine, tmp_path, no_sample):
    gated, out = GatedStudy(tmp_path), tmp_path / AWKWARD.replace("$", "") / "out.zarr"
    submit = ("submit", gated.file, "--out", out, "--cluster", "sge", "--jobs", 2, "--setup", SETUP)
    gated.hold_after(170)
    code, output = finished(*submit, "--time", "10m", "--queue", "main", "--memory", "200MB")
    assert code == 0, output
    until(lambda: termsift.status(out).done)
    gated.held()
    (submission,) = termsift.status(out).submissions
    code, output = finished(*submit)
    assert code == 1 and f"qdel {submission.job_id}" in output
    grid_engine.call("qdel", submission.job_id)
    until(lambda: not grid_engine.jobs())
    gated.release(), gated.calls()

    missing = termsift.status(out).missing
    assert 0 < missing < 300
    code, output = finished(*submit, "--memory", "200MB", "--wait")
    assert code == 0, output
    assert gated.calls() == missing
    assert_same_bits(termsift.open_results(out), gated.clean)
    assert not [*tmp_path.rglob("[ef]"), *Path.cwd().glob("[ef]")]


def test_a_live_cluster(grid_engine, tmp_path):
    gated, out = GatedStudy(tmp_path), tmp_path / "out"
    run = ("run", gated.file, "--out", out, "--cluster", "sge", "--jobs", "1", "--setup", SETUP)
    grid_engine.call(
        "inside", sys.executable, "-m", "termsift", *run, "--interface", "lo", timeout=PATIENCE
    )
    assert_same_bits(termsift.open_results(out), gated.clean)
    until(lambda: not grid_engine.jobs())


def test_a_job_that_cannot_start_ends_the_wait(grid_engine, tmp_path):
    options = {"cluster": "sge", "jobs": 2, "memory": "200MB"}
    broken = f"-o {tmp_path}/absent/log"
    with pytest.raises(termsift.TermsiftError, match=r"(?s)not be started.*absent/log.*`qdel \d+`"):
        termsift.submit(narx(), tmp_path / "out", **options, directives=broken, wait=True)
    assert set(grid_engine.jobs()) == {"Eqw"}
    again = termsift.submit(narx(), tmp_path / "out", **options, directives="-h")
    assert again.state() is JobState.HELD


def test_a_job_is_warned_before_its_time_limit(grid_engine, tmp_path):
    note = tmp_path / "warned"
    setup = f"trap 'echo $NSLOTS > {note}; exit' USR1; sleep 1000 & wait"
    options = {"cluster": "sge", "jobs": 1, "cores": 2, "memory": "200MB", "setup": setup}
    with pytest.raises(termsift.TermsiftError, match="has ended with 60 replications missing"):
        termsift.submit(narx(), tmp_path / "out", **options, time="8s", wait=True)
    assert note.read_text() == "2\n"
