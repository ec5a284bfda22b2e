"""The summary against plain xarray, NumPy and SciPy."""

import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import termsift
from termsift.analysis import measures, scan, terms
from termsift.analysis.results import as_results
from termsift.presentation.headline import headline
from termsift.presentation.measure_tables import measure_table
from termsift.presentation.text_tables import as_text
from termsift.store.reading import SELECTOR

RUN = {"sd": 0.3, "lags": 2, SELECTOR: "fsp"}
KEY = tuple(RUN.values())


def like(table, values):
    """An xarray result in the order of a table's rows."""
    series = values.to_series().rename_axis(index=lambda name: name.replace(SELECTOR, "method"))
    return series.reorder_levels(table.index.names).reindex(table.index)


def test_every_replication_is_accounted_for(summary, results):
    for value, name in enumerate(["pending", "ok", "diverged", "failed"]):
        expected = like(summary.counts, (results.status == value).sum("replication"))
        assert expected.any()
        assert summary.counts[name].tolist() == expected.tolist()
    assert "Unfinished: 3,600 of 4,800 runs are finished" in summary.text()
    assert set(summary.failures.index.unique("method")) == {"fragile"}
    assert summary.failures["first_error"].str.contains("no luck").all()


@pytest.mark.parametrize(
    "name",
    ["recovered", "missed", "mse", "score", "evaluations", "steps_to_truth", "free_run_rmse"],
)
def test_means_equal_plain_xarrays(summary, store, name):
    values = xr.open_zarr(store, consolidated=False, chunks=None)[name].astype(float).load()
    table = summary.measures.xs(name, level="measure")
    assert table["count"].sum() == values.count()
    assert_allclose(table["mean"], like(table, values.mean("replication")), rtol=1e-12)
    variance = ((values - values.mean("replication")) ** 2).sum("replication")
    assert_allclose(table["std"] ** 2 * (table["count"] - 1), like(table, variance), atol=1e-12)


def test_intervals_and_quantiles(summary, results):
    own = results.sel(RUN).isel(replication=results.status.sel(RUN) == 1)
    rate, mean = (summary.measures.loc[(*KEY, name)] for name in ("recovered", "mse"))
    wilson = stats.binomtest(int(own.recovered.sum()), own.recovered.size).proportion_ci(
        0.95, "wilson"
    )
    assert_allclose(rate[["low", "high"]], wilson)
    assert_allclose(mean[["low", "high"]], stats.ttest_1samp(own.mse, 0).confidence_interval())
    expected = np.quantile(own.mse, list(measures.QUANTILES.values()))
    assert_allclose(mean[list(measures.QUANTILES)], expected)
    reached = summary.measures.loc[(*KEY, "reached_truth"), "mean"]
    assert 0 < reached < 1
    assert reached == pytest.approx(own.steps_to_truth.notnull().mean())


def test_quantiles_of_a_long_run_say_what_they_rest_on(store, results, monkeypatch):
    monkeypatch.setattr(measures, "MOST_VALUES", 0)
    monkeypatch.setattr(measures, "ALWAYS_KEPT", 70)
    tables = termsift.summary(store)
    row = tables.measures.loc[(0.1, 2, "fsp", "mse")]
    assert (row["quantile_count"], row["count"]) == (70, 150)
    assert row["median"] == pytest.approx(np.median(results.mse.sel(RUN | {"sd": 0.1})[:70]))
    assert "quantiles from" in tables.text()


def test_terms_and_coefficients(summary, results):
    frequencies = like(summary.terms, results.selected.astype(float).mean("replication"))
    assert_allclose(summary.terms["frequency"], frequencies)
    assert summary.terms["count"].sum() == results.selected.count()
    for given in ("offered", "selected"):
        table = summary.coefficients.xs(given, level="given").query("count > 1")
        values = results.coefficient.where(results.selected >= (given == "selected"))
        errors = values - results.true_coefficient
        assert_allclose(table["bias"], like(table, errors.mean("replication")), atol=1e-12)
        assert_allclose(table["rmse"] ** 2, like(table, (errors**2).mean("replication")))
        spread = ((errors**2 - (errors**2).mean("replication")) ** 2).mean("replication")
        assert_allclose(
            table["mse_se"] ** 2 * (table["count"] - 1), like(table, spread), atol=1e-12
        )


