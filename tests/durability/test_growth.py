"""An edited study computes only what is new, and its store then equals a fresh run's."""

import os
import random
import shutil
import signal
import uuid

import pytest
import xarray as xr

import termsift
from forked import Forked, finished, killed_at, run
from small_studies import assert_same_bits, files_of, narx
from termsift import TermsiftError
from termsift.running import drift
from termsift.running.opening import Changes, open_run, preview_run
from termsift.running.progress import Progress
from termsift.running.run import complete
from termsift.running.schedulers import Threads
from termsift.store.environment import environment
from termsift.study.study import load_study
from termsift_tasks.replication.variables import VARIABLES
from termsift_tasks.streams import Streams

pytestmark = pytest.mark.usefixtures("small_chunks")
PRECISE = {"replications": 150, "precision": {"standard_error": 0.06, "at_least": 20}}


def study(methods=("fsp",), sd=(0.1, 0.3), degree=(2,), **changes):
    tables = methods if isinstance(methods, dict) else {name: {} for name in methods}
    changes = {"replications": 40, "system__noise__sd": "$sd", **changes}
    sweep = {"sd": list(sd), "degree": list(degree)}
    return narx(methods=tables, sweep=sweep, candidates__degree="$degree", **changes)


def algorithm(name):
    return type(load_study(study([name])).experiments[0].methods[name])


def finished_rows(results):
    """Each as its time, which no second computation would give again, under its labels."""
    seconds = results.seconds.where(results.status == 1).transpose("selector", "replication", ...)
    return seconds.to_series().dropna()


def assert_like_fresh(out, tables):
    fresh = termsift.run(tables, workers=1)
    assert_same_bits(termsift.open_results(out), fresh)
    assert_same_bits(xr.open_zarr(out, consolidated=False), fresh.drop_vars("replication"))
    assert termsift.verify(out) == []
    assert termsift.status(out).missing == 0


def grow(out, old, new, **options):
    """Returns the files that were there before and after."""
    before, files = finished_rows(termsift.run(old, out, workers=1)), files_of(out)
    after = finished_rows(termsift.run(new, out, workers=1, **options))
    assert_like_fresh(out, new)
    kept = before.index.intersection(after.index)
    replaced = kept.get_level_values("selector").isin(options.get("recompute", ()))
    assert len(kept) and (before[kept] == after[kept])[~replaced].all()
    return files, files_of(out)


@pytest.mark.parametrize(
    "new",
    [
        study(["fsp", "ols"]),
        study({"fsp": {}, "ga": {"recorded_generations": 3}}, sd=[0.1, 0.3, 0.2], replications=50),
        study({"fsp": {}, "own": lambda X, y, rng: [1]}),
    ],
    ids=["a method", "new variables, values and replications", "a function"],
)
def test_what_is_appended_leaves_the_old_files_alone(tmp_path, new):
    before, after = grow(tmp_path, study(), new)
    whole = [key for key in before if key.startswith("rss/c/") and key.endswith("/0/0")]
    assert whole and all(after[key] == before[key] for key in whole)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (study(), study(["ols", "fsp"], sd=[0.05, 0.3, 0.2, 0.1])),
        (study(degree=[1]), study(degree=[1, 3])),
        (study({"ols": {"constant": "absent"}}), study({"ols": {"constant": "absent"}, "fsp": {}})),
        (study(["ols"]), study(["ols", "exact"])),
        (study(["exact"]), study(["exact", "ols"])),
        (
            study({"ga": {"recorded_generations": 2}}),
            study(
                {
                    "ga": {"recorded_generations": 2},
                    "b": {"algorithm": "ga", "recorded_generations": 4},
                }
            ),
        ),
        (study(sd=[1], system__noise={"distribution": "normal", "sd": "$sd"}), study(sd=[1, 0.5])),
        (study(["ols"], **PRECISE), study(["ols", "fsp"], sd=[0.1, 0.3, 0.2], **PRECISE)),
        (study(["ols"], **PRECISE), study(["fsp", "ols"], **PRECISE)),
    ],
    ids=[
        "in between",
        "more terms",
        "a term that only the new method has",
        "an optimum for the old",
        "a gap for the new",
        "more generations",
        "integers become floats",
        "a precision",
        "a precision, in another order",
    ],
)
def test_any_growth_equals_a_fresh_run(tmp_path, old, new):
    grow(tmp_path, old, new)


