"""Whatever a user's function depends on, old and new results never mix."""

import os
import textwrap
from pathlib import Path

import pytest

import termsift
from small_studies import assert_same_bits, files_of
from termsift import TermsiftError

MODULE = """
    import os, random, warnings
    from pathlib import Path

    def from_file(X, y, rng):
        return list(range(int(float(Path("size.txt").read_text()))))

    def from_environment(X, y, rng):
        return list(range(int(os.environ["TEST_SIZE"])))

    def unseeded(X, y, rng):
        return [random.randrange(4)]

    def with_scratch_file(X, y, rng):
        scratch = Path(f"scratch-{os.getpid()}.txt")
        scratch.write_text(str(y[0]))
        return [int(float(scratch.read_text()) > 0)]

    def wary(X, y, rng):
        if y[0] > 0:
            warnings.warn(f"the first value is {y[0]}")
        return [1]

    def wary_system(samples, rng):
        u = rng.normal(size=samples)
        if u[0] > 0:
            warnings.warn("it starts high", RuntimeWarning)
        return {"u": u, "y": u + rng.normal(size=samples)}

    def starts_high(data, truth, model):
        return data.y[0] > 0
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEST_SIZE", "2")
    Path("inputs.py").write_text(textwrap.dedent(MODULE))
    Path("size.txt").write_text("2")


def study(function, **keys):
    system = {"rows": 20, "columns": 4, "coefficients": 1, "snr": 1}
    return {
        "system": system,
        "methods": {"mine": {"function": f"inputs:{function}", **keys}, "ols": {}},
    }


def run(tables, replications, **options):
    return termsift.run(tables, "out.zarr", replications, workers=1, **options)


@pytest.mark.parametrize("edited", ["3", "2.5"], ids=["other results", "the same sample"])
def test_an_edited_file_is_refused_until_the_method_is_recomputed(edited):
    tables = study("from_file", isolated=edited == "3")
    os.utime("size.txt", (1, 1))
    run(tables, 4)
    os.utime("size.txt", (2, 2))
    run(tables, 6)
    before = files_of(Path("out.zarr"))
    Path("size.txt").write_text(edited)
    with pytest.raises(TermsiftError, match=r"(?s)--recompute mine, or.*read 'size.txt'"):
        run(tables, 8)
    assert files_of(Path("out.zarr")) == before
    assert_same_bits(run(tables, 8, recompute="mine"), termsift.run(tables, None, 8, workers=1))


def test_any_other_change_shows_in_the_recomputed_sample(monkeypatch):
    tables = study("from_environment", isolated=False)
    run(tables, 4)
    monkeypatch.setenv("TEST_SIZE", "3")
    with pytest.raises(TermsiftError, match="mine: this installation computes 'selected' differ"):
        run(tables, 8)
    monkeypatch.setenv("TEST_SIZE", "2")
    assert (run(tables, 8).status == 1).all()


@pytest.mark.parametrize("function", ["unseeded", "with_scratch_file"])
def test_an_unchanged_function_always_resumes(function, capsys):
    for count in (20, 25, 30):
        assert (run(study(function, isolated=False), count).status == 1).all()
    assert ("differ from call to call" in capsys.readouterr().err) == (function == "unseeded")


def test_stores_of_two_versions_of_a_file_are_not_merged():
    for name, size in (("one", "2"), ("other", "3")):
        Path("size.txt").write_text(size)
        os.utime("size.txt", (1, 1))
        termsift.run(study("from_file", isolated=False), name, 3, workers=1)
    with pytest.raises(TermsiftError, match=r"two versions of 'size\.txt'"):
        termsift.merge(["one", "other"], "both")


def test_warnings_are_counted_and_shown_once(capfd):
    from termsift.cli import app

    Path("wary.toml").write_text(
        """
        replications = 30
        system = { rows = 20, columns = 4, coefficients = 1, snr = 1 }
        methods = { mine.function = "inputs:wary", ols = {} }
        measures.high = "inputs:starts_high"
        """
    )
    app(["run", "wary.toml", "--workers", "1"], standalone_mode=False)
    results, printed = termsift.open_results("wary.zarr"), "".join(capfd.readouterr())
    assert ((results.warning[0] != "") == results.high[0]).all() and (
        results.warning[1] == ""
    ).all()
    assert printed.count("the first value is") == 1
    assert f"In {results.high[0].sum().item():.0f} runs of mine: UserWarning" in printed
    assert termsift.summary(results).text().count("the first value is") == 1


def test_a_systems_warning_belongs_to_its_own_replication():
    system = {"function": "inputs:wary_system", "samples": 20, "inputs": ["u"], "isolated": False}
    tables = {"system": system, "candidates": {"family": "columns"}, "methods": {"ols": {}}}
    warned = run(tables, 6).warning[0] != ""
    assert warned.values.tolist() == [
        termsift.replay("out.zarr", i).data.u[0] > 0 for i in range(6)
    ]
    assert 0 < warned.sum() < 6
