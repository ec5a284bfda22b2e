"""Damage is an error to readers, is found by `verify`, and is repaired."""

import os
import shutil

import numpy as np
import pytest

import termsift
from forked import Forked, finished, killed_at
from gated import GatedStudy
from small_studies import assert_same_bits, narx
from termsift import TermsiftError
from termsift.store.files import LocalFiles
from termsift.store.metadata import read_spare, write_metadata
from termsift.store.store import open_store
from termsift.store.stored_study import stored_study

pytestmark = pytest.mark.usefixtures("small_chunks")


def flip(path, place=None):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 if place is None else place] ^= 1
    path.write_bytes(content)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-5])


def delete(path):
    path.unlink()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    x = np.random.default_rng(0).normal(size=(3, 40))
    data = {"file": {"y": x[0] + x[1], "a": x[1], "b": x[2]}, "output": "y"}
    out = tmp_path_factory.mktemp("damage") / "out"
    study = {"replications": 30, "data": data, "methods": {"ols": {}}}
    return out, termsift.run(study, out).load()


@pytest.mark.parametrize("harm", [flip, truncate, delete])
@pytest.mark.parametrize(
    "pattern",
    [
        "coefficient/c/0/0/0",
        "status/c/0/0",
        "completed/0-0.json",
        "zarr.json",
        "rss/zarr.json",
        "term/c/0",
        "resolved/revision/c/0/0",
        "resolved/settings/c/0",
        "measured/*/c/0/0",
    ],
)
def test_any_file(original, tmp_path, pattern, harm):
    out = shutil.copytree(original[0], tmp_path / "out")
    (path,) = out.glob(pattern)
    harm(path)
    with pytest.raises(TermsiftError, match="verify --repair"):
        termsift.open_results(out).load()
        stored_study(open_store(out))
    fault = (path.relative_to(out).as_posix(), "missing" if harm is delete else "damaged")
    assert termsift.verify(out, repair=True) == [fault]
    assert termsift.verify(out) == []
    assert_same_bits(termsift.open_results(out), original[1])


@pytest.mark.parametrize("harm", [flip, delete])
@pytest.mark.parametrize("name", ["_termsift/manifest.json", "_termsift/skeleton.zip"])
def test_either_copy_of_the_description_restores_the_other(original, tmp_path, name, harm):
    out = shutil.copytree(original[0], tmp_path / "out")
    harm(out / name)
    assert [fault.file for fault in termsift.verify(out, repair=True)] == [name]
    assert (out / name).read_bytes() == (original[0] / name).read_bytes()


def test_a_repair_never_writes_outside_the_store(original, tmp_path):
    files = LocalFiles(shutil.copytree(original[0], tmp_path / "out"))
    write_metadata(files, read_spare(files) | {"../outside": b"x"})
    (tmp_path / "outside").unlink()
    with pytest.raises(TermsiftError):
        termsift.verify(files.root, repair=True)
    assert not (tmp_path / "outside").exists()


def test_every_byte_of_a_record_is_checked(original, tmp_path):
    out = shutil.copytree(original[0], tmp_path / "out")
    store, record = open_store(out), out / "completed/0-0.json"
    for place in range(record.stat().st_size):
        flip(record, place)
        with pytest.raises(TermsiftError, match="damaged"):
            store.records()
        flip(record, place)


def test_an_older_version_of_a_file_is_damage(tmp_path):
    """As when a store is copied while it is being extended. The file's own checksum is right."""
    termsift.run(narx(replications=10), tmp_path)
    older = (tmp_path / "rss/c/0/0").read_bytes()
    termsift.run(narx(replications=20), tmp_path)
    (tmp_path / "rss/c/0/0").write_bytes(older)
    with pytest.raises(TermsiftError, match="rss/c/0/0 is damaged"):
        termsift.open_results(tmp_path).rss.load()


@pytest.mark.parametrize("pattern", ["status/c/0/*", "completed/0-*"])
def test_repair_keeps_the_marks_of_a_precision(tmp_path, pattern):
    study = narx(replications=150, precision={"standard_error": 0.07, "at_least": 20})
    clean = termsift.run(study, tmp_path).load()
    assert (clean.status == 4).sum() > 50
    for path in tmp_path.glob(pattern):
        flip(path)
    termsift.verify(tmp_path, repair=True)
    assert_same_bits(termsift.open_results(tmp_path), clean)


def test_the_command_repairs_one_chunk_of_a_users_function(tmp_path, no_sample):
    gated, out = GatedStudy(tmp_path), tmp_path / "out"
    termsift.run(gated.file, out, workers=1)
    flip(out / "rss/c/0/1")
    gated.calls()
    code, output = finished("verify", out)
    assert (code, output.splitlines()[0]) == (1, "damaged: rss/c/0/1")
    code, output = finished("verify", out, "--repair")
    assert code == 1 and "--study" in output
    assert finished("verify", out, "--repair", "--study", gated.file, "--workers", 1)[0] == 0
    assert gated.calls() == open_store(out).grid.column_length
    assert_same_bits(termsift.open_results(out), gated.clean)


@pytest.mark.skipif(os.name != "posix", reason="needs signals and process groups")
@pytest.mark.parametrize("harmed", ["rss/c/1/0", "completed/0-0.json"])
def test_a_repair_that_is_killed_is_never_taken_for_finished(tmp_path, harmed):
    start, out = tmp_path / "start", tmp_path / "out"
    clean = termsift.run(narx(methods={"fsp": {}, "ols": {}}), start).load()
    flip(start / harmed)

    def attempt(step):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(start, out)
        with Forked(killed_at, step, out, "verify", out, repair=True) as process:
            process.wait()
            return process.output().splitlines()

    steps = attempt(None)
    last = max(step for step, path in enumerate(steps) if "status" in path)
    for step in np.linspace(1, last, 7, dtype=int).tolist():
        attempt(step)
        assert termsift.verify(out, repair=True)
        assert termsift.verify(out) == []
        assert_same_bits(termsift.open_results(out), clean)
