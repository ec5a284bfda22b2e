"""`termsift select`."""

import contextlib
import re
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from termsift.cli import model_options as options
from termsift.cli.model_files import ModelFiles
from termsift.cli.options import Overwrite, text_option
from termsift_tasks.errors import TermsiftError

AUTO = "auto"
READS_TIME = re.compile(r"(?<![\w\[])t\b|\[\s*t\s*-")  # a term that has t itself, or a lag
NOT_FOR_ODE = (
    *("output_lags", "input_lags", "noise", "noise_lags", "choose_by", "held_out", "stability"),
)


def select(
    file: options.File,
    outputs: Annotated[
        list[str],
        Option("--output", metavar="NAME", help="The column to explain. Repeatable."),
    ],
    inputs: Annotated[
        list[str] | None,
        Option(
            "--input",
            metavar="NAME",
            help="A column to explain it with. Repeatable. [default: every other column of "
            "numbers, but none with --ode, or if only --output-lags N is given]",
        ),
    ] = None,
    output_lags: Annotated[
        str | None,
        text_option(
            "The past outputs to offer: N for 1 to N, a list such as 1,2,12, or auto.", "N"
        ),
    ] = None,
    input_lags: Annotated[
        str | None,
        text_option(
            "The same for the inputs, where `0,` is the present sample alone. "
            "[default: --output-lags]",
            "N",
        ),
    ] = None,
    degree: Annotated[
        str | None,
        text_option(
            "The most factors in a term, or auto. [default: 1, or auto if the lags are]", "D"
        ),
    ] = None,
    functions: Annotated[
        list[str] | None,
        Option(
            "--function",
            metavar="F",
            help="Offer sqrt, abs, sign, sin, cos, tanh, exp or log of each signal. Repeatable.",
        ),
    ] = None,
    terms: Annotated[
        list[str] | None,
        Option(
            "--term",
            metavar="FORMULA",
            help="Offer a term of your own, such as '1/u[t-1]'. Without lags, only those and the "
            "constant are offered. Repeatable.",
        ),
    ] = None,
    bounds: Annotated[
        list[str] | None,
        Option(
            "--bound",
            metavar="TERM=LOW:HIGH",
            help="Keep a coefficient within limits, as in 'u[t-1]=0:', or fix it, as in "
            "'y[t-1]=1'. Repeatable.",
        ),
    ] = None,
    ode: Annotated[
        bool,
        Option("--ode", help="Find differential equations, of degree 3 unless --degree is given."),
    ] = False,
    order: Annotated[
        int | None, text_option("With --ode: 2 if only positions were measured.", "N")
    ] = None,
    step: Annotated[
        float | None, text_option("With --ode: the time between rows, if there is no clock.", "DT")
    ] = None,
    noise: Annotated[
        str | None,
        text_option(
            "The noise model: auto, white, coloured, sensor, coloured_sensor, both or "
            "coloured_both. "
            "[default: auto for exchange, and otherwise white]",
            "MODEL",
        ),
    ] = None,
    noise_lags: Annotated[int, text_option("Add the terms e[t-1] to e[t-N].", "N")] = 0,
    algorithm: Annotated[
        str,
        Option(
            help="The search: exchange, exact, ols, fsp, dma, ga, backward, lasso, relaxed_lasso "
            "or stlsq.",
            metavar="A",
        ),
    ] = "exchange",
    criterion: Annotated[
        str | None, text_option("The score: graded, ebic, mdl (or bic), aic, aicc or press.", "C")
    ] = None,
    constant: Annotated[
        str | None, text_option("The constant term: forced, candidate or absent.", "HOW")
    ] = None,
    n_terms: Annotated[
        int | None, text_option("Exactly this many terms, counting the constant.", "N")
    ] = None,
    max_terms: Annotated[int | None, text_option("At most this many terms.", "N")] = None,
    choose_by: Annotated[
        str | None,
        text_option(
            "What settles the final model: simulation or criterion. "
            "[default: simulation for exchange, and otherwise criterion]",
            "HOW",
        ),
    ] = None,
    committee: Annotated[
        bool,
        Option(help="Answer with a committee where the data single out no equation."),
    ] = True,
    seed: Annotated[int, Option(help="For the search and the subsamples.", metavar="S")] = 0,
    held_out: Annotated[
        int | None, text_option("Fit without the last N rows, and report the errors on them.", "N")
    ] = None,
    stability: Annotated[
        int | None, text_option("Repeat the procedure on R subsamples, and count each term.", "R")
    ] = None,
    trust: Annotated[
        int | None, text_option("Repeat the procedure on R simulations of the model. Try 200.", "R")
    ] = None,
    trust_out: Annotated[str | None, text_option("Keep those results in a store.", "STORE")] = None,
    save: Annotated[
        Path | None, text_option("Write the model, for `termsift apply`.", "FILE.json")
    ] = None,
    predictions: options.Predictions = None,
    report: options.Report = None,
    export: Annotated[
        list[Path] | None,
        text_option("Write the model as .py, .c, .h, .m or .tex. Repeatable.", "FILE"),
    ] = None,
    overwrite: Overwrite = False,
    as_json: options.Json = False,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    missing: options.Missing = None,
    empty_rows: options.EmptyRows = None,
    time: options.Time = None,
    recordings: options.Recordings = None,
    tags: options.Tags = None,
    tag_values: options.TagValues = None,
    resample: options.Resample = None,
) -> None:
    """Find a model in a table of measurements.

    Without lags, it chooses among the table's columns. It prints a verdict, the equation, the
    coefficients, the steps, the errors and the tests of the residuals.
    """
    from termsift.settings import check
    from termsift_tasks.ranges import Count

    files = ModelFiles(save, predictions, report, export or ())
    files.check([file], overwrite)
    if trust is not None:
        check("--trust", trust, Count)
    elif trust_out:
        raise TermsiftError("--trust-out has nothing to keep. Add --trust 200.")
    table = options.table_options(locals())
    settings: dict[str, Any] = {"functions": functions, "algorithm": algorithm}
    settings |= {"criterion": criterion, "constant": constant}
    settings |= {"n_terms": n_terms, "max_terms": max_terms}
    settings |= {"terms": terms or None, "bounds": dict(map(_bound, bounds or ())) or None}
    trusting = {"replications": trust, "out": trust_out, "progress": sys.stderr.isatty()}
    trusting = trusting if trust else {}
    if ode:
        from termsift.cli.ode_commands import read_timed, refuse_options, select_ode

        refuse_options({key: value for key, value in locals().items() if key in NOT_FOR_ODE})
        signals = read_timed(file, outputs, inputs or [], table, step)
        settings |= {
            "degree": _degree(degree or "3", False),
            "order": 1 if order is None else order,
        }
        found = select_ode(signals, settings, seed, files, trusting)
        return options.show(found, signals.notes, as_json)
    if order is not None or step is not None:
        raise TermsiftError("--order and --step are for differential equations. Add --ode.")
    from termsift.cli.narx_commands import read_counted, select_narx

    lags = _lags("--output-lags", output_lags), _lags("--input-lags", input_lags or output_lags)
    is_series = any(lags) or noise_lags != 0 or any(map(READS_TIME.search, terms or ()))
    if not inputs:
        is_undriven = is_series and input_lags is None and lags[0] != AUTO and not terms
        inputs = [] if is_undriven else None
    signals = read_counted(file, outputs, inputs, table, is_series)
    if inputs is None and len(signals.names) == len(outputs) and not (lags[0] or terms):
        raise TermsiftError(f"{file} has no numbers besides {outputs[0]!r}. Give --output-lags.")
    settings |= {
        "family": "polynomial" if is_series or terms else "columns",
        "degree": _degree(degree, AUTO in lags),
        "noise": noise,
    }
    settings |= {"output_lags": lags[0], "input_lags": lags[1], "noise_lags": noise_lags}
    settings |= {"choose_by": choose_by, "committee": committee}
    found = select_narx(signals, settings, seed, files, trusting, held_out, stability)
    options.show(found, signals.notes, as_json)


