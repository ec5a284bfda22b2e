"""What `NARX()` returns where the data single out no equation."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from typer.testing import CliRunner

import termsift
from dynamic_data import saturating
from noisy_data import value
from termsift import NARX, TermsiftError
from termsift.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::termsift.ExtrapolationWarning")


@pytest.fixture(scope="module")
def committee():
    return NARX().fit(*saturating(0))


def slow_run(saved, u, first):
    """From the saved file, by the manual's description."""
    panel, runs, says = saved["outputs"][0]["committee"], [], []
    start_map = np.array(panel["start_map"]).reshape((len(panel["start_map"]),) * 2)
    for member in (member for member in panel["members"] if member["weight"]):
        y, recent, say = np.resize(first, len(u)), 1, []
        y[len(first) - len(start_map) : len(first)] = (
            start_map @ first[len(first) - len(start_map) :]
        )
        for t in range(len(first), len(u)):
            values = np.ones(len(member["factors"]))
            for k, term in enumerate(member["factors"]):
                for signal, lag, function, at, _ in term:
                    x = (y, u)[signal][t - lag] - at
                    values[k] *= {0: x, 5: max(x, 0), 6: min(x, 0)}[function]
            leverage = np.sum((member["spread"] @ values) ** 2)
            is_out = not member["limits"][0] < y[t - 1] < member["limits"][1]
            recent += ((1e6 if is_out else min(leverage, 1e6)) - recent) / 50
            y[t] = np.clip(member["coefficients"] @ values, *member["limits"])
            say.append(member["weight"] / (1 + 0.1 * max(recent - 1, 0)) ** 2)
        runs.append(y[len(first) :])
        says.append(say)
    middle = np.linspace(0.25, 0.75, 20001)[1::2]
    pairs = zip(np.transpose(runs), np.transpose(says), strict=True)
    return [
        np.quantile(run, middle, weights=say, method="inverted_cdf").mean() for run, say in pairs
    ]


def test_its_free_run_is_the_weighted_middle_half_of_its_members(committee, tmp_path):
    committee.save(tmp_path / "model.json")
    (u, y), lag = saturating(1, 150), committee.max_lag_
    u[100:] *= 3
    expected = slow_run(json.loads((tmp_path / "model.json").read_text()), u, y[:lag])
    np.testing.assert_allclose(committee.simulate(u, y)[lag:], expected, atol=2e-3)


def test_it_is_saved_whole(committee, tmp_path):
    committee.save(tmp_path / "model.json")
    loaded, (u, y) = NARX.load(tmp_path / "model.json"), saturating(1)
    for use in ("simulate", "predict", "simulate_band", "predict_band"):
        np.testing.assert_array_equal(getattr(loaded, use)(u, y), getattr(committee, use)(u, y))
    assert [member.terms_ for member in loaded.members_] == [
        member.terms_ for member in committee.members_
    ]


@pytest.mark.parametrize("key", ["spread", "coefficients"])
def test_a_damaged_member_is_refused(committee, key, tmp_path):
    committee.save(tmp_path / "model.json")
    saved = json.loads((tmp_path / "model.json").read_text())
    saved["outputs"][0]["committee"]["members"][1][key].pop()
    (tmp_path / "model.json").write_text(json.dumps(saved))
    with pytest.raises(TermsiftError, match="Save the model again"):
        NARX.load(tmp_path / "model.json")


def test_each_member_is_the_equation_that_it_prints(committee):
    u, _y = saturating(1)
    assert committee.members_[0].terms_ == committee.terms_
    assert committee.equation_.startswith(
        f"The leading member of a committee of {len(committee.members_)},"
    )
    assert any(
        not any(sign in term for term in member.terms_ for sign in "*^")
        for member in committee.members_
    )
    for member in committee.members_:
        (alone,), run = member.members_, member.simulate(u[:80], np.zeros(member.max_lag_))
        right = alone.equation_.partition(" = ")[2].removesuffix(" + e[t]")
        for terms in ({right: 1}, dict(zip(member.terms_, member.coef_, strict=True))):
            assert value(terms, {"y": run, "u": u}, 50) == pytest.approx(run[50], abs=1e-4)


def test_it_beats_one_equation_whose_cost_is_stated():
    ratios = []
    for seed in range(5):
        train, test = saturating(seed, 600), saturating(100 + seed)
        one = NARX(committee=False).fit(*train)
        ratios.append(NARX().fit(*train).rmse(*test) / one.rmse(*test))
        assert len(one.members_) == 1 and len(one.terms_) <= 15
        assert ("times the committee's" in one.choice_) == ("no equation" in one.choice_)
    assert (
        np.median(ratios) < 0.9 and "times the committee's" in NARX(max_terms=6).fit(*train).choice_
    )


