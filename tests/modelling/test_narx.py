"""Fitting: what NARX takes, scikit-learn's conventions, and faults seen in other tools."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from dynamic_data import SAMAD, as_model, columns, record, run_model
from termsift import NARX, DivergenceWarning, TermsiftError

U, Y = record()


def test_coefficients_and_standard_errors_are_those_of_least_squares():
    narx = NARX().fit(U, Y)
    assert as_model(narx) == pytest.approx(SAMAD, abs=0.01)
    table = columns(narx.terms_, {"y": Y, "u": U}, np.arange(4, len(Y)))
    coefficients, rss, *_ = np.linalg.lstsq(table, Y[4:])
    variances = rss / (len(table) - 4) * np.diag(np.linalg.inv(table.T @ table))
    np.testing.assert_allclose(narx.summary(), np.c_[coefficients, np.sqrt(variances)])


def test_exact_data_give_the_exact_equation():
    narx = NARX().fit(*record({"1": -2, **SAMAD, "y[t-1]": -0.5}, sd=0))
    assert narx.equation_ == (
        "y[t] = -2 - 0.5*y[t-1] + 0.3*u[t-2] + 0.3*y[t-1]*u[t-1] + 0.5*u[t-1]^2 + e[t]"
    )


@pytest.mark.parametrize(
    ("family", "equation"), [("polynomial", "y[t] = 3 + e[t]"), ("columns", "y = 3 + e")]
)
def test_a_model_without_lags_has_a_time_unless_it_is_of_a_table(tmp_path, family, equation):
    narx = NARX(family=family).fit(U, np.full(len(U), 3.0))
    narx.save(tmp_path / "model.json")
    assert narx.equation_ == NARX.load(tmp_path / "model.json").equation_ == equation


def test_ols_with_a_size_is_plain_forward_selection():
    narx = NARX(2, 2, 1, algorithm="ols", n_terms=3).fit(U, Y)
    names, chosen = ["1", "y[t-1]", "y[t-2]", "u[t-1]", "u[t-2]"], []

    def rss(name):
        table = columns([*chosen, name], {"y": Y, "u": U}, np.arange(2, len(Y)))
        return np.linalg.lstsq(table, Y[2:])[1][0]

    for _ in range(3):
        chosen.append(min(set(names) - set(chosen), key=rss))
    assert list(narx.steps_["term"]) == chosen
    assert set(narx.terms_) == set(chosen)
    assert narx.finalists_ is None


@pytest.mark.parametrize("algorithm", ["exchange", "exact", "ols", "fsp", "dma", "ga", "backward"])
def test_every_algorithm_can_be_judged_and_pickled(algorithm):
    narx = NARX(1, 2, 2, algorithm, choose_by="simulation").fit(U, Y)
    assert set(SAMAD) <= set(narx.terms_)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(narx)).predict(U, Y), narx.predict(U, Y)
    )


def test_the_search_passes_the_criterions_first_local_minimum():
    # Either lag of a slow input is useless alone, and their difference is the whole output.
    rng = np.random.default_rng(0)
    u = lfilter([1], [1, -0.999], rng.normal(size=400)) + 300
    y = np.r_[0, 0, np.diff(u)[:-1]] + rng.normal(0, 0.05, 400)
    settings = {"output_lags": 0, "input_lags": 2, "degree": 1}
    assert NARX(**settings, algorithm="ols", options={"stop": "first"}).fit(u, y).terms_ == []
    assert {"u[t-1]", "u[t-2]"} <= set(NARX(**settings, algorithm="ols").fit(u, y).terms_)
    assert NARX(**settings).fit(u, y).terms_ == ["u[t-1]", "u[t-2]"]


@pytest.mark.parametrize("levels", [(0, 5), (-1, 1), (2, 3)])
@pytest.mark.parametrize("settings", [{}, {"algorithm": "ols", "n_terms": 12}])
def test_a_two_level_input_gives_no_duplicate_term(levels, settings):
    u = np.random.default_rng(1).choice(levels, 300).astype(float)
    u, y = record({"y[t-1]": 0.6, "u[t-1]": 0.4}, u=u)
    narx = NARX(2, 2, 3, **settings).fit(u, y)
    table = columns(narx.terms_, {"y": y, "u": u}, np.arange(2, 300))
    assert np.linalg.matrix_rank(table / abs(table).max(axis=0)) == len(narx.terms_)
    assert settings or narx.terms_ == ["y[t-1]", "u[t-1]"]


def test_integers_lists_and_columns_are_like_flat_floats():
    u, y = np.round(U * 100).astype(np.int8), np.round(Y * 10_000).astype(np.int16)
    expected = NARX(2, 2).fit(u.astype(float), y.astype(float))
    for data in [(u, y), (u[:, None], y[:, None]), (u.tolist(), y[:, None].tolist())]:
        narx = NARX(2, 2).fit(*data)
        assert as_model(narx) == as_model(expected)
        np.testing.assert_array_equal(narx.simulate(data[0], y[:2]), expected.simulate(u, y * 1.0))


def test_five_inputs_have_their_own_lags_and_are_matched_by_name():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.uniform(-1, 1, (300, 5)), columns=list("abcdf"))
    model = {"y[t-1]": 0.5, "a[t]": 1, "f[t-3]": -0.7, "b[t-1]*d[t-2]": 0.8}
    signals = {"y": np.zeros(300), **{name: frame[name].to_numpy() for name in frame}}
    y = run_model(model, signals, 3, rng.normal(0, 0.01, 300))
    lags = {"a": [0], "b": 1, "c": 2, "d": np.array([2]), "f": range(2, 4)}
    narx = NARX(1, lags, 2).fit(frame, y)
    assert as_model(narx) == pytest.approx(model, abs=0.01)
    np.testing.assert_array_equal(narx.predict(frame.iloc[:, ::-1], y), narx.predict(frame, y))
    by_place = NARX(1, list(lags.values()), 2).fit(frame.to_numpy(), y)
    assert by_place.terms_ == ["y[t-1]", "u1[t]", "u5[t-3]", "u2[t-1]*u4[t-2]"]
    with pytest.raises(TermsiftError, match="no column 'c'"):
        narx.predict(frame.drop(columns="c"), y)


def test_every_lag_order_is_scored_on_the_same_rows():
    narx = NARX(9, 2, 2).fit(U, Y)
    for terms, rmse in zip(narx.finalists_["terms"], narx.finalists_["one_step_rmse"], strict=True):
        rss = np.linalg.lstsq(columns(terms, {"y": Y, "u": U}, np.arange(9, 300)), Y[9:])[1][0]
        assert rmse == pytest.approx(np.sqrt(rss / 291))


def test_lags_cross_neither_a_border_nor_a_gap():
    (u1, y1), (u2, y2) = record(sd=0), record(sd=0, seed=1)
    u2, y2 = u2[50:], y2[50:].copy()
    lost, y2[100], u2[170] = y2[100], np.nan, np.nan
    narx = NARX(2, 2, 2).fit([u1, u2], [y1, y2])
    assert as_model(narx) == pytest.approx(SAMAD, abs=1e-12)
    assert narx.rmse([u1, u2], [y1, y2]) < 1e-12
    for steps in (1, 3):
        first, second = narx.predict([u1, u2], [y1, y2], steps)
        np.testing.assert_allclose(first, y1, atol=1e-12)
        np.testing.assert_allclose(second, np.nan_to_num(y2, nan=lost), atol=1e-12)
    assert (
        NARX(2, 2, 2, noise="white", choose_by="criterion")
        .fit(np.r_[u1, u2], np.r_[y1, y2])
        .rmse(u1, y1)
        > 1e-6
    )


def test_lagged_noise_removes_the_bias_of_least_squares():
    rng = np.random.default_rng(3)
    u, e = rng.normal(size=(2, 4000))
    y = lfilter([0, 0.5], [1, -0.6], u) + lfilter([1, 0.8], [1, -0.6], 0.5 * e)
    plain, extended = (
        NARX(1, 1, 1, noise="white", choose_by="criterion").fit(u, y),
        NARX(4, 4, 2, noise_lags=1).fit(u, y),
    )
    assert plain.coef_[0] > 0.7
    assert not plain.residual_tests(u, y).table["passed"]["e with past e"]
    assert as_model(extended) == pytest.approx(
        {"y[t-1]": 0.6, "u[t-1]": 0.5, "e[t-1]": 0.8}, abs=0.03
    )
    assert extended.residual_tests(u, y).table["passed"]["e with past e"]
    assert extended.rmse(u, y, steps=1) == pytest.approx(0.5, rel=0.03)
    # Two steps ahead, the error is e[t] + (0.6 + 0.8) e[t-1].
    assert extended.rmse(u, y, steps=2) == pytest.approx(0.5 * np.hypot(1, 1.4), rel=0.03)


def test_refitting_leaves_nothing_behind_and_the_data_are_not_shared():
    u, y = record({"y[t-2]": 0.7, "u[t-1]": 1.0})
    narx = NARX(2, 2, 2).fit(pd.DataFrame({"valve": U}), pd.Series(Y, name="flow"))
    assert narx.summary().index[0] == "flow[t-1]"
    fresh = clone(narx).fit(u.copy(), y.copy())
    narx.fit(u, y)
    y[:] = 0
    pd.testing.assert_frame_equal(narx.summary(), fresh.summary())
    with pytest.raises(TermsiftError):
        narx.fit(u[:2], y[:2])
    with pytest.raises(NotFittedError):
        narx.predict(u, y)


def test_a_grid_search_finds_the_degree():
    search = GridSearchCV(NARX(2, 2), {"degree": [1, 2]}, cv=TimeSeriesSplit(2)).fit(U, Y)
    assert search.best_params_ == {"degree": 2}


def test_a_saved_model_predicts_the_same_bits(tmp_path):
    frame, path = pd.DataFrame({"débit": U}), tmp_path / "model.json"
    narx = NARX([1, 2], 2, 2, noise_lags=1).fit(frame, Y)
    narx.save(path)
    loaded = NARX.load(path)
    assert (loaded.get_params(), loaded.equation_) == (narx.get_params(), narx.equation_)
    pd.testing.assert_frame_equal(loaded.summary(), narx.summary())
    np.testing.assert_array_equal(loaded.predict(frame, Y, 3), narx.predict(frame, Y, 3))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"signals": ["y"]}))
    with pytest.raises(TermsiftError, match="do not agree"):
        NARX.load(path)


@pytest.mark.parametrize(
    ("settings", "u", "y", "message"),
    [
        ({}, U[:-1], Y, "as long as y"),
        ({"output_lags": 4}, U[:5], Y[:5], "leave 1 rows"),
        ({}, np.r_[np.inf, U[1:]], Y, "u has infinity in row 0"),
        ({}, U, [Y, Y], "list of 2"),
        ({}, [U, np.c_[U, U]], [Y, Y], "Recording 2"),
        ({}, pd.Series(U), pd.Series(Y)[::-1], "another order"),
        ({"output_lags": [0, 1]}, U, Y, "cannot explain itself"),
        ({"input_lags": {"v": 2}}, U, Y, "Unknown input 'v'"),
        ({"input_lags": [[1], [2]]}, U, Y, "2 entries for 1 inputs"),
        ({"degree": 0}, U, Y, "degree = 0"),
        ({"output_lags": 200, "degree": 5}, U, Y, "limit is 1,000,000"),
        ({"choose_by": "simulate"}, U, Y, "Did you mean 'simulation'"),
    ],
)
def test_bad_input_is_named(settings, u, y, message):
    with pytest.raises(TermsiftError, match=message):
        NARX(**settings).fit(u, y)


@pytest.mark.parametrize("gaps", [slice(None), slice(None, None, 7)])
def test_gaps_in_an_input_that_is_left_out_cost_no_rows(gaps, tmp_path):
    inputs = pd.DataFrame({"spare": U[::-1], "u": U})
    inputs.iloc[gaps, 0] = np.nan
    narx, alone = NARX(2, {"u": 2}, 2).fit(inputs, Y), NARX(2, 2, 2).fit(U, Y)
    assert as_model(narx) == pytest.approx(as_model(alone))
    narx.save(tmp_path / "model.json")
    for model in (narx, NARX.load(tmp_path / "model.json")):
        np.testing.assert_allclose(model.predict(inputs, Y), alone.predict(U, Y))
        np.testing.assert_allclose(model.simulate(inputs, Y), alone.simulate(U, Y))


def test_settings_that_were_checked_before_are_not_mistaken_for_others():
    lags = [1]
    narx = NARX(lags, 2, 1, "ols", n_terms=1, options={"include": ["y[t-1]"]})
    assert narx.fit(U, Y).terms_ == ["y[t-1]"]
    with pytest.raises(TermsiftError, match="n_terms = True is not valid"):
        clone(narx).set_params(n_terms=True).fit(U, Y)
    lags[0] = 2
    with pytest.raises(TermsiftError, match=r"y\[t-1\]"):
        narx.fit(U, Y)


def test_an_unstable_model_is_warned_of_even_if_its_free_run_fits():
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, 400)
    y = lfilter([0, 1], [1, -1.01], u + rng.normal(0, 1e-3, 400))
    with pytest.warns(DivergenceWarning, match="unstable, with a pole at 1.01"):
        NARX(1, 1, 1).fit(u, y)