def test_a_fixed_setting_becomes_a_sweep_key_and_is_renamed(tmp_path):
    seconds = termsift.run(narx(), tmp_path).seconds.values
    for key in ("sd", "sigma"):
        swept = narx(sweep={key: [0.2, 0.1]}, system__noise__sd=f"${key}", methods__ols={})
        grown = termsift.run(swept, tmp_path)
        assert (grown.seconds.values[1, :1, :60] == seconds).all()
        assert_like_fresh(tmp_path, swept)


def test_methods_and_values_are_dropped_only_when_asked(tmp_path):
    old, new = study(["exact", "ols", "ga"], degree=[1, 2]), study(["ols"], degree=[1])
    termsift.run(old, tmp_path)
    before = files_of(tmp_path)
    with pytest.raises(TermsiftError, match="with --drop ga --drop degree=2"):
        termsift.run(new, tmp_path, drop="exact")
    with pytest.raises(TermsiftError, match="still has the method 'ols'"):
        termsift.run(new, tmp_path, drop="ols")
    assert files_of(tmp_path) == before
    (tmp_path / "rss/notes.txt").write_text("mine")
    _, after = grow(tmp_path, old, new, drop=["exact", "ga", "degree=2"])
    assert after["rss/notes.txt"] == b"mine"
    assert not [key for key in after if "/c/" in key or key.startswith("optimality_gap")]


def test_a_changed_method_is_recomputed_alone_and_once(tmp_path):
    new = study({"fsp": {"alpha": 0.001}, "ols": {}})
    _, after = grow(tmp_path, study(["fsp", "ols"]), new, recompute=["fsp"])
    termsift.run(new, tmp_path, recompute="fsp")
    assert files_of(tmp_path) == after


def test_a_method_that_changed_in_one_cell_and_drifted_in_another(tmp_path, monkeypatch):
    def swept(alpha):
        settings = {"a": {"alpha": 0.05}, "b": {"alpha": alpha}}
        return narx(sweep={"s": settings}, methods__forward__alpha="$s.alpha")

    termsift.run(swept(0.1), tmp_path)
    states = Streams.states
    monkeypatch.setattr(Streams, "states", lambda self, purpose: states(self, purpose + "!"))
    monkeypatch.setattr(drift, "environment", lambda: environment() | {"numpy": "9"})
    termsift.run(swept(0.2), tmp_path, recompute="forward")
    assert_like_fresh(tmp_path, swept(0.2))


def test_a_new_revision_of_an_algorithm_is_a_change(tmp_path, monkeypatch):
    termsift.run(study(["fsp", "ols"]), tmp_path)
    monkeypatch.setattr(algorithm("fsp"), "revision", 99)
    with pytest.raises(TermsiftError, match=r"with --recompute fsp, or"):
        termsift.run(study(["fsp", "ols"]), tmp_path)
    termsift.run(study(["fsp", "ols"]), tmp_path, recompute="fsp")
    termsift.run(study(["fsp", "ols"]), tmp_path)


def test_a_function_that_reads_a_changed_file_is_recomputed_when_named(tmp_path):
    def read(X, y, rng, path):
        with open(path) as file:  # noqa: PTH123
            return [int(file.read())]

    column = tmp_path / "column"
    tables = study({"read": {"function": read, "path": str(column)}}, replications=3)
    for text in "12":
        column.write_text(text)
        termsift.run(tables, tmp_path / "out", workers=1, recompute="read")
    assert_like_fresh(tmp_path / "out", tables)


