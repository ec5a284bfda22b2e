"""Hastie, Tibshirani and Tibshirani's finding about best subset and the lasso."""

import numpy as np
import xarray as xr

from termsift.analysis.inference import t_test
from termsift.presentation.numbers import estimate, label
from termsift.presentation.text_tables import TextTable
from termsift.store.reading import SELECTOR

KEPT = ("setting", "snr", SELECTOR, "replication")  # the other dimensions are averaged
LOW, HIGH = 0.25, 2  # signal-to-noise ratios
NEARLY_AS_GOOD = 0.02  # in relative test error
FINDINGS = (
    "the lasso beats best subset at low ratios",
    "best subset beats the lasso at high ratios",
    "the relaxed lasso does well at low ratios",
    "the relaxed lasso does well at high ratios",
)


def best_subset(results: xr.Dataset) -> list[TextTable]:
    """The errors by setting and ratio, and whether they bear the paper out."""
    if not set(KEPT) <= set(results.dims):
        return []
    errors = results["relative_test_error"].load().dropna("replication")
    # Cells share their random numbers, so only whole replications are independent.
    errors = errors.mean(set(errors.dims) - set(KEPT)).sortby("snr")
    return [_errors(errors), _findings(errors)] if errors.size else []


def _errors(errors: xr.DataArray) -> TextTable:
    by_cell = errors.transpose(*KEPT).values
    rows = [
        [str(setting), label(snr), *(estimate(*_mean(values)) for values in by_method)]
        for setting, by_snr in zip(errors["setting"].values, by_cell, strict=True)
        for snr, by_method in zip(errors["snr"].values.tolist(), by_snr, strict=True)
    ]
    title = "Test error over the best possible, averaged over the patterns and correlations"
    return TextTable(title, ["setting", "snr", *errors[SELECTOR].values], rows, 2)


def _findings(errors: xr.DataArray) -> TextTable:
    ends = (errors.sel(snr=slice(None, LOW)), errors.sel(snr=slice(HIGH, None)))
    rows = []
    for setting in errors["setting"].values:
        for place, end in enumerate(ends):
            if not end.size:
                continue
            by_method = end.sel(setting=setting).mean("snr")
            lasso, subset, relaxed = (
                by_method.sel({SELECTOR: name}).values
                for name in ("lasso", "best_subset", "relaxed_lasso")
            )
            lead = lasso - subset if place else subset - lasso
            better = min(lasso, subset, key=np.mean)
            rows.append([FINDINGS[place], str(setting), *_judged(lead, 0)])
            rows.append(
                [FINDINGS[2 + place], str(setting), *_judged(better - relaxed, NEARLY_AS_GOOD)]
            )
    rows.sort(key=lambda row: FINDINGS.index(row[0]))
    note = (
        f"Low ratios are those up to {LOW}, and high ones those from {HIGH}. A lead is in relative "
        "test error, and a verdict needs its whole 95% interval on one side. The relaxed lasso's "
        f"lead is over the better of the other two, and it does well above -{NEARLY_AS_GOOD}."
    )
    title = "Hastie, Tibshirani and Tibshirani (2020): their finding, and ours"
    return TextTable(
        title, ["the paper finds that", "setting", "our lead", "verdict"], rows, 2, [note]
    )


def _judged(leads: np.ndarray, allowance: float) -> tuple[str, str]:
    mean, error = _mean(leads)
    is_clear = t_test(np.array(mean + allowance), np.array(error), np.array(len(leads))) < 0.05
    verdict = "agrees" if mean + allowance > 0 else "differs"
    return estimate(mean, error), verdict if is_clear else "unclear"


def _mean(values: np.ndarray) -> tuple[float, float]:
    """The mean and its standard error."""
    spread = values.std(ddof=1) if len(values) > 1 else np.nan
    return float(values.mean()), float(spread / np.sqrt(len(values)))
