"""Tables 1 and 2, Figure 1 and section 3.2 of Grüter and Vesin."""

import math

import xarray as xr

from termsift.presentation.text_tables import TextTable
from termsift.store.reading import SELECTOR, table_attribute
from termsift_studies import printed_figures

NOTABLE = 3  # standard errors


def autoregressive(results: xr.Dataset) -> list[TextTable]:
    return [_iterations(results, "autoregressive", "Table 1: iterations until convergence")]


def polynomial(results: xr.Dataset) -> list[TextTable]:
    return [_iterations(results, "polynomial", "Table 2: iterations and evaluations")]


def sunspots(results: xr.Dataset) -> list[TextTable]:
    """Figure 1 has no printed values, so its four claims are tested."""
    means = results[["model_size", "mse", "score"]].mean("replication").sortby("centres")
    ga, ols, lowest = (means.sel({SELECTOR: name}) for name in ("ga", "ols", "ols_lowest"))
    large = ols.model_size.sel(centres=slice(30, None))
    claims = {
        "The GA keeps more centres as it is offered more": (
            (ga.model_size.diff("centres") > 0).all(),
            ga.model_size,
        ),
        "OLS keeps about the same number (within a fifth, from 30 up)": (
            large.max() <= 1.2 * large.min(),
            ols.model_size,
        ),
        "The GA's MSE is lower (OLS minus GA)": ((ols.mse > ga.mse).all(), ols.mse - ga.mse),
        "The GA's MDL is lower (OLS minus GA)": (
            (ols.score > ga.score).all(),
            ols.score - ga.score,
        ),
    }
    rows = [
        [claim, "agrees" if holds else "disagrees", *(f"{v:.1f}" for v in values.values)]
        for claim, (holds, values) in claims.items()
    ]
    leads = ", ".join(f"{lead:.1f}" for lead in (lowest.score - ga.score).values)
    note = (
        "The method ols stops at the first minimum of the MDL. When it takes the lowest on its "
        f"whole path (ols_lowest), the GA's lead in MDL is {leads}."
    )
    headings = ["the paper says", "here", *(f"{count} centres" for count in means.centres.values)]
    return [TextTable("Figure 1: the GA against OLS", headings, rows, 2, [note])]


def kohonen(results: xr.Dataset) -> list[TextTable]:
    """The paper gives no figures, so each side is judged at its own best number of centres."""
    runs = results[["model_size", "score", "test_rmse"]].load().sortby("centres")
    on_map, at_random = runs.sel(placement="som"), runs.sel(placement="random")
    som, ga = on_map.sel({SELECTOR: "every_centre"}), at_random.sel({SELECTOR: "ga"})
    figures = {
        "MDL: the map, every centre": som.score,
        "MDL: the GA, random centres": ga.score,
        "MDL: every random centre": at_random.score.sel({SELECTOR: "every_centre"}),
        "MDL: the GA, the map's centres": on_map.score.sel({SELECTOR: "ga"}),
        "centres kept: the GA, random centres": ga.model_size,
        "held-out RMSE: the map, every centre": som.test_rmse,
        "held-out RMSE: the GA, random centres": ga.test_rmse,
    }
    rows = [
        [label, *(f"{mean:.1f}" for mean in values.mean("replication").values)]
        for label, values in figures.items()
    ]
    som, ga = (r.sel(centres=r.score.mean("replication").idxmin()) for r in (som, ga))
    lead = (som.score - ga.score).to_series()
    verdict = "agrees" if lead.mean() > NOTABLE * lead.sem() else "does not show that"
    note = (
        'The paper says that the GA "found significantly better models than the clustering '
        f'algorithm". This run {verdict}: with the map at its best ({int(som.centres)} centres) '
        f"and the GA at its best ({int(ga.centres)} on offer), the GA's lead in MDL is "
        f"{lead.mean():.1f} (standard error {lead.sem():.1f}). Their held-out RMSE is "
        f"{float(som.test_rmse.mean()):.1f} and {float(ga.test_rmse.mean()):.1f}."
    )
    headings = ["centres", *map(str, runs.centres.values)]
    return [TextTable("Section 3.2: the GA against Kohonen's map", headings, rows, 1, [note])]


def _iterations(results: xr.Dataset, table: str, title: str) -> TextTable:
    printed = printed_figures("gruter-vesin")
    keys, rows, apart, within_sd = table_attribute(results, "sweep"), [], 0, 0
    for cell in printed[table]:
        runs = results.sel({SELECTOR: "ga"} | {key: cell[key] for key in keys})
        iterations = runs.iterations.load().astype(float)
        difference = float(iterations.mean()) - cell["iterations"]
        errors = difference / (cell["sd"] / math.sqrt(printed["trials"]))
        apart += abs(errors) > NOTABLE
        within_sd += abs(difference) <= cell["sd"]
        row = [str(cell[key]) for key in keys]
        row += [f"{float(iterations.mean()):.2f} ± {float(iterations.std()):.1f}"]
        row += [f"{cell['iterations']:.2f} ± {cell['sd']}", f"{errors:+.1f}"]
        row += ["disagrees" if abs(errors) > NOTABLE else "agrees"]
        if "evaluations" in cell:
            row += [f"{float(runs.evaluations.mean()):.2f}", f"{cell['evaluations']:.2f}"]
        rows.append(row)
    headings = [*keys, "mean ± sd", "paper", "difference in SE", "", "evaluations", "paper"]
    note = (
        f"{within_sd} of {len(rows)} means lie within one printed standard deviation of the "
        f"paper's. The gap is more than {NOTABLE} of its standard errors (sd / 10) for {apart} of "
        "them. The paper does not print its coefficients, noise or number of samples."
    )
    return TextTable(title, headings[: len(rows[0])], rows, len(keys), [note])
