"""The same terms, on the data of a plant that has aged."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import termsift
from dynamic_data import SAMAD, columns, record, saturating


def lagging(seed, gain, samples=400):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, samples // 4), 4)
    return u, lfilter([0, 0, 0.1 * gain], [1, -0.9], u) + rng.normal(0, 0.05, samples)


@pytest.mark.parametrize("settings", [{}, {"algorithm": "ols", "n_terms": 4}])
def test_under_white_noise_it_is_least_squares_on_the_old_terms(settings, tmp_path):
    termsift.NARX(2, 2, 2, **settings).fit(*record()).save(tmp_path / "old.json")
    narx = termsift.NARX.load(tmp_path / "old.json")
    terms, (u, y) = narx.terms_, record(SAMAD | {"u[t-2]": 0.0, "y[t-1]": 0.4}, seed=1)
    assert narx.refit(u, y) is narx and narx.terms_ == terms
    table = columns(terms, {"u": u, "y": y}, np.arange(2, len(y)))
    np.testing.assert_allclose(narx.coef_, np.linalg.lstsq(table, y[2:])[0], atol=1e-10)
    sds = narx.noise_.sd * np.sqrt(np.diag(np.linalg.inv(table.T @ table)))
    np.testing.assert_allclose(narx.standard_errors_, sds, rtol=1e-6)


def test_it_reports_the_change_in_gain_under_sensor_noise_gaps_and_a_spike():
    narx, (u, y) = termsift.NARX().fit(*lagging(0, 2.0)), lagging(1, 1.5)
    y[50:60], y[200] = np.nan, 99
    with pytest.warns(UserWarning, match="outliers: row 200"):
        change = narx.refit(u, y).gain_changes_.loc["u"]
    assert narx.noise_.name == "sensor"
    assert (change.before, change.after) == pytest.approx((2, 1.5), abs=0.04)
    assert -0.6 < change.low < change.change < change.high < -0.4


def test_a_committee_keeps_its_members_and_follows_the_plant(tmp_path):
    narx, (u, y), (fresh, new) = termsift.NARX().fit(*saturating(0)), saturating(1), saturating(2)
    terms, before = {frozenset(member.terms_) for member in narx.members_}, narx.rmse(fresh, new)
    leader, stale = narx.terms_, narx.rmse(fresh, 0.7 * new + 0.2)
    narx.refit(u, 0.7 * y + 0.2).save(tmp_path / "new.json")
    assert narx.terms_ == leader and len(narx.members_) > 1
    assert all(any(set(member.terms_) <= old for old in terms) for member in narx.members_)
    error = termsift.NARX.load(tmp_path / "new.json").rmse(fresh, 0.7 * new + 0.2)
    assert error < min(stale / 3, 1.2 * before)
    assert narx.gain_changes_.change["u"] < 0


def test_coupled_outputs_and_terms_in_the_time():
    def plant(seed, coupling):
        rng = np.random.default_rng(seed)
        u = rng.uniform(-1, 1, 400)
        first = lfilter([0, 0.5], [1, -0.6], u)
        both = np.column_stack([first, lfilter([0, coupling], [1, -0.8], first)])
        return u, pd.DataFrame(both + rng.normal(0, 0.05, both.shape), columns=["a", "b"])

    narx = termsift.NARX(1, 1, 1).fit(*plant(0, 0.4)).refit(*plant(1, 0.2))
    assert narx.terms_ == [["a[t-1]", "u[t-1]"], ["a[t-1]", "b[t-1]"]]
    np.testing.assert_allclose(np.hstack(narx.coef_), [0.6, 0.5, 0.2, 0.8], atol=0.02)
    assert narx.gain_changes_.change.tolist() == pytest.approx([0, -1.25], abs=0.15)
    level = 5.0 + 3 * (np.arange(300) >= 210) + np.random.default_rng(0).normal(0, 0.1, 300)
    step = termsift.NARX(0, 0, family="segments").fit(None, level)
    assert step.refit(None, 2 * level[150:], start=150).coef_ == pytest.approx([10, 6], abs=0.1)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda u, y: (0 * u + 1, y), "u never moves"),
        (lambda u, y: (u[:6], y[:6]), "Give 8 or more"),
        (lambda u, y: (np.c_[u, u], y), "2 inputs"),
        (lambda u, y: (np.resize([1.0, 0.0], len(u)) * 0.5, 0 * y + 1), "cannot tell the term"),
    ],
)
def test_data_that_cannot_show_the_terms_leave_the_model_as_it_was(spoil, message):
    narx = termsift.NARX(2, 2, 2).fit(*record())
    before = narx.equation_
    with pytest.raises(termsift.TermsiftError, match=message):
        narx.refit(*spoil(*record(seed=1)))
    assert narx.equation_ == before


def test_another_sample_time_is_refused():
    u, y = record()
    minutes, hours = (pd.date_range("2024", periods=len(u), freq=step) for step in ("min", "h"))
    narx = termsift.NARX(2, 2, 2).fit(pd.Series(u, minutes), pd.Series(y, minutes))
    with pytest.raises(termsift.TermsiftError, match="sample time"):
        narx.refit(pd.Series(u, hours), pd.Series(y, hours))