def test_it_keeps_to_the_settings():
    u, y = saturating(0)
    assert len(NARX(n_terms=7).fit(u, y).terms_) == 7
    for one in (NARX(max_terms=9).fit(u, y), NARX(max_terms=9, noise="white").fit(u, y)):
        assert len(one.terms_) <= 9 and len(one.members_) == 1
    narx = NARX(options={"include": ["u[t-1]^2"], "exclude": ["1", "u[t-2]"]}).fit(u, y)
    assert len(narx.members_) > 1
    for member in narx.members_:
        assert {"u[t-1]^2", "1", "u[t-2]"} & set(member.terms_) == {"u[t-1]^2"}
    given = NARX(2, 2, 2).fit(u, y)
    assert given.max_lag_ <= 2 and not any(
        "(" in t for member in given.members_ for t in member.terms_
    )


def test_offsets_and_units_do_not_matter(committee):
    (u, y), (fresh_u, fresh_y) = saturating(0), saturating(1)
    moved = NARX().fit(1e3 * u + 1e7, 0.01 * y + 101325)
    assert moved.rmse(1e3 * fresh_u + 1e7, 0.01 * fresh_y + 101325) == pytest.approx(
        0.01 * committee.rmse(fresh_u, fresh_y), rel=0.1
    )


def test_its_bands_are_finite_and_widen_beyond_the_data(committee):
    (u, y), lag = saturating(1, 1000), committee.max_lag_
    for low, high in (committee.simulate_band(u, y), committee.predict_band(u, y)):
        assert ((low < y) & (y < high))[lag:].mean() > 0.85
        assert np.median((high - low)[lag:]) < 0.7 * y.std()
    within, beyond = (np.ptp(committee.simulate_band(s * u, y), axis=0)[lag:] for s in (1, 4))
    assert np.isfinite(beyond).all() and np.median(beyond) > 3 * np.median(within)


def test_predictions_use_only_earlier_outputs_and_improve_on_the_free_run(committee):
    u, y = saturating(1)
    for steps in (1, 5):
        changed = np.where(np.arange(len(y)) > 200 - steps, y + 1, y)
        np.testing.assert_array_equal(
            *(committee.predict(u, measured, steps)[:201] for measured in (y, changed))
        )
    assert committee.rmse(u, y, steps=1) < committee.rmse(u, y)


def test_gaps_recordings_weights_and_several_outputs():
    (u, y), (fresh_u, fresh_y) = saturating(0, 600), saturating(1)
    y, weights = np.column_stack([y, y**2]), np.random.default_rng(0).uniform(0.5, 2, 600)
    u[150] = y[100:104, 0] = y[::17, 1] = np.nan
    narx = NARX().fit(np.split(u, [350]), np.split(y, [350]), weights)
    assert len(narx.members_) > 1
    assert (narx.rmse(fresh_u, np.column_stack([fresh_y, fresh_y**2])) < 0.15).all()


def test_a_plant_that_integrates_is_not_clipped():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(-1, 1, 120), 5)
    narx = NARX().fit(u, lfilter([0, 0.1], [1, -1], np.tanh(1.5 * u)) + rng.normal(0, 0.001, 600))
    assert narx.simulate(np.full(600, 0.5), np.zeros(narx.max_lag_))[-1] == pytest.approx(
        37, rel=0.3
    )


def test_trust_says_why_it_cannot_judge_one(committee):
    with pytest.raises(TermsiftError, match="is a committee"):
        termsift.trust(committee)


def test_a_study_measures_the_committee(tmp_path):
    system = {
        "equation": "y[t] = 0.8*y[t-1] + tanh(u[t-1]) - 0.2*abs(y[t-2])",
        "samples": 300,
        "inputs": {"u": {"distribution": "normal", "sd": 2}},
        "measurement_noise": {"snr_db": 50},
    }
    study = {
        "system": system,
        "candidates": {
            "family": "polynomial",
            "output_lags": "auto",
            "input_lags": "auto",
            "degree": "auto",
        },
        "validation": {"samples": 300},
        "methods": {"exchange": {}, "one": {"algorithm": "exchange", "choose_by": "criterion"}},
    }
    errors = termsift.run(study, replications=3, workers=1).free_run_rmse.mean("replication")
    assert errors.sel(selector="exchange") < errors.sel(selector="one")


def test_the_printout_and_the_report_open_with_a_verdict(tmp_path):
    u, y = saturating(0)
    clock = pd.date_range("2024-01-01", periods=len(u), freq="min", name="time")
    pd.DataFrame({"u": u, "y": y}, clock).to_csv(tmp_path / "d.csv")
    command = ["select", str(tmp_path / "d.csv"), "--output", "y", "--output-lags", "auto"]
    printed = CliRunner().invoke(app, [*command, "--report", str(tmp_path / "r.html")]).stdout
    page = (tmp_path / "r.html").read_text("utf-8")
    assert printed.startswith(
        "On blocks of rows that were held out in turn, the free run of y errs"
    )
    printed = " ".join(printed.split())
    assert (
        printed.index("A linear model errs")
        < printed.index("not the whole model")
        < printed.index("y[t] =")
    )
    assert page.index("A linear model errs") < page.index("<img") < page.index("y[t] =")
    found = json.loads(CliRunner().invoke(app, [*command, "--no-committee", "--json"]).stdout)
    blocks = found["held_out_blocks"]
    assert found["members"] == 1 and blocks["committee"] <= blocks["model"] < blocks["mean"]
    assert blocks["mean"] == pytest.approx(y.std(), rel=0.2)
