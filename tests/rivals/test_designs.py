"""The designs of methods papers, each against NumPy's own, and truths that vary."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import termsift
from small_studies import assert_same_bits
from termsift import TermsiftError
from termsift.study.study import load_study
from termsift_tasks.streams import Streams

BASE = {"rows": 40, "columns": 7, "coefficients": [1, 0, -2, 0, 0, 0.5], "snr": 2}
RANDOM = BASE | {"coefficients": 3, "pattern": "random", "signs": "random", "correlation": 0.5}
MANY = 60_000
UNLIKELY = 1e-4
BLOCKS = np.equal.outer(*[np.arange(7) // 3] * 2)
GAPS = abs(np.subtract.outer(range(7), range(7)))


def source(data=None, **settings):
    study = {"system": BASE | settings, "methods": {"ols": {}}} | ({"data": data} if data else {})
    if data:
        study["system"] = {k: v for k, v in study["system"].items() if k != "columns"}
    return load_study(study).experiments[0].source


def drawn(design, count=1):
    return design.record(Streams(1, np.arange(count))).recordings


def correlations(settings):
    value, structure = settings["correlation"], settings.get("structure", "ar1")
    matrix = {"ar1": value**GAPS, "equal": value + 0 * GAPS, "block": value * BLOCKS}[structure]
    return np.where(GAPS, matrix, 1)


@pytest.mark.parametrize("binary", [0, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {"correlation": -0.6},
        {"correlation": 0.6, "structure": "equal"},
        {"correlation": -0.15, "structure": "equal"},
        {"correlation": 0.8, "structure": "block", "block_size": 3},
    ],
    ids=str,
)
def test_columns_against_numpy(settings, binary):
    design = source(rows=MANY, binary_columns=binary, binary_share=0.3, **settings)
    y, X = np.split(drawn(design)[0].T, [1], axis=1)
    generator = np.random.default_rng(0)
    plain = generator.multivariate_normal(np.zeros(7), correlations(settings), 4 * MANY)
    plain[:, :binary] = plain[:, :binary] > stats.norm.isf(0.3)
    np.testing.assert_allclose(np.cov(X.T), np.cov(plain.T), atol=0.03)
    signal = plain @ design.beta
    response = signal + generator.normal(0, signal.std() / np.sqrt(2), len(signal))
    assert stats.ks_2samp(y[:, 0], response).pvalue > UNLIKELY
    for weights in (*np.eye(7)[[0, 6]], *generator.normal(size=(3, 7))):
        assert stats.ks_2samp((X * weights).sum(1), (plain * weights).sum(1)).pvalue > UNLIKELY
    model = generator.normal(size=8)
    error = np.mean((response - model[0] - plain @ model[1:]) ** 2) / (signal.var() / 2)
    exact = design.relative_test_errors(model[None], design.beta[None])
    assert exact == pytest.approx(error, rel=0.03)


@pytest.mark.parametrize(
    ("noise", "plain"),
    [
        ({"distribution": "t", "df": 3}, lambda g: g.standard_t(3, MANY) / np.sqrt(3)),
        ({"distribution": "laplace", "sd": 9}, lambda g: g.laplace(size=MANY) / np.sqrt(2)),
        ({"distribution": "exponential", "mean": 4}, lambda g: g.exponential(size=MANY) - 1),
        ({"distribution": "uniform", "low": 0}, lambda g: g.uniform(-1, 1, MANY) * np.sqrt(3)),
        ({"mean": 2, "filter": {"numerator": [1, 1]}}, lambda g: g.normal(size=MANY)),
        (
            {"spikes": {"share": 0.1, "size": 3}},
            lambda g: (
                g.normal(size=MANY) + 3 * 2**0.5 * g.choice([0, 1, -1], MANY, p=[0.9, 0.05, 0.05])
            ),
        ),
    ],
)
def test_any_noise_is_centred_and_scaled_by_snr(noise, plain):
    design = source(rows=MANY, noise=noise)
    y, *columns = drawn(design)[0]
    scaled = (y - design.beta @ columns) / np.sqrt(design.beta @ design.beta / 2)
    assert stats.ks_2samp(scaled[::2], plain(np.random.default_rng(0))).pvalue > UNLIKELY


def test_noise_without_a_variance_keeps_its_own_scale():
    cauchy = {"distribution": "t", "df": 1, "scale": 3}
    y = drawn(source(rows=MANY, coefficients=0, snr=None, noise=cauchy))[0, 0]
    assert stats.kstest(y, stats.cauchy(scale=3).cdf).pvalue > UNLIKELY
    with pytest.raises(TermsiftError, match="variance inf"):
        source(noise=cauchy)


def test_places_and_signs_are_uniform_and_each_replication_has_the_snr():
    design, streams = source(**RANDOM | {"amplitude": 0.5}), Streams(1, np.arange(20_000))
    betas = design.betas(streams)
    _, counts = np.unique(betas, axis=0, return_counts=True)
    assert len(counts) == 35 * 8 and set(np.unique(betas)) == {-0.5, 0, 0.5}
    assert stats.chisquare(counts).pvalue > UNLIKELY
    np.testing.assert_array_equal(design.betas(streams.within("validation")), betas)
    recordings = design.record(streams).recordings
    noise = recordings[:, 0] - np.einsum("rj,rjt->rt", betas, recordings[:, 1:])
    variances = np.einsum("ri,ij,rj->r", betas, 0.5**GAPS, betas) / 2
    assert stats.kstest((noise / np.sqrt(variances)[:, None]).ravel(), "norm").pvalue > UNLIKELY


@pytest.fixture(scope="module")
def frame():
    generator = np.random.default_rng(2)
    values = generator.lognormal(size=(60, 7)) @ generator.uniform(size=(7, 7))
    return pd.DataFrame(values, columns=list("abcdefg")).assign(price=generator.normal(size=60))


@pytest.mark.parametrize("standardize", [True, False])
def test_a_real_table_against_numpy(frame, standardize):
    data, X = {"file": frame, "output": "price"}, frame.to_numpy()[:, :7]
    X = stats.zscore(X) if standardize else X
    design = source(data, rows=None, standardize=standardize)
    recordings, signal = drawn(design, 500), X @ design.beta
    np.testing.assert_allclose(recordings[7, 1:].T, X)
    noise = (recordings[:, 0] - signal) / np.sqrt(signal.var() / 2)
    assert stats.kstest(noise.ravel(), "norm").pvalue > UNLIKELY
    model = np.arange(8.0)
    error = 1 + np.mean((signal - model[0] - X @ model[1:]) ** 2) / (signal.var() / 2)
    assert design.relative_test_errors(model[None], design.beta[None]) == pytest.approx(error)
    firsts = drawn(source(data, rows=20, standardize=standardize), 2000)[:, 1]
    assert all(len(set(own)) == 20 for own in firsts.tolist())
    counts = np.unique(firsts, return_counts=True)[1]
    assert len(counts) == 60 and stats.chisquare(counts).pvalue > UNLIKELY


def test_a_planted_truth_is_stored_and_replayed(frame, tmp_path):
    frame.drop(columns="price").to_csv(tmp_path / "table.csv", index=False)
    data = {"file": str(tmp_path / "table.csv"), "inputs": list("abcdefg")}
    system = {"coefficients": 2, "pattern": "random", "snr": 5}
    study = {"data": data, "system": system, "methods": {"oracle": {}, "frols": {}}}
    results = termsift.run(study, tmp_path / "out", replications=8)
    assert results.term.values.tolist() == ["1", *"abcdefg"]
    assert results.recovered.sel(selector="oracle").all()
    assert results.method_algorithm.values.tolist() == ["oracle", "ols"]
    (tmp_path / "table.csv").unlink()
    again = termsift.replay(tmp_path / "out", 5)
    assert again.verdict == "identical" and list(again.truth) == again.selections["oracle"].terms


@pytest.fixture(scope="module")
def varying():
    study = {
        "sweep": {"pattern": ["random", "first"]},
        "system": BASE | {"coefficients": 3, "pattern": "$pattern"},
        "methods": {"ols": {}, "fsp": {}, "oracle": {}},
        "measures": {"interval_coverage": {}},
    }
    return termsift.run(study, replications=300)


def test_every_measure_is_against_the_replications_own_truth(varying):
    runs = varying.sel(pattern="random", selector="ols")
    true, chosen = runs.drawn_coefficient.values, runs.selected.values == 1
    false = (chosen & (true == 0)).sum(axis=1)
    np.testing.assert_array_equal(runs.spurious, false)
    np.testing.assert_array_equal(runs.missed, (~chosen & (true != 0)).sum(axis=1))
    np.testing.assert_allclose(runs.false_discovery, false / np.maximum(chosen.sum(axis=1), 1))
    errors = runs.coefficient.values - true
    np.testing.assert_allclose(runs.coefficient_error, np.linalg.norm(errors, axis=1))
    np.testing.assert_allclose(runs.relative_test_error, 1 + (errors**2).sum(axis=1) / 1.5)
    steps = np.where(true != 0, runs.entry_step, 0).max(axis=1)
    np.testing.assert_array_equal(runs.steps_to_truth, steps)
    oracle = varying.sel(selector="oracle")
    assert oracle.recovered.all() and abs(oracle.interval_coverage.mean() - 0.95) < 0.03


def test_the_tables_of_terms_follow_a_varying_truth(varying):
    tables, runs = (
        termsift.summary(varying),
        varying.sel(pattern="random", selector="ols", term="x5"),
    )
    true, chosen = runs.drawn_coefficient.values, runs.selected.values == 1
    row = tables.terms.loc["random", "ols", "x5"]
    assert row["if_true"] == pytest.approx(chosen[true != 0].mean())
    assert row["if_false"] == pytest.approx(chosen[true == 0].mean())
    errors = runs.coefficient.values - true
    for given, own in (("offered", errors), ("selected", errors[chosen])):
        row = tables.coefficients.loc["random", "ols", "x5", given]
        expected = [own.mean(), own.std(ddof=1), np.sqrt(np.mean(own**2))]
        assert row[["bias", "empirical_se", "rmse"]].tolist() == pytest.approx(expected)
    assert tables.coefficients.loc["first", "ols", "x1", "offered"]["true"] == 1
    assert tables.structures.index.unique("pattern").tolist() == ["first"]
    assert "if true" in tables.text(table="terms")


def draw_terms(rng, count):
    return {f"u[t-{lag}]": rng.choice([-1, 1]) for lag in 1 + rng.permutation(4)[:count]}


def delayed(samples, rng, true_terms):
    u = rng.normal(size=samples + 4)
    y = sum(value * np.roll(u, int(name[4])) for name, value in true_terms.items())
    return {"u": u[4:], "y": y[4:] + rng.normal(0, 0.3, samples)}


def same_signs(data, truth, model):
    return all(model.get(term, 0) * value > 0 for term, value in truth.items())


def test_a_users_system_draws_its_truth_once_for_training_and_test_data():
    here = {"isolated": False}
    system = {"function": delayed, "samples": 200, "inputs": ["u"], **here}
    study = {
        "system": system | {"true_terms": {"function": draw_terms, "count": 2, **here}},
        "candidates": {"family": "polynomial", "input_lags": 4, "degree": 1},
        "validation": {"samples": 300},
        "methods": {"oracle": {}, "lasso": {"tune": "fresh"}},
        "measures": {"signs": {"function": same_signs, **here}},
    }
    results = termsift.run(study, replications=12, workers=1)
    assert len(np.unique(results.drawn_coefficient[0], axis=0)) > 5
    assert results.signs.all() and not results.missed.any()
    assert results.test_rmse.max() < 0.4 and results.relative_test_error.max() < 1.2
    study["system"]["true_terms"] = lambda rng: {"u[t-9]": 1}
    with pytest.raises(TermsiftError, match=r"Unknown term 'u\[t-9\]'"):
        termsift.run(study, replications=3, workers=1)


def test_a_replication_does_not_depend_on_its_batch(monkeypatch):
    system = RANDOM | {
        "structure": "equal",
        "binary_columns": 2,
        "noise": {"distribution": "laplace"},
    }
    study = {"system": system, "methods": {"stability": {"base": "ols", "pairs": 3}, "oracle": {}}}
    together = termsift.run(study, replications=9, workers=1)
    monkeypatch.setattr("termsift_tasks.replication.batches.BATCH_VALUES", 1)
    assert_same_bits(termsift.run(study, replications=9, workers=1), together)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"structure": "block"}, "block_size = 5"),
        ({"block_size": 2}, 'structure = "block"'),
        ({"structure": "equal", "correlation": -0.2}, "above -0.167"),
        ({"binary_columns": 8}, "exceeds the 7"),
        ({"noise": {"snr_db": 3}}, "no snr_db"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(TermsiftError, match=message):
        source(**settings)
