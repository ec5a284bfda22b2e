"""Archives: what they hold, that they reproduce elsewhere, and that no change passes."""

import hashlib
import json
import shutil
import sys
import tomllib
import zipfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import termsift
from small_studies import assert_same_bits, command, files_of, narx
from termsift import TermsiftError
from termsift.cli import app
from termsift.running import graph

FILES = {
    "mine.py": """
import os
from pathlib import Path

import numpy as np
from helpers.scores import strength

Path(os.environ.get("TEST_MARK", os.devnull)).write_text("imported")
FLOOR = float((Path(__file__).parent / "floor.txt").read_text())


def screen(X, y, rng):
    return np.argsort(-strength(X, y) - FLOOR)[: int(np.loadtxt("tables/count.txt"))]
""",
    "helpers/__init__.py": "",
    "helpers/scores.py": "from . import sign\n\ndef strength(X, y):\n    return sign.size(y @ X)\n",
    "helpers/sign.py": "size = abs\n",
    "floor.txt": "0",
    "tables/count.txt": "2",
    "paper.toml": """# The study of the paper.
replications = 4

[sweep]
snr = [1, 4]

[data]
file = "tables/design.csv"
output = "y"

[system]
coefficients = 2
pattern = "random"
snr = "$snr"

[methods.screen]
function = "mine:screen"

[methods.rival]
estimator = "sklearn.linear_model:Lasso"
alpha = 0.2
""",
}
PRIVATE = ("secrets.txt", "unrelated.py", "paper.zarr/notes.txt")


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    """The author's folder is gone by the time of the tests."""
    home, away = tmp_path_factory.mktemp("author"), tmp_path_factory.mktemp("post")
    for name, text in FILES.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)
    table = np.random.default_rng(0).normal(size=(40, 6))
    np.savetxt(home / "tables/design.csv", table, delimiter=",", header="y,a,b,c,d,e", comments="")
    ran = command("run", "paper.toml", "--replications", 6, "--workers", 1, cwd=home)
    assert ran.returncode == 0, ran.stderr
    for name in PRIVATE:
        (home / name).write_text("private")
    listed = termsift.archive(home / "paper.zarr", away / "paper.zip")
    home = home.rename(home.with_name("moved"))
    return away / "paper.zip", listed, home


def repacked(source, target, changes, relist=False):
    with zipfile.ZipFile(source) as old:
        files = {name: old.read(name) for name in old.namelist()} | changes
    if relist:
        contents = json.loads(files["contents.json"])
        for name, content in changes.items():
            contents["files"][name] = {
                "bytes": len(content),
                "sha256": hashlib.sha256(content).hexdigest(),
            }
        files["contents.json"] = json.dumps(contents)
    with zipfile.ZipFile(target, "w") as new:
        for name, content in files.items():
            new.writestr(name, content)
    return target


def test_it_packs_what_it_lists_and_nothing_else(packed):
    path, listed, _ = packed
    own = {f"study/{name}" for name in (*FILES, "tables/design.csv", "study.toml")} - {
        "study/paper.toml"
    }
    assert set(listed) == own | {"results.zarr/", "README.md", "requirements.txt", "contents.json"}
    with zipfile.ZipFile(path) as zipped:
        assert {n for n in zipped.namelist() if not n.startswith("results.zarr/")} < set(listed)
        assert not any(zipped.read(name) == b"private" for name in zipped.namelist())
        pins, text = (zipped.read(n).decode() for n in ("requirements.txt", "study/study.toml"))
    assert {f"{n}=={version(n)}" for n in ("scikit-learn", "joblib", "numba", "pandas")} < set(
        pins.split()
    )
    assert "pytest" not in pins and "termsift" not in pins
    assert "# The study of the paper." in text and tomllib.loads(text)["replications"] == 6


