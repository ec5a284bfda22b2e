"""Arrays and pandas objects in memory."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import termsift
from termsift.study.study import load_study
from termsift.tables.signals import as_signals

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4)), columns=list("abuv"))


@pytest.mark.parametrize("labels", [np.arange(1, 41), np.arange(40)[::-1], np.arange(100, 140)])
@pytest.mark.parametrize("use", [termsift.select, as_signals, termsift.TermSelector().fit])
def test_rows_with_different_labels_are_not_paired(use, labels):
    with pytest.raises(termsift.TermsiftError, match=f"row 0 is 0 and {labels[0]}"):
        use(TABLE[["u", "v"]], TABLE["a"].set_axis(labels))


@pytest.mark.parametrize("use", [termsift.select, as_signals])
def test_a_category_is_not_fitted_as_a_number(use):
    kind = pd.Series(np.arange(40) % 3, dtype="category")
    for X, y in [(TABLE.assign(v=kind), TABLE["a"]), (kind, TABLE["a"]), (TABLE, kind)]:
        with pytest.raises(termsift.TermsiftError, match=r"is categorical.*get_dummies"):
            use(X, y)


def test_outputs_come_first_and_go_back_in_their_shape():
    signals = as_signals(TABLE["u"].to_numpy(), TABLE[["a", "b"]].to_numpy())
    assert (signals.names, signals.outputs, signals.notes) == (("y1", "y2", "u"), 2, ())
    np.testing.assert_array_equal(signals.by_row(signals.values[:2]), TABLE[["a", "b"]])
    with pytest.raises(termsift.TermsiftError, match=r"y has shape \(1, 40\)"):
        as_signals(None, TABLE[["a"]].to_numpy().T)


def test_listed_recordings_are_matched_by_name_and_each_has_its_clock():
    dated = TABLE.set_axis(pd.date_range("2024-01-01", periods=40))
    one, two = dated[:10][::-1], dated[20:].drop(dated.index[25])
    signals = as_signals([one[["u", "v"]], two[["v", "u"]]], [one[["a", "b"]], two[["b", "a"]]])
    signals = pickle.loads(pickle.dumps(signals))
    assert np.flatnonzero(np.isnan(signals.values[0])).tolist() == [10, 16]
    for back, given in zip(signals.by_row(signals.values), (one, two), strict=True):
        np.testing.assert_array_equal(back, given)
    assert signals.label(0) == "row 9 (2024-01-01 00:00:00) of recording 1"
    assert signals.label(17) == "row 5 (2024-01-27 00:00:00) of recording 2"
    assert [note[:11] for note in signals.notes] == ["Recording 1", "Recording 2"]
    assert signals.start_of_last(15) == 15


@pytest.fixture(params=["arrow", "polars"])
def foreign(request):
    """Turns a DataFrame into another library's table."""
    if request.param == "arrow":
        return pa.table
    return pytest.importorskip("polars").from_pandas


@pytest.mark.parametrize("use", [termsift.select, as_signals, termsift.TermSelector().fit])
def test_a_category_of_another_library_is_refused_too(foreign, use):
    table = foreign(TABLE.assign(v=pd.Categorical(["1", "2"] * 20)))
    for X, y in [(table, TABLE["a"].to_numpy()), (TABLE.to_numpy(), table["v"])]:
        with pytest.raises(termsift.TermsiftError, match="is categorical"):
            use(X, y)


def test_a_table_of_another_library_keeps_its_names_in_a_study_too(foreign):
    table = foreign(TABLE)
    assert termsift.select(table, TABLE["u"].to_numpy()).terms == ["u"]
    assert (
        as_signals(table, None, ("v", "a")).values.tolist() == TABLE[["v", "a"]].T.values.tolist()
    )
    data = {"file": foreign(TABLE.assign(v=pd.Categorical(["1", "2"] * 20))), "output": "a"}
    study = {"data": data, "candidates": {"family": "columns"}, "methods": {"ols": {}}}
    assert load_study(study).experiments[0].source.signals == ("a", "b", "u")


def test_a_message_gives_a_columns_number_plainly():
    table = pd.DataFrame({1: pd.Categorical([1, 2, 1]), 2: [1.0, 2, 4]})
    with pytest.raises(termsift.TermsiftError, match="Column '1' of X"):
        termsift.select(table, table[2])
    with pytest.raises(termsift.TermsiftError, match=r"include = \[9\] is not"):
        termsift.select(TABLE, TABLE["a"], include=[np.int64(9)])
    runs = TABLE.set_index([np.arange(40) // 20, np.arange(40) % 20]).drop((1, 5))
    assert "before row 25 ((1, 6))" in as_signals(None, runs["a"]).notes[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("use", ["rmse", "score", "residual_tests"])
def test_values_whose_squares_overflow_are_refused_without_numpys_warnings(use):
    with pytest.raises(termsift.TermsiftError, match="Rescale"):
        getattr(termsift.NARX(1, 1, 1, "ols").fit(TABLE.u, TABLE.a), use)(
            1e200 * TABLE.u, 1e200 * TABLE.a
        )
