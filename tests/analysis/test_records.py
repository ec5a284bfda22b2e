"""Analysis knows a measure by its record, and infers one for a variable that a user adds."""

import json

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import termsift
from termsift.store.reading import SELECTOR
from termsift_tasks.replication.variables import VARIABLES, Variable

RUN = {"sd": 0.1, "lags": 2, SELECTOR: "ols"}
KEY = tuple(RUN.values())


@pytest.fixture(scope="module")
def finished(results):
    return results.isel(replication=slice(150))


def test_every_record_comes_back_from_its_attributes():
    for name, record in VARIABLES.items():
        attributes = json.loads(json.dumps(record.attributes(name), allow_nan=False))
        assert Variable.from_attributes(name, attributes) == record


@pytest.mark.parametrize(
    ("name", "compute"),
    [
        ("excess", lambda r: (r.model_size.fillna(0) - 4).astype(int)),  # -1 is a value
        ("twice", lambda r: (2 * r.recovered).assign_attrs(r.recovered.attrs)),  # and no rate
        ("model_size", lambda r: r.model_size / 8),  # and not whole
        ("error", lambda r: r.test_rmse - r.mse),  # and not text
        ("threshold", lambda r: r.mse.transpose()),  # and not by term
        ("best", lambda r: r.mse.min(SELECTOR)),
        ("small", lambda r: r.model_size < 4),
    ],
)
def test_an_assigned_variable_is_summarized_plotted_and_exported(finished, name, compute):
    own = finished.assign({name: compute(finished)})
    values = own[name].broadcast_like(own.status).sel(RUN).values.astype(float)
    tables = termsift.summary(own)
    row = tables.measures.loc[(*KEY, name)]
    assert_allclose(row[["count", "mean", "std"]], [150, values.mean(), values.std(ddof=1)], 1e-6)
    assert ("median" in row.dropna()) == (name != "small")
    assert name in tables.text()
    line = termsift.plot_measure(own, name, Figure().subplots(), "lags", {"sd": 0.1}).lines[1]
    assert line.get_ydata()[1] == pytest.approx(values.mean() * (100 if name == "small" else 1))
    exported = termsift.export(own).query("sd == 0.1 and lags == 2 and method == 'ols'")
    assert_allclose(exported[name], values)


def test_an_assigned_variable_is_compared_in_the_direction_that_it_names(finished):
    gain = (-finished.mse).assign_attrs(better="higher")
    rows = termsift.compare(finished.assign(gain=gain)).differences.loc[0.1, 2, "fsp", "ols"]
    test = stats.ttest_rel(*gain.sel(RUN | {SELECTOR: ["fsp", "ols"]}).values)
    assert rows["p_value"]["gain"] == pytest.approx(test.pvalue)
    assert rows["wins"]["gain"] == rows["wins"]["mse"] != rows["losses"]["mse"]


def test_a_measure_that_termsift_has_never_heard_of_follows_its_own_record(finished):
    record = Variable("float64", "own", least=0, most=1, pooled=True, group="Mine", note="Mind it.")
    rare = xr.ones_like(finished.mse).where(finished.replication > 0, 0)
    tables = termsift.summary(finished.assign(own=rare.assign_attrs(record.attributes("own"))))
    row = tables.measures.loc[(*KEY, "own")]
    assert row["mean"] + 1.96 * row["se"] > row["high"] == 1
    assert tables.pooled.loc[("ols", "own"), "high"] == 1
    assert "Mine\n" in tables.text()
    assert "Mind it." in tables.text()


def test_a_category_is_shown_as_shares(finished):
    found = finished.assign(noise_found=finished.model_size % 3)
    found.noise_found.attrs = VARIABLES["noise_found"].attributes("noise_found")
    tables, codes = termsift.summary(found), found.noise_found.sel(RUN).values.astype(int)
    names = [f"noise_found={name}" for name in VARIABLES["noise_found"].categories]
    shares = np.bincount(codes, minlength=len(names)) / 150
    assert_allclose(tables.measures.loc[KEY]["mean"][names], shares)
    assert "noise_found: share of the runs" in tables.text()
    assert {"white", "coloured_sensor"} <= set(tables.text().split())


def test_no_interval_passes_a_bound(results):
    rows = termsift.summary(results.isel(replication=slice(3))).measures
    rows = rows.xs("spurious", level="measure").dropna(subset="low")
    assert (rows["mean"] - 4.3 * rows["se"] < 0).any()
    assert rows["low"].min() == 0
