"""The names and the contents of the files that leave with a model."""

import contextlib
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from dynamic_data import record
from termsift import NARX, TermsiftError
from termsift.cli import app

U, Y = record(sd=0.05, samples=150)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_every_name_that_math_h_holds_is_refused_or_compiles():
    def gcc(source, *flags):
        command = ["gcc", *flags, "-x", "c", "-"]
        return subprocess.run(command, input=source, capture_output=True, text=True)

    narx, accepted = NARX(1, 1, 1, "ols").fit(U, Y), []
    words = re.findall(r"\b[A-Za-z]\w*", gcc("#include <math.h>", "-E", "-dD", "-P").stdout)
    for name in {*words, "u", "y", "t", "sum", "start", "samples", "plant"}:
        with contextlib.suppress(TermsiftError):
            accepted.append(narx.export("c", name))
    assert 0 < len(accepted) < len(set(words)) / 2
    assert gcc("".join(accepted), "-fsyntax-only").stderr == ""


def test_saving_says_when_the_file_holds_training_samples(tmp_path, recwarn):
    NARX(1, 1, 1, "ols").fit(U, Y).save(tmp_path / "m.json")
    assert not [w for w in recwarn if "training data" in str(w.message)]
    narx = NARX(1, 1, algorithm="ols", family="rbf", options={"centres": 10}).fit(U, Y)
    with pytest.warns(UserWarning, match="samples of its training data"):
        narx.save(tmp_path / "m.json")
    *_, last = json.loads((tmp_path / "m.json").read_text())["outputs"][0]["factors"]
    assert np.isin([factor[3] for factor in last], [U, Y]).all()


@pytest.mark.parametrize("name", ["row", "time", "held_out"])
def test_predictions_have_no_name_twice(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = pd.date_range("2024", periods=150, name="date")
    pd.DataFrame({"u": U, name: Y}, days).to_csv("a.csv")
    line = f"select a.csv --output {name} --output-lags 1 --held-out 9 --predictions p.csv"
    CliRunner().invoke(app, line.split(), catch_exceptions=False)
    table = pd.read_csv("p.csv")
    assert f"{name}_" in table
    np.testing.assert_allclose(table[name], Y)