def test_centres_are_counted_by_their_row():
    results = termsift.run("rbf-sunspots", replications=6).sel(centres=[10, 30])
    own = results.sel({"centres": 30, SELECTOR: "ols"})
    rows, chosen = own.centre_row.values, own.selected.values == 1
    offered, kept = Counter(rows[rows >= 0].tolist()), Counter(rows[chosen].tolist())
    table = termsift.summary(results).terms.loc[30, "ols"]
    assert table["frequency"].to_dict() == {
        f"centre at row {row:.0f}": kept[row] / count for row, count in offered.items()
    }


@pytest.mark.parametrize("room", [terms.MOST_BYTES, 0])
def test_commonest_structures_and_orders(store, results, room, monkeypatch):
    monkeypatch.setattr(terms, "MOST_BYTES", room)
    tables, own, names = termsift.summary(store), results.sel(RUN), results.term.values
    counted = {"structures": Counter(), "orders": Counter()}
    for row in np.flatnonzero(own.status == 1):
        chosen = np.flatnonzero(own.selected.values[row] == 1)
        counted["structures"][" + ".join(names[chosen])] += 1
        counted["orders"][
            ", ".join(names[sorted(chosen, key=own.entry_step.values[row].item)])
        ] += 1
    for name, counter in counted.items():
        table = tables[name].loc[KEY]
        assert table["times"].tolist() == [counter[text] for text in table["terms"]]
        leading = 5 if room else 1
        assert table["times"].tolist()[:leading] == [n for _, n in counter.most_common(leading)]
        assert (table["count"] == counter.total()).all()


def test_r2_by_step(summary, results):
    own = results.sel(RUN)
    for step in range(3):
        r2 = (1 - own.entry_rss / own.tss).values[own.entry_step.values == step]
        row = summary.steps.loc[(*KEY, step)]
        expected = [step + 1, len(r2), r2.mean(), stats.sem(r2)]
        assert_allclose(row[["model_size", "count", "r2", "se"]], expected, atol=1e-12)


def test_pooling_clusters_by_replication(results):
    whole = results.sel(sd=0.1).isel(replication=slice(150))
    by_replication = whole.spurious.sel({SELECTOR: "ols"}).mean("lags")
    row = termsift.summary(whole).pooled.loc["ols", "spurious"]
    assert_allclose(row[["mean", "se"]], [by_replication.mean(), stats.sem(by_replication)])


def test_each_cell_weighs_the_same_in_a_pooled_mean(summary, results):
    expected = results.missed.mean("replication").mean(["sd", "lags"])
    assert_allclose(summary.pooled.xs("missed", level="measure")["mean"], expected)


def test_a_dataset_and_its_selections_agree_with_the_store(summary, results):
    turned = results.transpose("replication", ...).drop_encoding()
    for name, table in termsift.summary(turned).items():
        if name not in ("structures", "orders"):  # equally common ones may change places
            pd.testing.assert_frame_equal(table, summary[name], check_index_type=False, atol=1e-9)
    one = termsift.summary(results.sel(RUN))
    pd.testing.assert_frame_equal(one.measures.loc[KEY], summary.measures.loc[KEY])
    single = termsift.summary(results.sel(RUN | {"sd": 0.1, "replication": 7, "term": "1"}))
    assert single.terms["frequency"].tolist() == [1]


def test_methods_may_be_renamed_for_a_paper(summary, results):
    tables = termsift.summary(results.assign_coords({SELECTOR: ["FSP", "OLS", "GA", "Ours"]}))
    assert tables.counts.loc[0.3, 2, "GA"].equals(summary.counts.loc[0.3, 2, "ga"])
    assert "MDL for FSP, OLS, GA" in " ".join(tables.text().split())


def test_values_that_a_kill_left_in_pending_rows_are_ignored(results):
    killed = results.assign(status=results.status.where(results.replication < 100, 0))
    tables, expected = map(termsift.summary, (killed, results.isel(replication=slice(100))))
    for name in ("terms", "steps", "structures", "pooled"):
        pd.testing.assert_frame_equal(tables[name], expected[name])
    assert_allclose(tables.measures["mean"], expected.measures["mean"])


def test_a_precision_leaves_cells_with_different_counts(study):
    methods = {"ols": {"algorithm": "ols"}}
    precision = {"measure": "model_size", "standard_error": 0.1, "at_least": 10}
    tables = termsift.summary(termsift.run(study | {"methods": methods, "precision": precision}))
    assert tables.counts["not_needed"].nunique() > 1
    assert "The precision spared" in tables.text()
    assert "Unfinished" not in tables.text()