def _lags(flag: str, text: str | None) -> int | list[int] | str:
    if text and text.lower() == AUTO:
        return AUTO
    try:
        lags = [int(part) for part in (text or "0").removesuffix(",").split(",")]
    except ValueError:
        raise TermsiftError(
            f"{flag} {text} is not valid. Give N, a list such as 1,2,12, or auto."
        ) from None
    return lags if text and "," in text else lags[0]


def _bound(text: str) -> tuple[str, list[float | None]]:
    name, _, limits = text.rpartition("=")
    with contextlib.suppress(ValueError):
        ends = [float(end) if end.strip() else None for end in limits.split(":")]
        if name.strip() and (len(ends) == 2 or (len(ends) == 1 and ends != [None])):
            return name.strip(), [ends[0], ends[-1]]
    raise TermsiftError(
        f"--bound {text} is not valid. Give TERM=VALUE, or TERM=LOW:HIGH with either end optional."
    )


def _degree(text: str | None, has_auto_lags: bool) -> int | str:
    if text is None:
        return AUTO if has_auto_lags else 1
    if text.lower() != AUTO and not text.lstrip("-").isdecimal():
        raise TermsiftError(f"--degree {text} is not valid. Give a number, or auto.")
    return AUTO if text.lower() == AUTO else int(text)
