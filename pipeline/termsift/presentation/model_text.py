"""A model's findings as sentences and tables, for a terminal, a notebook or a page."""

import html
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from termsift.presentation.numbers import cell_text, interval, number
from termsift.presentation.text_tables import UNWRAPPED, TextTable, as_html, as_text, printable
from termsift.tables.sample_time import SECONDS, SampleTime

ERRORS = {
    "rows": "rows",
    "sd": "sd of the output",
    "rmse": "RMSE",
    "leave_one_out_rmse": "leave-one-out RMSE, ignoring selection",
    "one_step_rmse": "one-step RMSE",
    "ahead_rmse": "RMSE {steps} steps ahead",
    "free_run_rmse": "free-run RMSE",
}
TUNED = {"cv": ", tuned by cross-validation,", "settings": ", with the settings that it was given,"}
WIDTH = 100

Part = str | list[str] | TextTable  # an equation, a paragraph's sentences, or a table


def finding_parts(found: dict[str, Any], with_verdict: bool = True) -> Iterator[Part]:
    """Lay out `findings` or `model_findings`, and any stability or trust added to them."""
    for output in found.get("outputs", [found]):
        if with_verdict and output.get("verdict"):
            yield output["verdict"]
        yield from _output_parts(output)
    if "stability" in found:
        yield from _stability_parts(found["stability"])
    if "trust" in found:
        yield from trust_parts(found["trust"])


def trust_parts(trust: dict[str, Any]) -> Iterator[Part]:
    def ends(term: dict[str, Any], prefix: str) -> str:
        low, high = term[f"{prefix}low"], term[f"{prefix}high"]
        return "" if low is None else interval(low, high)

    yield TextTable(
        f"If the model were true: {trust['replications']:,} replications",
        ["term", "found", "coefficient", "95% interval", "ignoring selection"],
        [
            [
                t["term"],
                f"{t['found']:.1%}",
                cell_text(t["coefficient"]),
                ends(t, ""),
                ends(t, "plain_"),
            ]
            for t in trust["terms"]
        ],
        1,
    )
    if others := [[other["term"], f"{other['found']:.1%}"] for other in trust["others"]]:
        yield TextTable("Terms that would often be found by mistake", ["term", "found"], others, 1)
    yield [f"Exactly its terms were found in {trust['recovered']:.1%} of them.", *trust["caveats"]]


def as_plain_text(parts: Iterable[Part]) -> str:
    def written(part: Part) -> str:
        if isinstance(part, TextTable):
            return as_text(part, UNWRAPPED).rstrip()
        if isinstance(part, str):
            return printable(part)
        return "\n".join(textwrap.fill(printable(sentence), WIDTH) for sentence in part)

    return "\n\n".join(map(written, parts))


def as_notebook_html(parts: Iterable[Part]) -> str:
    def written(part: Part) -> str:
        if isinstance(part, TextTable):
            return as_html(part)
        if isinstance(part, str):
            return f"<p><code>{html.escape(part)}</code></p>\n"
        return f"<p>{html.escape(' '.join(part))}</p>\n"

    return f'<div class="tex2jax_ignore mathjax_ignore">\n{"".join(map(written, parts))}</div>\n'


def _output_parts(found: dict[str, Any]) -> Iterator[Part]:
    yield from found["equation"].split("\n", 1) if found["members"] > 1 else [found["equation"]]
    if sentences := list(_sentences(found)):
        yield sentences
    if found.get("dynamics"):
        yield from _dynamics_parts(found)
    title = "The leading member" if found["members"] > 1 else "Model"
    columns = ("terms", "coefficients", "standard_errors_ignoring_selection")
    yield TextTable(
        f"{title} (the standard errors ignore selection)",
        ["term", "coefficient", "standard error"],
        [list(map(cell_text, row)) for row in zip(*(found[key] for key in columns), strict=True)],
        1,
    )
    order = "Steps" if found.get("steps_are_the_search") else "Steps: its terms in forward order"
    yield from _records(found.get("steps"), f"{order} (the p-values ignore selection)", labels=2)
    if "validation" in found:
        yield _validation(found["validation"])
    title = "Correlations of the residuals e, at their worst lag"
    yield from _records(found.get("residual_tests"), title)


