"""Whatever stops a run, the resume ends in the bits of a clean one."""

import functools
import os
import random
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

import termsift
from forked import Forked, command_line, killed_at, run
from gated import GatedStudy
from small_studies import assert_same_bits, narx
from termsift.running import graph

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="needs signals and process groups"),
    pytest.mark.usefixtures("small_chunks"),
]


def study(replications):
    return narx(replications=replications, sweep={"sd": [0.1, 0.3]}, system__noise__sd="$sd")


def assert_finished_rows_are_clean(out, clean):
    results = termsift.open_results(out).drop_vars("seconds")
    is_done = results.status.values == 1
    for name, stored in results.items():
        if "replication" in stored.dims:
            expected = clean[name].values[:, :, : is_done.shape[-1]]
            np.testing.assert_array_equal(stored.values[is_done], expected[is_done])


def assert_complete(out, clean):
    assert_same_bits(termsift.open_results(out), clean)
    assert_same_bits(xr.open_zarr(out, consolidated=False), clean.drop_vars("replication"))
    assert termsift.verify(out) == []
    assert not list(out.rglob("*.partial"))


@pytest.mark.parametrize(("before", "after"), [(0, 45), (25, 60)], ids=["new", "extended"])
def test_sigkill_at_ten_random_moments(tmp_path, before, after):
    start, out, clean = tmp_path / "start", tmp_path / "out", termsift.run(study(after))
    start.mkdir()
    if before:
        termsift.run(study(before), start)

    def attempt(step):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(start, out)
        with Forked(killed_at, step, out, "run", study(after), out, workers=2) as process:
            return process.wait(), process.output().splitlines()

    _, steps = attempt(None)
    laid_out = max(i for i, path in enumerate(steps) if "manifest" in path) + 1
    seed = int(os.environ.get("KILL_SEED", 1))
    draw = random.Random(seed + before).sample
    for step in draw(range(laid_out), 4) + draw(range(laid_out, len(steps) - 10), 6):
        assert attempt(step)[0] == -signal.SIGKILL
        if (out / "_termsift/skeleton.zip").exists():
            assert termsift.status(out).done >= 2 * before
            assert_finished_rows_are_clean(out, clean)
        termsift.run(study(after), out)
        assert_complete(out, clean)


@pytest.mark.parametrize("counts", [(90, 90), (25, 110, 70)])
def test_simultaneous_runs_lose_no_rows(tmp_path, counts):
    out = tmp_path / "out"
    processes = [Forked(run, study(count), out) for count in counts]
    for process in processes:
        with process:
            assert process.wait() == 0, process.output()
    assert_complete(out, termsift.run(study(max(counts))))


@pytest.mark.parametrize(("workers", "number"), [(1, signal.SIGTERM), (2, signal.SIGINT)])
def test_an_interrupt_does_not_wait_for_a_block(tmp_path, workers, number, no_sample):
    gated, out = GatedStudy(tmp_path), tmp_path / "out"
    gated.hold_after(150)
    with Forked(command_line, "run", gated.file, "--out", out, "--workers", workers) as process:
        gated.held(workers)
        process.signal(number)
        assert process.wait() == 128 + number
        process.wait_for_its_children()
        assert "Run the same command to continue" in process.output()
        assert "Traceback" not in process.output()
    gated.release(), gated.calls()
    missing = termsift.status(out).missing
    assert 150 <= missing < 250
    termsift.run(gated.file, out, workers=1)
    assert gated.calls() == missing
    assert_complete(out, gated.clean)


def test_ctrl_c_does_not_wait_for_the_compiler(tmp_path):
    cache = tmp_path / "cache"
    words = [sys.executable, "-m", "termsift", "run", "ga-polynomial"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    # A shell's background job, as pytest may be, passes SIGINT on as ignored.
    listening = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        words, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, preexec_fn=listening
    ) as process:
        assert b"Compiling" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert b"Run the same command" in process.stderr.read()
    assert process.returncode == 130
    assert not list(cache.glob("genetic*/*"))


def test_a_killed_worker_process(tmp_path):
    gated, out = GatedStudy(tmp_path), tmp_path / "out"
    gated.hold_after(150)
    with Forked(command_line, "run", gated.file, "--out", out, "--workers", 2) as process:
        os.kill(gated.held(2)[0], signal.SIGKILL)
        assert process.wait() == 1
        assert "A worker process died" in process.output()
        assert "Traceback" not in process.output()
    gated.release()
    termsift.run(gated.file, out, workers=1)
    assert_complete(out, gated.clean)


def test_a_chunk_that_takes_long_is_saved_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "SAVE_SECONDS", 0)
    monkeypatch.setattr("termsift.store.grid.CHUNK_BYTES", 10**7)
    gated, out = GatedStudy(tmp_path, replications=100), tmp_path / "out"
    gated.hold_after(55)
    with ThreadPoolExecutor(1) as pool:
        results = pool.submit(termsift.run, gated.file, out, workers=1)
        try:
            gated.held()
            assert 40 <= termsift.status(out).done <= 55
        finally:
            gated.release()
    assert_same_bits(results.result(), gated.clean)
    assert len(list(out.glob("completed/0-*"))) == 1


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("free", [150_000, 600_000], ids=["while laying out", "midway"])
def test_a_full_disk(small_disk, free):
    """Each small file takes a whole page, which the estimate before the run does not count."""
    out, ballast = small_disk / "out", small_disk / "ballast"
    ballast.write_bytes(bytes(shutil.disk_usage(small_disk).free - free))
    with pytest.raises(termsift.TermsiftError, match=r"No space left.*Finished work is kept"):
        termsift.run(study(120), out, workers=1)
    clean = termsift.run(study(120))
    assert_finished_rows_are_clean(out, clean)
    assert (termsift.status(out).done > 0) == (free > 200_000)
    ballast.unlink()
    termsift.run(study(120), out)
    assert_complete(out, clean)