def test_no_finished_row_is_lost_to_an_earlier_stop(tmp_path):
    both = termsift.run(study(["ols", "fsp"], **PRECISE), tmp_path).load()
    left = termsift.run(study(["ols"], **PRECISE), tmp_path, drop="fsp")
    alone = termsift.run(study(["ols"], **PRECISE))
    assert (alone.status == 1).sum() < (left.status == 1).sum()
    xr.testing.assert_equal(left.rss, both.rss.sel(selector=["ols"]))


def test_failed_replications_are_retried_and_no_others(tmp_path, no_sample):
    def flaky(X, y, rng, folder):
        with open(f"{folder}/calls", "a") as calls:  # noqa: PTH123
            calls.write(".")
        if rng.random() < 0.3 and os.path.exists(f"{folder}/outage"):  # noqa: PTH110
            raise OSError("no licence")
        return [1]

    tables, out = (
        study({"fsp": {}, "flaky": {"function": flaky, "folder": str(tmp_path)}}),
        tmp_path / "out",
    )
    (tmp_path / "outage").touch()
    termsift.run(tables, out, workers=1)
    (tmp_path / "outage").unlink()
    (tmp_path / "calls").unlink()
    failed = termsift.status(out).failed
    _, plans = preview_run(load_study(tables), out, Changes(retry_failed=True))
    assert 5 < failed == sum(plan.size for plan in plans) == termsift.status(out).failed
    termsift.run(tables, out, workers=1, retry_failed=True)
    assert (tmp_path / "calls").stat().st_size == failed
    assert_like_fresh(out, tables)


def test_a_measure_that_is_added_needs_every_method_again(tmp_path):
    termsift.run(study(["fsp", "ols"]), tmp_path)
    measured = study(["fsp", "ols"], measures={"interval_coverage": {}})
    with pytest.raises(
        TermsiftError, match=r"(?s)--recompute fsp --recompute ols.*measures\.inter"
    ):
        termsift.run(measured, tmp_path)
    termsift.run(measured, tmp_path, recompute=["fsp", "ols"])
    assert_like_fresh(tmp_path, measured)


def test_a_slow_new_method_gets_chunks_that_jobs_can_share(tmp_path, monkeypatch):
    monkeypatch.setattr("termsift.store.grid.CHUNK_BYTES", 10**7)
    termsift.run(study(), tmp_path)
    monkeypatch.setattr(algorithm("ols"), "seconds", lambda self, rules: 0.5)
    assert len(preview_run(load_study(study(["fsp", "ols"])), tmp_path)[1]) > 10


def test_readers_and_writers_of_the_old_layout_are_stopped(tmp_path):
    opened = termsift.run(study(replications=10), tmp_path)
    late = open_run(load_study(study()), tmp_path)
    for methods in (["ols", "fsp"], ["dma", "ols", "fsp"]):  # and back to the first file names
        termsift.run(study(methods, replications=10), tmp_path)
        with pytest.raises(TermsiftError, match="Open it again"):
            opened.rss.load()
        with pytest.raises(TermsiftError, match="laid out anew"):
            complete(*late, Threads(1), Progress())
    termsift.run(study(methods), tmp_path)
    assert_like_fresh(tmp_path, study(methods))


def test_a_writer_of_fewer_methods_and_cells_spoils_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("termsift.store.grid.CHUNK_BYTES", 90_000)
    late = open_run(load_study(study(sd=[0.1, 0.2, 0.3])), tmp_path)
    grown = study(["fsp", "ols"], sd=[0.1, 0.2, 0.3, 0.4])
    termsift.run(grown, tmp_path, replications=10)
    complete(*late, Threads(1), Progress())
    termsift.run(grown, tmp_path)
    assert_like_fresh(tmp_path, grown)