def _dynamics_parts(found: dict[str, Any]) -> Iterator[Part]:
    def listed(values: list[float | None]) -> str:
        return ", ".join("none" if value is None else number(value) for value in values)

    name, point = found["output"], found["operating_point"]
    step = SampleTime(found["sample_time"] or 1, found["sample_time_unit"] or "")
    clock = str(step).partition(" ")[2]
    where = ", ".join(f"{key} = {number(value)}" for key, value in point.items())
    yield TextTable(
        f"Response of {name} to small steps from {where if len(point) < 4 else 'the mean inputs'}",
        ["input", "quantity", "unit", "estimate", "95% interval"],
        [[row["input"], row["quantity"], *_figure_cells(row, clock)] for row in found["dynamics"]],
        3,
    )
    curves = [curve for curve in found["steady_state"] if set(curve["rests"]) != {None}]
    if curves:
        yield TextTable(
            "Steady states" + ", with the other inputs at their means" * (len(point) > 1),
            ["input", "held at", f"{name} rests at"],
            [[curve["input"], listed(curve["values"]), listed(curve["rests"])] for curve in curves],
            3,
        )


def _figure_cells(figure: dict[str, Any], clock: str) -> list[str]:
    """A figure's unit, estimate and interval. Times are in the unit of the sample time."""
    unit, estimate, scale = figure["unit"], figure["estimate"], 1.0
    if unit == "s":
        unit, scale = clock, 1 / SECONDS[clock]
    estimate, low, high = (x and x * scale for x in (estimate, figure["low"], figure["high"]))
    if low is None:
        ends = "" if high is None else f"{number(high, 3)} or less"
    elif high is None:
        ends = f"{number(low, 3)} or more"
    else:
        ends = (
            f"{number(low)} to {number(high)}"
            if "dead" in figure["quantity"]
            else interval(low, high)
        )
    return [unit, "infinite" if estimate is None else number(estimate), ends]


def _sentences(found: dict[str, Any]) -> Iterator[str]:
    if "algorithm" in found:
        how = f" with {found['criterion']}" if found["criterion"] else TUNED[found["chosen_by"]]
        inputs = ", ".join(found["inputs"]) or "none"
        chose = f"{found['algorithm']}{how} chose among {found['candidates']:,} candidates on"
        chose = "It was fitted to" if found["reason"] in ("committee", "one") else chose
        yield (
            f"{chose} {found['rows']:,} rows. "
            f"Inputs: {textwrap.shorten(inputs, 3 * WIDTH, placeholder=' ...')}."
        )
    if found["sample_time"]:
        yield f"The sample time is {SampleTime(found['sample_time'], found['sample_time_unit'])}."
    yield from (note for note in found.get("notes", ()) if note not in found.get("verdict", ()))


def _validation(validation: dict[str, dict[str, Any]]) -> TextTable:
    def cell(errors: dict[str, Any], key: str) -> str:
        diverged = key == "free_run_rmse" and errors["diverged"]
        return "diverged" if diverged else cell_text(errors.get(key))

    first = next(iter(validation.values()))
    rows = [
        [label.format(**first), *(cell(errors, key) for errors in validation.values())]
        for key, label in ERRORS.items()
        if key in first
    ]
    return TextTable("Validation", ["", *(name.replace("_", " ") for name in validation)], rows, 1)


def _stability_parts(stability: dict[str, Any]) -> Iterator[Part]:
    count, subsample = stability["replications"], stability["subsample"]
    yield TextTable(
        f"Stability over {count:,} subsamples of {subsample:.0%} of the {stability['subsampled']}",
        ["term", "selected", "in the model"],
        [[t["term"], f"{t['share']:.1%}", cell_text(t["in_model"])] for t in stability["terms"]],
        1,
    )
    yield TextTable(
        "",
        ["selected", "structure"],
        [[f"{s['share']:.1%}", ", ".join(s["terms"]) or "none"] for s in stability["structures"]],
        2,
    )
    returned = f"The printed model itself returned in {stability['model_share']:.1%} of them."
    yield [returned, *stability["caveats"]]


def _records(records: list[dict[str, Any]] | None, title: str, labels: int = 1) -> Iterator[Part]:
    if records:
        rows = [list(map(cell_text, record.values())) for record in records]
        yield TextTable(title, list(records[0]), rows, labels)
