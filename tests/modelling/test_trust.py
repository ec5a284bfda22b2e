import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import termsift
from dynamic_data import SAMAD, columns, record
from termsift.running.trust import _source
from termsift_tasks.streams import Streams


def interval_hits(seeds, true=(1.0,), algorithm="ols", correlation=0.0, criterion="bic"):
    """For each chosen term, whether each interval holds its true coefficient, and their widths."""
    names, truth = [f"x{j}" for j in range(30)], dict(enumerate(true))
    for seed in seeds:
        rng = np.random.default_rng(seed)
        x = (1 - correlation) ** 0.5 * rng.normal(size=(100, 30))
        x += correlation**0.5 * rng.normal(size=(100, 1))
        y = x[:, : len(true)] @ true + rng.normal(size=100)
        narx = termsift.NARX(family="columns", algorithm=algorithm, criterion=criterion)
        terms = termsift.trust(
            narx.fit(pd.DataFrame(x, columns=names), y), seed=seed, workers=1
        ).terms
        for name, term in terms.iterrows():
            value = 0 if name == "1" else truth.get(names.index(name), 0)
            widening = (term.high - term.low) / (term.plain_high - term.plain_low)
            yield (
                term.low <= value <= term.high,
                term.plain_low <= value <= term.plain_high,
                widening,
            )


def test_intervals_cover_where_plain_ones_do_not():
    allowing, plain, _ = np.mean(list(interval_hits(range(15))), axis=0)
    assert allowing >= 0.9
    assert plain < 0.8


def test_a_weak_term_is_found_as_often_as_its_t_value_says():
    rng = np.random.default_rng(0)
    x, noise = np.linalg.qr(rng.normal(size=(400, 3)))[0].T[:2], rng.normal(size=400)
    y = np.array([20, 3]) @ x + noise - (x @ noise) @ x
    narx = termsift.NARX(0, [0], 1, "exact", "bic", constant="absent").fit(x.T, y)
    trust = termsift.trust(narx, 2000)
    power = norm.cdf(3 / narx.noise_.sd - np.log(400) ** 0.5)
    assert trust.terms["found"].tolist() == pytest.approx([1, power], abs=0.04)
    assert trust.recovered == trust.terms["found"].iloc[1]
    assert trust.terms["low"].iloc[1] <= 0 < trust.terms["plain_low"].iloc[1]
    assert "assumes that the model is true" in str(trust)


def test_replications_keep_the_inputs_the_starts_and_the_gaps():
    u, y = record(sd=0.05, samples=600)
    y += 100
    u[200], y[400] = np.nan, np.nan
    narx = termsift.NARX(2, 2, 2, "exact").fit(u, y)
    (new, same), (other, _) = _source(narx._training).record(Streams(0, np.arange(2))).recordings
    np.testing.assert_array_equal(same, u)
    np.testing.assert_array_equal(new[[0, 1, 400]], y[[0, 1, 400]])
    assert not np.isclose(new[2:200], other[2:200], 0, 1e-9).any()
    rows = np.r_[2:200, 203:400, 403:600]
    errors = new[rows] - columns(narx.terms_, {"y": new, "u": u}, rows) @ narx.coef_
    assert errors.std() == pytest.approx(narx.noise_.sd, rel=0.1)
    assert abs(errors).max() < 5 * narx.noise_.sd


def test_the_default_procedure_finds_a_clear_model_again():
    u, y = record(sd=0)
    narx = termsift.NARX().fit(u, y + np.random.default_rng(0).normal(0, 0.03, len(y)))
    trust = termsift.trust(narx, 4, workers=1)
    assert set(trust.terms.index) == set(SAMAD)
    assert trust.terms["found"].min() >= 0.75
    assert trust.results["noise_sd_found"].mean() == pytest.approx(0.03, rel=0.15)
    assert trust.terms["low"].isna().all()
    assert "need 40 replications" in trust._repr_html_()


def test_a_store_of_two_outputs_grows_on_dask(tmp_path):
    from distributed import Client

    u, y = record(sd=0.05)
    narx = termsift.NARX(2, 2, 2, "ols").fit(u, np.column_stack([y, record(u=-u, seed=1)[1]]))
    store, whole = tmp_path / "trust.zarr", termsift.trust(narx, 50)
    assert "y2: u[t-2]" in whole.terms.index
    termsift.trust(narx, 10, out=store)
    with Client(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ) as client:
        pd.testing.assert_frame_equal(
            termsift.trust(narx, 50, out=store, client=client).terms, whole.terms
        )


def test_a_border_between_segments_is_found_again():
    rng = np.random.default_rng(0)
    u = rng.normal(size=200)
    y = u + 3 * (np.arange(200) < 60) + rng.normal(0, 0.1, 200)
    trust = termsift.trust(termsift.NARX(0, [0], family="segments").fit(u, y), 10)
    assert trust.terms.loc["(t<60)", "found"] == 1
    assert trust.results["recovered"].mean() == trust.recovered


def test_what_cannot_be_repeated_is_refused(tmp_path):
    u, y = record(sd=0.05)
    narx = termsift.NARX(2, 2, 1, "ols")
    narx.fit(u, y).save(tmp_path / "model.json")
    with pytest.raises(ValueError, match="loaded model"):
        termsift.trust(termsift.NARX.load(tmp_path / "model.json"))
    with pytest.raises(termsift.TermsiftError, match="sample_weight"):
        termsift.trust(narx.fit(u, y, np.ones(len(y))))
    with pytest.raises(termsift.TermsiftError, match="centres"):
        termsift.trust(narx.set_params(family="rbf", options={"centres": 5}).fit(u, y))


def test_a_store_keeps_the_model_that_made_its_data(tmp_path):
    u, y = record(sd=0.05)
    narx, store = termsift.NARX(2, 2, 2, "ols").fit(u, y), tmp_path / "trust.zarr"
    results = termsift.trust(narx, 10, out=store).results
    replayed = termsift.replay(store, 3)
    assert not np.allclose(replayed.data["y"], y)
    assert results["true_coefficient"].count() >= len(narx.terms_)
    with pytest.raises(termsift.TermsiftError, match=r"data\.model"):
        termsift.trust(narx.set_params(n_terms=2).fit(u, y), 10, out=store)