def test_the_short_form_fits_a_terminal_and_shows_the_losses(store, results):
    text = as_text(*headline(as_results(store)))
    assert max(map(len, text.splitlines())) <= 100
    assert {"diverged", "failed", "pending", "recovered"} <= set(text.splitlines()[0].split())
    many = xr.concat([results.assign_coords(lags=results.lags + 2 * i) for i in range(3)], "lags")
    grid, pooled = headline(as_results(many))
    assert pooled.title == "Mean over 18 cells"
    share = float(results.recovered.sel(sd=0.1, lags=2).mean("replication")[1])
    assert (*grid.rows[1][:2], grid.headings[3]) == ("0.1", "2", "ols")
    assert float(grid.rows[1][3].split()[0]) == pytest.approx(100 * share, abs=0.5)


@pytest.mark.parametrize("lost", [2, 3])
def test_a_figure_that_rests_on_few_replications_says_so(results, lost):
    cell = results.sel(RUN | {"sd": 0.1}).isel(replication=slice(150))
    assert "Caution" not in termsift.summary(cell).text()
    few = cell.assign(status=cell.status.where(cell.replication < 38, lost))
    if lost == 3:  # a failure counts as not recovered, and gives nothing else
        few["mse"] = few.mse.where(few.status == 1)
    (table,) = headline(as_results(few))
    assert "rest on only 38 of 150 replications" in table.notes[0]
    assert table.rows[0][table.headings.index("recovered")].endswith("(of 38)") == (lost == 2)
    assert measure_table(few, "mse").rows[0][-1].endswith("(of 38)")


def test_with_many_candidates_the_listed_terms_keep_their_figures(store, monkeypatch):
    monkeypatch.setattr(terms, "MOST_ROWS", 0)
    first = termsift.open_results(store).isel(replication=slice(2))
    short = termsift.summary(first)
    monkeypatch.undo()
    full = termsift.summary(first)
    notable = full.terms.query("frequency > 0 or true != 0")
    assert 0 < len(notable) < len(full.terms)
    pd.testing.assert_frame_equal(short.terms, notable)
    listed = full.coefficients.index.droplevel("given").isin(notable.index)
    pd.testing.assert_frame_equal(short.coefficients, full.coefficients[listed])
    assert "only the terms that are true or ever chosen" in short.notes[1]


def test_memory_does_not_grow_as_cells_times_candidates(monkeypatch):
    """The arrays repeat one cell, and so take no room themselves."""
    monkeypatch.setattr(scan, "THREADS", 1)  # or the peak would depend on their timing

    def peak(cells):
        chosen = np.zeros((1, 1, 1, 48_000), np.int8)
        chosen[..., :3] = 1
        axes, shape = ("cell", SELECTOR, "replication", "term"), (cells, *chosen.shape[1:])
        ones = (axes[:3], np.ones(shape[:3], np.int8))
        by_term = {"selected": chosen, "coefficient": 0.5 * chosen}
        arrays = {name: (axes, np.broadcast_to(own, shape)) for name, own in by_term.items()}
        arrays["true_coefficient"] = (axes[::3], arrays["coefficient"][1][:, 0, 0])
        labels = {SELECTOR: ["a"], "term": [f"x{j}" for j in range(shape[-1])]}
        dataset = xr.Dataset(arrays | {"status": ones, "recovered": ones}, labels)
        dataset.status.encoding["preferred_chunks"] = {"cell": 2, "replication": 1}
        tracemalloc.start()
        tables = termsift.summary(dataset)
        tables.text("json")
        termsift.plot_terms(tables, Figure().subplots())
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(tables.terms) == 3 * cells
        return most

    few = peak(8)
    assert peak(48) < few + 8 * 40 * 48_000  # less than one number more for each


def test_a_measure_that_failed_is_reported_though_its_run_did_not(results):
    cell = results.sel(RUN | {"sd": 0.1}).isel(replication=slice(150))
    errors = np.where(cell.replication % 50 == 7, "measure own: no luck", "").astype(object)
    tables = termsift.summary(cell.assign(error=("replication", errors)))
    assert tables.failures.values.tolist() == [[0, 3, "measure own: no luck"]]
    assert tables.notes[1].startswith("A measure is missing from 3 runs")
    assert "a measure failed" in tables.text()
