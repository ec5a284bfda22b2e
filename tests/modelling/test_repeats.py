"""Rows that were exported twice count once, and rows that agree by chance all count."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import termsift
from dynamic_data import record
from termsift.modelling.repeats import counted_once
from termsift.tables.options import TableOptions
from termsift.tables.reader import read_data
from termsift.tables.signals import as_signals

U, Y = record(sd=0.05)
LOG = pd.DataFrame({"u": U, "y": Y}, pd.date_range("2024", periods=300, freq="min", name="time"))


@st.composite
def exports(draw):
    """Stretches that cover the log, each overlapping what came before."""
    spans = [(0, draw(st.integers(40, 300)))]
    for stop in [*draw(st.lists(st.integers(40, 300), max_size=2)), 300]:
        reached = max(end for _, end in spans)
        spans.append((draw(st.integers(0, min(reached, stop) - 30)), stop))
    return spans


FORMS = {
    "dated list": lambda parts: as_signals([p.u for p in parts], [p.y for p in parts]),
    "arrays": lambda parts: as_signals([p.u.values for p in parts], [p.y.values for p in parts]),
    "dated file": lambda parts: read_data(pd.concat(parts), "y", None, TableOptions()),
    "plain file": lambda parts: read_data(
        pd.concat(parts, ignore_index=True), "y", None, TableOptions()
    ),
}


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=30, deadline=None, derandomize=True)
@given(exports())
def test_overlapping_exports_are_the_one_recording(form, spans):
    parts = [LOG[start:stop] for start, stop in spans]
    signals = counted_once(FORMS[form](parts))
    np.testing.assert_array_equal(signals.values, [Y, U])
    np.testing.assert_array_equal(np.hstack(signals.by_row(Y)), pd.concat(parts).y)
    assert "count once" in " ".join(signals.notes)


def test_a_recording_given_twice_gives_the_same_model():
    with pytest.warns(UserWarning, match="count once: row 0 of recording 2"):
        twice = termsift.NARX(2, 2, 2).fit([U, U], [Y, Y])
    assert twice.equation_ == termsift.NARX(2, 2, 2).fit(U, Y).equation_


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(2, 5))
def test_copies_of_a_tables_rows_prove_no_terms_in_any_order(seed, copies):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 20)).round(2)
    y = (X[:, 3] + rng.normal(size=60)).round(1)
    rows = rng.permutation(np.tile(np.arange(60), copies))
    assert termsift.select(X[rows], y[rows], "ols").terms == termsift.select(X, y, "ols").terms
    once = counted_once(as_signals(X[rows], y[rows]), is_series=False)
    assert sorted(once.values[0]) == sorted(y)


def test_a_coarse_sensor_and_a_replicated_design_lose_no_rows():
    rng = np.random.default_rng(0)
    steps = np.tile(np.repeat([0.0, 1], 100), 100)
    coarse = (lfilter([0, 0.5], [1, -0.95], steps) + rng.normal(0, 0.3, len(steps))).round()
    design = rng.integers(0, 3, (5000, 2))
    counts = rng.poisson(1 + 5 * design[:, 0])
    for u, y, is_series in [(steps, coarse, True), (design, counts, False)]:
        assert counted_once(as_signals(u, y), is_series).values.shape[1] == len(y)
    twice = counted_once(as_signals(np.tile(design, (2, 1)), np.tile(counts, 2)), is_series=False)
    np.testing.assert_array_equal(twice.values[0], counts)


def test_a_few_equal_rows_of_a_table_all_count():
    rows = [*range(100), 7, 7, 50]
    assert counted_once(as_signals(U[rows], Y[rows]), is_series=False).values.shape[1] == 103