def test_damage_does_not_stand_in_the_way_of_a_new_layout(tmp_path):
    termsift.run(study(), tmp_path)
    (tmp_path / "rss/c/0/0/0/0").unlink()
    termsift.run(study(["ols", "fsp"]), tmp_path)
    assert_like_fresh(tmp_path, study(["ols", "fsp"]))


posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and process groups")


@posix
def test_two_runs_grow_one_store_at_once(tmp_path):
    termsift.run(study(), tmp_path)
    grown = study(["ols", "fsp"], degree=[1, 2])
    for process in [Forked(run, grown, tmp_path) for _ in range(2)]:
        with process:
            assert process.wait() == 0, process.output()
    assert_like_fresh(tmp_path, grown)


FILE = """
replications = 30
[sweep]
sd = {sd}
[system]
preset = "samad"
samples = 60
noise = {{ distribution = "normal", sd = "$sd" }}
[methods.fsp]
[methods.own]
function = "{module}:choose"
{more}
"""


@posix
def test_a_paper_grows_through_kills(tmp_path):
    """A method and a sweep value are added, and a function is mended and run again."""
    file, out, module = tmp_path / "paper.toml", tmp_path / "out", f"own_{uuid.uuid4().hex}"
    code = tmp_path / f"{module}.py"
    draw = random.Random(int(os.environ.get("KILL_SEED", 1)))

    def through_kills(**options):
        """Each run gets further than the last. None may compute what another had finished."""
        trial = shutil.copytree(out, tmp_path / uuid.uuid4().hex)
        with Forked(killed_at, None, trial, "run", file, trial, workers=1, **options) as process:
            assert process.wait() == 0, process.output()
            steps = process.output().splitlines()
        commits = [i for i, path in enumerate(steps) if path.endswith("manifest.json")]
        chosen = [*commits[-1:], commits[-1] + 5, *draw.sample(range(len(steps) // 2), 4)]
        kills, replaced = 0, options.get("recompute")
        for step in [*sorted(chosen), None]:
            results = termsift.open_results(out)
            before = finished_rows(results)
            if replaced and results.selected.sel(selector=replaced, term="1").max() == 1:
                before = before.drop(replaced, level="selector")
            with Forked(killed_at, step, out, "run", file, out, workers=1, **options) as process:
                assert process.wait() in (0, -signal.SIGKILL), process.output()
                kills += process.wait() != 0
            assert finished_rows(termsift.open_results(out))[before.index].equals(before)
        assert kills >= 3
        assert_like_fresh(out, file)
        assert not list(out.rglob("*.partial")) and not (out / "_termsift/leftovers.json").exists()

    code.write_text("def choose(X, y, rng):\n    return [0]\n")
    file.write_text(FILE.format(sd=[0.1, 0.3], module=module, more=""))
    termsift.run(file, out, workers=1)
    file.write_text(FILE.format(sd=[0.1, 0.3, 0.5], module=module, more="[methods.ols]"))
    through_kills()
    code.write_text("def choose(X, y, rng):\n    return [1, 2]\n")
    status, output = finished("run", file, "--out", out)
    assert status == 1 and "--recompute own" in output and "methods.own.function" in output
    through_kills(recompute="own")


def test_a_store_learns_the_categories_that_were_added_since(tmp_path, monkeypatch):
    store, present = tmp_path / "out", VARIABLES["noise_found"]
    methods = {"ols": {"noise": "coloured"}}
    with monkeypatch.context() as earlier:
        earlier.setitem(
            VARIABLES, "noise_found", present._replace(categories=present.categories[:2])
        )
        assert termsift.run(study(methods), store).noise_found.flag_meanings == "white coloured"
    grown = termsift.run(study(methods | {"dma": {"noise": "both"}}), store)
    assert grown.noise_found.flag_meanings.split() == list(present.categories)
    means = termsift.summary(store).measures["mean"].groupby(["method", "measure"]).mean()
    assert means["ols", "noise_found=coloured"] == 1
    assert means["dma", "noise_found=both"] > 0
