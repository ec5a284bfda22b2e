"""Cells that are left out, and a precision that aims at some cells or at a difference."""

import itertools
import math

import numpy as np
import pytest

import termsift
from small_studies import assert_same_bits
from termsift import TermsiftError

STUDY = {
    "replications": 30,
    "sweep": {"terms": [2, 8], "columns": [5, 10, 20]},
    "leave_out": [{"terms": 8, "columns": 5}, {"terms": 2, "columns": [10, 20]}],
    "system": {"rows": 40, "columns": "$columns", "coefficients": "$terms", "snr": 3},
    "methods": {"ols": {}, "fsp": {}},
}


def test_cells_that_are_left_out_are_neither_run_nor_missed(tmp_path, small_chunks):
    results = termsift.run(STUDY, tmp_path / "out")
    assert (results.status == 1).all(["selector", "replication"]).values.tolist() == [
        [1, 0, 0],
        [0, 1, 1],
    ]
    status, tables = termsift.status(tmp_path / "out"), termsift.summary(tmp_path / "out")
    assert (status.cells, status.done, status.missing) == (3, 90, 0)
    assert tables.notes[0].startswith("180 of 180 runs are finished")
    assert tables.pooled.loc["ols", "f1"]["mean"] == pytest.approx(results.f1[:, :, 0].mean())
    assert termsift.measure_table(results).rows[0][3:] == ("–", "–")
    assert termsift.verify(tmp_path / "out") == []
    with pytest.raises(TermsiftError, match="leaves out terms = 8, columns = 5"):
        termsift.replay(tmp_path / "out", 0, {"terms": 8, "columns": 5})


def test_a_cell_can_be_put_back_but_is_deleted_only_on_request(tmp_path, small_chunks):
    out, wider = tmp_path / "out", STUDY | {"leave_out": STUDY["leave_out"][:1]}
    first = termsift.run(STUDY, out).load()
    assert_same_bits(termsift.run(wider, out), termsift.run(wider))
    with pytest.raises(TermsiftError, match="--drop terms=2,columns=10 --drop terms=2,columns=20"):
        termsift.run(STUDY, out)
    dropped = termsift.run(STUDY, out, drop=["terms=2,columns=10", "terms=2,columns=20"])
    assert_same_bits(dropped, first)
    for name in STUDY["methods"]:
        termsift.run(STUDY | {"methods": {name: {}}}, tmp_path / name)
    assert_same_bits(termsift.merge([tmp_path / "ols", tmp_path / "fsp"], tmp_path / "both"), first)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"leave_out": [{"column": 5}]}, "Did you mean 'columns'"),
        ({"leave_out": [{"columns": 6}]}, "value of columns '6'"),
        ({"leave_out": [{}]}, "leaves no cell"),
        ({"precision": {"standard_error": 1, "against": "dma"}}, "Unknown method 'dma'"),
        (
            {"precision": {"standard_error": 1, "against": "ols", "methods": "ols"}},
            "another method",
        ),
        ({"precision": {"standard_error": 1, "where": {"terms": 3}}}, "value of terms '3'"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(TermsiftError, match=message):
        termsift.run(STUDY | change)


def test_precision_of_a_paired_difference_in_chosen_cells(tmp_path):
    study = STUDY | {"replications": 600, "methods": {"ols": {}, "fsp": {}, "dma": {"n_terms": 1}}}
    whole = termsift.run(study).f1.sel(terms=8)
    precision = {"measure": "f1", "standard_error": 0.01, "at_least": 20, "against": "ols"}
    precision |= {"methods": ["fsp"], "where": {"terms": 8, "columns": 20}}

    def stop(columns):
        own = whole.sel(columns=columns)
        differences = (own.sel(selector="fsp") - own.sel(selector="ols")).values
        counts = itertools.accumulate(range(30), lambda n, _: math.ceil(1.25 * n), initial=20)
        return next(n for n in counts if differences[:n].std(ddof=1) / np.sqrt(n) <= 0.01)

    def counts():
        results = termsift.run(study | {"precision": precision}, tmp_path / "out")
        return (results.status[:, :, 0] == 1).sum("replication").values.tolist()

    assert counts() == [[20, 0, 0], [0, 20, stop(20)]] and stop(20) > 50
    precision["where"] = {"terms": 8}
    assert counts() == [[20, 0, 0], [0, stop(10), stop(20)]]
    text = str(termsift.measure_table(tmp_path / "out", "f1"))
    assert "(of 20)" in text and f"(of {stop(20):,})" in text
    assert "not_needed" in termsift.summary(tmp_path / "out").text(table="measures")
