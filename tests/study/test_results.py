"""What a study records, recomputed from its replayed data with plain NumPy."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import termsift
from small_studies import narx

TRUE = {"y[t-1]", "u[t-2]", "y[t-1]*u[t-1]", "u[t-1]^2"}


def columns(data):
    y1, u1, u2 = data.y.shift(1), data.u.shift(1), data.u.shift(2)
    products = {"y[t-1]^2": y1**2, "y[t-1]*u[t-1]": y1 * u1, "y[t-1]*u[t-2]": y1 * u2}
    products |= {"u[t-1]^2": u1**2, "u[t-1]*u[t-2]": u1 * u2, "u[t-2]^2": u2**2}
    return pd.DataFrame({"1": 1.0, "y[t-1]": y1, "u[t-1]": u1, "u[t-2]": u2, **products})[2:]


def test_every_variable_of_a_replication(tmp_path):
    study = narx(replications=12, system__noise__sd=0.25, validation={"held_out": 30})
    study["methods"]["forward"]["full_path"] = True
    results = termsift.run(study, tmp_path / "a.zarr").isel(selector=0).load()
    assert 0 < results.recovered.mean() < 1
    for replication in range(12):
        own = results.isel(replication=replication)
        data = termsift.replay(tmp_path / "a.zarr", replication).data
        terms = own.term.values[own.selected == 1].tolist()
        table, target = columns(data)[terms], data.y[2:]
        fitted, (rss,), *_ = np.linalg.lstsq(table[:88], target[:88])
        np.testing.assert_allclose(own.coefficient.sel(term=terms), fitted)
        assert (own.coefficient.drop_sel(term=terms) == 0).all()
        mdl = 88 * np.log(rss / 88) + len(terms) * np.log(88)
        np.testing.assert_allclose([own.rss, own.mse, own.score], [rss, rss / 88, mdl])
        np.testing.assert_allclose(own.tss, 88 * np.var(target[:88]))
        assert own.model_size == len({*terms} - {"1"})
        assert (own.missed, own.spurious) == (len(TRUE - {*terms}), len({*terms} - TRUE - {"1"}))
        assert own.recovered == ({*terms} == TRUE | {"1"})
        assert own.steps_to_truth == own.entry_step.sel(term=list(TRUE)).max()
        one_step = (table @ fitted - target)[88:]
        np.testing.assert_allclose(own.test_rmse, np.sqrt((one_step**2).mean()))
        simulated = data.copy()
        for t in range(90, 120):
            simulated.loc[t, "y"] = columns(simulated[t - 2 : t + 1])[terms].iloc[0] @ fitted
        free_run = (simulated.y - data.y)[90:]
        np.testing.assert_allclose(own.free_run_rmse, np.sqrt((free_run**2).mean()))


def test_a_fresh_realization_gives_the_noise_level():
    results = termsift.run(narx(system__samples=2000, validation={"samples": 3000}))
    assert results.test_rmse.mean() == pytest.approx(0.1, rel=0.01)
    assert abs(np.corrcoef(results.test_rmse[0], results.mse[0])[0, 1]) < 0.5
    assert results.free_run_rmse.mean() > results.test_rmse.mean()


def test_terms_are_the_union_over_cells_and_missing_where_not_offered():
    methods = {"with": {"algorithm": "ols"}, "without": {"algorithm": "ols", "constant": "absent"}}
    study = narx(sweep={"lags": [1, 2]}, candidates__input_lags="$lags", methods=methods)
    results = termsift.run(study)
    offered = results.coefficient.notnull().all("replication")
    assert offered.sum("term").values.tolist() == [[6, 5], [10, 9]]
    assert results.term.values.tolist()[:4] == ["1", "y[t-1]", "u[t-1]", "u[t-2]"]
    assert (results.selected.notnull() == results.coefficient.notnull()).all()
    assert (results.missed.sel(lags=1) >= 1).all()
    assert results.steps_to_truth.sel(lags=1).isnull().all()


def test_diverged_replications_are_counted_and_have_no_results(tmp_path):
    termsift.run(narx(preset="S3", system=None, replications=400), tmp_path / "a.zarr")
    plain = xr.open_zarr(tmp_path / "a.zarr", consolidated=False, chunks=None)
    diverged = plain.status == plain.status.flag_meanings.split().index("diverged")
    assert 0.01 < diverged.mean() < 0.1
    for name in ("recovered", "rss", "model_size"):
        assert (plain[name].isnull() == diverged).all()


def test_a_swept_coefficient_is_the_truth():
    equation = "y[t] = $a*y[t-1] - $a*u[t-1] + e[t]"
    results = termsift.run(narx(sweep={"a": [-0.5, 0.7]}, system__equation=equation))
    truth = results.true_coefficient.sel(term=["y[t-1]", "u[t-1]"])
    assert truth.values.tolist() == [[-0.5, 0.5], [0.7, -0.7]]
    assert abs(results.coefficient.mean("replication") - truth).max() < 0.02


def test_the_store_holds_resolved_settings():
    results = termsift.run(narx(replications=1))
    settings = json.loads(json.loads(results.attrs["settings"])[""])
    assert settings["methods"]["forward"]["alpha"] == 0.05
    assert settings["system"]["divergence_limit"] == 1e6
    assert (results.method_criterion.item(), results.method_constant.item()) == ("mdl", "forced")
    assert json.loads(results.attrs["environment"])["numpy"] == np.__version__


def test_a_whole_dataset_can_be_masked_and_averaged(tmp_path):
    ours = termsift.run(narx(), tmp_path / "a.zarr")
    for results in (ours, xr.open_zarr(tmp_path / "a.zarr", consolidated=False)):
        one = results.sel(selector="forward")
        means = one.where(one.recovered == 1).mean("replication").compute()
        assert (means.model_size, means.method_criterion) == (4, "mdl")


def test_xarray_can_label_mask_and_save_the_results(tmp_path):
    def fragile(X, y, rng):
        return [0] if rng.random() < 0.5 else 1 / 0

    study = narx(sweep={"kind": ["normal", "uniform"]}, system__noise={"distribution": "$kind"})
    study |= {"replications": 8, "methods": {"fsp": {}, "±": fragile}}
    study["system"]["equation"] = "y[t] = 9*u[t-1] + e[t]"
    results = termsift.run(study, tmp_path / "a.zarr", workers=1)
    largest = results.coefficient.sel(selector="fsp").mean("replication").idxmax("term")
    assert largest.values.tolist() == ["u[t-1]"] * 2
    errors = results.error.where(results.status == 3)
    assert 0 < errors.count() == (results.status == 3).sum()
    assert "error" in results.where(results.recovered == 1).load()
    results.to_netcdf(tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc") as saved:
        xr.testing.assert_equal(saved, results)
        assert str(termsift.summary(saved)) == str(termsift.summary(results))


def test_the_distance_from_a_proven_optimum():
    methods = {name: {"algorithm": name, "criterion": "mdl"} for name in ("ols", "exact")}
    methods["other"] = {"algorithm": "ols", "criterion": "aic"}
    results = termsift.run(
        narx(preset="S1", system=None, candidates={"degree": 1}, methods=methods)
    )
    ols, exact, other = results.optimality_gap.values
    np.testing.assert_allclose(ols, results.score[0] - results.score[1], atol=1e-6)
    assert ols.max() > 1
    assert (exact == 0).all()
    assert np.isnan(other).all()


def test_a_plain_table_may_have_a_column_that_looks_like_time(tmp_path):
    (tmp_path / "d.csv").write_text("y,year\n" + "".join(f"{i % 7},{i}\n" for i in range(30)))
    study = {"data": {"file": tmp_path / "d.csv", "output": "y"}, "methods": {"ols": {}}}
    assert termsift.run(study, replications=1).term.values.tolist() == ["1", "year"]


def test_measured_data_from_a_dataframe():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 3)), columns=["a", "b", "c"])
    frame["out"] = 2 * frame.b + rng.normal(size=200)
    study = {"data": {"file": frame, "output": "out"}, "methods": {"ols": {}}, "replications": 50}
    results = termsift.run(study)
    assert results.fitted_rows == 126
    assert results.selected.sel(term="b").mean() == 1
    assert len(np.unique(results.rss)) == 50
    assert "recovered" not in results
