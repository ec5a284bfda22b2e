"""A model's predictions as a CSV file, and its findings and pictures as one HTML page."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import termsift
from termsift.modelling.narx.predictions import Predictions
from termsift.presentation.export import output_path, replacing
from termsift.presentation.figures import styled
from termsift.presentation.model_plots import (
    plot_predictions,
    plot_steady_state,
    plot_step_response,
)
from termsift.presentation.model_text import Part, finding_parts
from termsift.presentation.pages import data_url, write_html
from termsift.presentation.text_tables import spreadsheet_text


def write_predictions(path: Path, table: pd.DataFrame) -> None:
    for place in (place for place, kind in enumerate(table.dtypes) if kind.kind not in "biuf"):
        table.isetitem(place, table.iloc[:, place].map(spreadsheet_text))
    with replacing(path) as draft:
        table.to_csv(draft, index=False, header=list(map(spreadsheet_text, table.columns)))


def write_report(out: str | Path, found: dict[str, Any], predictions: Predictions) -> Path:
    model = predictions.model
    return write_page(
        out,
        model.signals[: model.outputs],
        [output.get("verdict", ()) for output in found.get("outputs", [found])],
        predictions.remarks(),
        _pictures(predictions),
        finding_parts(found, with_verdict=False),
    )


def write_page(
    out: str | Path,
    outputs: Sequence[str],
    verdicts: Iterable[Sequence[str]],
    remarks: Iterable[str],
    pictures: Iterable[tuple[str, Callable[[Figure], Figure]]],
    parts: Iterable[Part],
) -> Path:
    """Write the page of any kind of model. Each picture is a caption, and what draws it."""
    path = output_path(out, (".html", ".htm"))
    with styled():
        drawn = [(caption, data_url(draw(Figure()), dpi=150)) for caption, draw in pictures]
    write_html(
        path,
        "model.html",
        outputs=", ".join(outputs),
        verdicts=list(map(" ".join, verdicts)),
        remarks=list(remarks),
        pictures=drawn,
        parts=parts,
        version=termsift.__version__,
    )
    return path


def _pictures(predictions: Predictions) -> Iterator[tuple[str, Callable[[Figure], Figure]]]:
    model = predictions.model
    yield (
        "The band comes from the errors on held-out rows, and widens where the members disagree."
        if model.is_committee
        else "The band allows for the noise and for the doubt about the coefficients. It does not "
        "allow for wrong terms.",
        partial(plot_predictions, predictions),
    )
    if model.has_dynamics:
        yield (
            "Step responses. From rest, with the inputs at their training means, one input steps "
            "to an end of its training range.",
            partial(plot_step_response, model),
        )
        yield (
            "Steady states, across one input's training range with any others at their means. The "
            "slope is the gain. A plant that was never left to settle may rest elsewhere.",
            partial(plot_steady_state, model),
        )