def test_it_reproduces_elsewhere_but_runs_code_only_on_request(packed, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_MARK", str(tmp_path / "mark"))
    shutil.copy(packed[0], tmp_path)
    with pytest.raises(TermsiftError, match=r"'mine:screen'.*study/helpers/sign.py.*--run-code"):
        termsift.reproduce(packed[0])
    assert not (tmp_path / "mark").exists()
    done = command("reproduce", "paper.zip", "--run-code", "--all", "--workers", 1, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "All 24 runs, from 12 replications in 2 cells, agree with the archive bit" in done.stdout
    assert "'mine:screen'" in done.stderr
    assert sorted(files_of(tmp_path)) == ["mark", "paper.zip"]


@pytest.mark.parametrize(
    "name",
    [
        "results.zarr/rss/c/0/0/0",
        "study/helpers/sign.py",
        "study/tables/design.csv",
        "study/floor.txt",
    ],
)
def test_a_changed_file_is_noticed_even_if_the_list_is_mended(packed, tmp_path, name):
    with zipfile.ZipFile(packed[0]) as zipped:
        changes = {name: zipped.read(name) + b"\n"}
    with pytest.raises(TermsiftError, match=f"'{name}' has been changed"):
        termsift.reproduce(repacked(packed[0], tmp_path / "a.zip", changes), run_code=True)
    with pytest.raises(TermsiftError, match=r"is not the file that|is damaged"):
        termsift.reproduce(
            repacked(packed[0], tmp_path / "b.zip", changes, True), True, 1, workers=1
        )


def test_a_changed_input_shows_in_the_results(packed, tmp_path):
    changed = repacked(packed[0], tmp_path / "a.zip", {"study/tables/count.txt": b"3"}, True)
    found = termsift.reproduce(changed, run_code=True, sample=2, workers=1)
    assert found.counts[["identical", "different"]].values.tolist() == [[0, 4], [4, 0]]
    assert found.verdict == "different" and "tables/count.txt has been edited" in found.explanation


@pytest.mark.parametrize("relist", [False, True])
@pytest.mark.parametrize("name", ["../out", "study/../../out", "ABSOLUTE", "..\\out", "C:out"])
def test_it_cannot_write_outside_its_folder(packed, tmp_path, monkeypatch, name, relist):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    changes = {name.replace("ABSOLUTE", str(tmp_path / "out")): b"x"}
    with pytest.raises(TermsiftError, match="would lie outside"):
        termsift.reproduce(repacked(packed[0], tmp_path / "a.zip", changes, relist))
    assert list(files_of(tmp_path)) == ["a.zip"]


def test_archiving_imports_nothing_and_refuses_what_has_changed(packed, tmp_path, monkeypatch):
    shutil.copytree(packed[2], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEST_MARK", str(tmp_path / "mark"))
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    listed = termsift.archive("paper.zarr", "a.zip", include="secrets.txt", exclude="floor.txt")
    assert "study/secrets.txt" in listed and "study/floor.txt" not in listed
    for name in ("summary", "status", "verify", "table", "export", "compare"):
        app([name, "paper.zarr"], standalone_mode=False)
    assert not Path("mark").exists()
    with pytest.raises(TermsiftError, match="--overwrite"):
        termsift.archive("paper.zarr", "a.zip")
    with Path("helpers/sign.py").open("a") as file:
        file.write("# a remark\n")
    with pytest.raises(TermsiftError, match=r"'helpers/sign\.py' has been edited"):
        termsift.archive("paper.zarr", "a.zip", overwrite=True)
    assert zipfile.is_zipfile("a.zip")
    termsift.run("paper.toml", "paper.zarr", workers=1)
    assert "study/floor.txt" in termsift.archive("paper.zarr", "a.zip", overwrite=True)


def test_replay_names_the_code_before_it_imports_it(packed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("import sys\nsys.exit(print('imported', file=sys.stderr))")
    with pytest.raises(TermsiftError):
        termsift.replay(packed[2] / "paper.zarr", 0, {"snr": 1})
    said = capsys.readouterr().err
    assert said.index("'mine:screen', 'sklearn.") < said.index("imported")


@pytest.mark.parametrize(("factor", "verdict"), [(1 + 1e-12, "rounding"), (1.001, "different")])
def test_results_that_were_stored_with_sound_checksums(
    tmp_path, monkeypatch, small_chunks, factor, verdict
):
    def skewed(experiment, seed, numbers, run=graph.run_replications):
        results = run(experiment, seed, numbers)
        results["rss"][:, np.array(numbers) == 77] *= factor
        return results

    monkeypatch.setattr(graph, "run_replications", skewed)
    termsift.run(narx(), tmp_path / "out", replications=200)
    termsift.archive(tmp_path / "out", tmp_path / "a.zip")
    shutil.unpack_archive(tmp_path / "a.zip", tmp_path / "unpacked")
    found = termsift.reproduce(tmp_path / "unpacked", sample=None)
    assert found.verdict == verdict and found.counts.loc[
        "forward", ["identical", verdict]
    ].tolist() == [199, 1]
    assert ("replication 77: rss" in found.explanation) == (verdict == "different")
    samples = [termsift.reproduce(tmp_path / "a.zip", sample=100, seed=seed) for seed in range(8)]
    assert {own.verdict for own in samples} == {"identical", verdict}
    assert {own.counts.values.sum() for own in samples} == {100}


def test_a_store_gives_back_its_study_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = narx(system__noise__sd="$sd", sweep={"sd": np.array([0.1, 0.2])})
    results = termsift.run(study, "out.zarr", replications=7, seed=3)
    app(["new", "again", "--like", "out.zarr"], standalone_mode=False)
    assert_same_bits(termsift.run("again.toml"), results)


def test_code_that_nobody_could_import_is_refused(tmp_path):
    methods = {"mine": {"function": lambda X, y, rng: [1], "isolated": False}}
    termsift.run(narx(methods=methods), tmp_path / "out", replications=2, workers=1)
    with pytest.raises(TermsiftError, match="Define it at the top of a module"):
        termsift.archive(tmp_path / "out", tmp_path / "a.zip")
    assert not list(tmp_path.glob("*.zip"))
