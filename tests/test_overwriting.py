"""A command replaces its own earlier output, and a user's file only when it is told to."""

import pandas as pd
import pytest
from typer.testing import CliRunner

import termsift
from small_studies import files_of, narx
from termsift.cli import app


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    store = tmp_path_factory.mktemp("results") / "narx.zarr"
    termsift.run(narx(replications=5), store, workers=1)

    def command(name, *words):
        CliRunner().invoke(app, [name, str(store), *map(str, words)], catch_exceptions=False)

    return command


@pytest.mark.parametrize(
    ("suffix", "read", "save"),
    [
        ("csv", pd.read_csv, pd.DataFrame.to_csv),
        ("parquet", pd.read_parquet, pd.DataFrame.to_parquet),
    ],
)
def test_an_export_that_a_user_has_added_to_is_kept(command, tmp_path, suffix, read, save):
    out = tmp_path / f"mine.{suffix}"
    command("export", "--out", out, "--by", "term")
    command("export", "--out", out)
    save(read(out).assign(remark="checked"), out, index=False)
    with pytest.raises(termsift.TermsiftError, match="add --overwrite"):
        command("export", "--out", out)
    assert "remark" in read(out)
    command("export", "--out", out, "--overwrite")
    assert "remark" not in read(out)


def test_a_report_keeps_a_users_page_and_plots(command, tmp_path):
    page = tmp_path / "page.html"
    words = ("report", "--out", page, "--figures", tmp_path / "plots", "--figure-format", "svg")
    command(*words)
    command(*words)
    for path in (min((tmp_path / "plots").glob("*.svg")), page):
        path.write_text("mine")
        before = files_of(tmp_path)
        with pytest.raises(termsift.TermsiftError, match=f"{path.name} exists"):
            command(*words)
        assert files_of(tmp_path) == before
    command(*words, "--overwrite")
    assert b"mine" not in files_of(tmp_path).values()
