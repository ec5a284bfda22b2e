"""`candidate_table`: a family's candidates on a user's own signals, as a table for `select`."""

from typing import Any, cast

import numpy as np
import pandas as pd

from termsift.modelling.batch_of_one import streams_of
from termsift.modelling.frozen_settings import frozen
from termsift.modelling.narx.settings import family_named
from termsift.modelling.regression.select import UNSWITCHED
from termsift.settings import build, check
from termsift.tables.arrays import check_unique, refuse_values
from termsift.tables.signals import as_signals, is_several
from termsift_tasks.algebra.problems import is_ordinary, stored_columns
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.candidates.piecewise import Piecewise
from termsift_tasks.candidates.radial import Radial
from termsift_tasks.candidates.segments import Segments
from termsift_tasks.errors import TermsiftError
from termsift_tasks.ranges import Count
from termsift_tasks.recording import Layout
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import number_name

LARGEST_TABLE = 250_000_000  # values, which take 2 GB


def candidate_table(
    family: str,
    y: Any,
    *,
    u: Any = None,
    training_samples: int | None = None,
    seed: int = 0,
    **settings: Any,
) -> tuple[pd.DataFrame, pd.Series]:
    """Build a family's candidates from your own signals, as a table for `select`.

    Unlike `NARX` and a study, it stores every column, and refuses a table of over 2 GB. Segments
    without lags take 4 MB at 500 samples and 400 MB at 5,000, which a wider `spacing` divides.

    Args:
        family: `"piecewise"`, `"segments"`, `"rbf"` or `"polynomial"`.
        y: the output, (samples,). The names and the index of pandas objects are kept.
        u: the inputs, (samples,) or (samples, inputs).
        training_samples: place thresholds, borders and centres from only so many first samples, so
            that the rows after them can test a model.
        seed: for RBF centres.
        settings: the family's keys.

    Returns:
        The candidates as a DataFrame, and the output on the same rows, which start after the
            longest lag. Thresholds are named by their values. The DataFrame's `attrs` hold an RBF
            table's `centres` and `widths`, or tell `select` which terms have no switch, so pass it
            on as a DataFrame.

    Examples:
        >>> noise = np.random.default_rng(0).normal(0, 0.3, 300)
        >>> level = 5 + 3 * (np.arange(300) >= 210) + noise
        >>> X, y = termsift.candidate_table("segments", level)
        >>> termsift.select(X, y).terms
        ['1', '(t>=210)']
    """
    chosen = build(family_named(family), settings)
    signals, values, places = _whole_recording(u, y)
    samples = values.shape[1]
    layout = Layout(signals, _training_samples(training_samples, samples))
    history = chosen.history(layout)
    if layout.samples < history + 2:
        raise TermsiftError(
            f"{layout.samples} samples are too few for lags up to {history}. "
            "Use more samples or shorter lags."
        )
    catalogue = chosen.catalogue(layout, layout.samples - history)
    names = list(catalogue.names)
    if len(names) * samples > LARGEST_TABLE:
        raise TermsiftError(
            f"{len(names):,} candidates on {samples:,} samples exceed a table's limit of "
            f"{LARGEST_TABLE:,} values. Use fewer lags, thresholds or centres, or a wider spacing."
        )
    training = values[None, :, : layout.samples].copy()
    candidates = cast(TermSet, chosen.place(training, layout, streams_of(frozen(seed))[0]))
    if isinstance(chosen, Piecewise) and isinstance(chosen.thresholds, int):
        cuts = zip(
            chosen.switches(layout), chosen.thresholds_of(candidates, layout)[0], strict=True
        )
        names = chosen.names(layout, [_label(at, values[switch.signal]) for switch, at in cuts])
    first_of = {name: j for j, name in reversed(list(enumerate(names)))}  # quantiles may coincide
    kept = np.array(sorted(first_of.values())[1:])
    index = y.index if hasattr(y, "iloc") else pd.RangeIndex(samples)
    index = (index if places is None else index[np.unique(places, return_index=True)[1]])[history:]
    columns = stored_columns(candidates.problems(values[None]), 0, kept)
    table = pd.DataFrame(columns.T, index, [names[j] for j in kept], copy=False)
    if isinstance(chosen, Piecewise | Segments):
        table.attrs[UNSWITCHED] = [names[j] for j in kept if catalogue.degrees[j] == 1]
    if isinstance(chosen, Radial):
        centres, widths = candidates.arrays.at[0, 1:], candidates.arrays.widths[0, 1:]
        table.attrs.update(centres=centres.tolist(), widths=widths.tolist())
    return table, pd.Series(values[0, history:], index, name=signals[0])


def _whole_recording(u: Any, y: Any) -> tuple[tuple[str, ...], Floats, Ints | None]:
    if is_several(y):
        raise TermsiftError(f"y lists {len(y)} recordings. Give one, as (samples,).")
    signals = as_signals(u, y)
    if signals.outputs != 1:
        raise TermsiftError(f"y has {signals.outputs} outputs. Give one, as (samples,).")
    check_unique(signals.names)
    for name, values in zip(signals.names, signals.values, strict=True):
        with np.errstate(all="ignore"):
            if values.any() and not is_ordinary(values @ values):
                refuse_values(values, name)
    return signals.names, signals.values, signals.places


def _training_samples(asked: int | None, samples: int) -> int:
    if asked is None:
        return samples
    if check("training_samples", asked, Count) > samples:
        raise TermsiftError(f"training_samples = {asked} exceeds the {samples} samples. Lower it.")
    return int(asked)


def _label(threshold: float, compared: Floats) -> str:
    """Round a threshold to the fewest digits, from three up, that divide the samples alike."""
    above = (compared > threshold).sum()
    rounded = (float(f"{threshold:.{digits}g}") for digits in range(3, 18))
    return number_name(next(r for r in rounded if (compared > r).sum() == above))
