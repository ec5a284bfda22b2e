"""A model as source code that needs no library of ours.

The names of a user's columns stand only in comments, as quoted ASCII. The code goes by position.
"""

import json
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import jinja2
import numpy as np

from termsift.modelling.narx.model import NarxModel
from termsift.modelling.ode.model import OdeModel
from termsift.presentation.filter_tables import filter_tables
from termsift.presentation.model_latex import model_latex, ode_latex
from termsift.presentation.model_names import check_function_name
from termsift_tasks.errors import unknown
from termsift_tasks.models.committee import CAUTION, LOST, MEMORY, SHARPNESS, Committee
from termsift_tasks.recording import Layout
from termsift_tasks.terms import RADIAL, RELATIONS, TIME, Factor, Function, Sum, Term

SUFFIXES = {".py": "python", ".c": "c", ".h": "h", ".m": "matlab", ".tex": "latex"}


class Syntax(NamedTuple):
    sample: str  # of a signal, from its array, row, place (from 0 or 1) and the array's width
    time: str
    past: str  # a committee's member's own output, from its lag, or its place from 0
    prefix: str = ""  # of abs, max and min
    is_member: bool = False


SYNTAXES = {
    "python": Syntax("{array}[{row}][{place}]", "(start + t)", "past[{place}]"),
    "c": Syntax(
        "{array}[({row}) * {width} + {place}]", "(double)(start + t)", "past[{place}]", "f"
    ),
    "matlab": Syntax("{array}({row}, {number})", "(start + t - 1)", "past({lag})"),
}


# The others are written by their names.
FORMS = {
    **{function: f"({{x}} {relation} 0.0)" for function, relation in RELATIONS.items()},
    **dict.fromkeys(RADIAL, "{x} * {x}"),
    Function.IDENTITY: "{x}",
    Function.RAMP_AFTER: "{f}max({x}, 0.0)",
    Function.RAMP_BEFORE: "{f}min({x}, 0.0)",
    Function.SQRT: "sqrt({f}max({x}, 0.0))",
    Function.ABS: "{f}abs({x})",
    Function.SIGN: "(({x} > 0.0) - ({x} < 0.0))",
    Function.INVERSE: "(1.0 / {x})",
}
C_SLOPES = {
    **dict.fromkeys([*RELATIONS, Function.SIGN], "0.0"),
    **dict.fromkeys(RADIAL, "2 * x"),
    Function.RAMP_AFTER: "x > 0",
    Function.RAMP_BEFORE: "x < 0",
    Function.SQRT: "x > 0 ? 0.5 / sqrt(x) : 0.0",
    Function.ABS: "(x > 0) - (x < 0)",
    Function.SIN: "cos(x)",
    Function.COS: "-sin(x)",
    Function.TANH: "1 - tanh(x) * tanh(x)",
    Function.EXP: "exp(x)",
    Function.LOG: "1 / x",
    Function.INVERSE: "-1 / (x * x)",
}


def model_code(model: NarxModel | OdeModel, language: str, name: str) -> str:
    """The text of a file with the function `name`, which runs the model or gives its rates."""
    language = str(language).lower()
    if language == "latex":
        return ode_latex(model) if isinstance(model, OdeModel) else model_latex(model)
    if language not in SUFFIXES.values():
        raise unknown("language", language, SUFFIXES.values())
    check_function_name(name)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), trim_blocks=True, keep_trailing_newline=True
    )
    if isinstance(model, OdeModel):
        return templates.get_template(f"{language}_ode.jinja").render(
            _rates(model, language), name=name
        )
    is_c, (low, _, high, _) = language in ("c", "h"), model.ranges
    syntax = SYNTAXES["c" if is_c else language]
    columns = [
        f"{json.dumps(signal)}, trained from {low[place]:.6g} to {high[place]:.6g}"
        for place, signal in enumerate(model.signals)
    ]
    core = model.core
    is_committee = isinstance(core, Committee)
    suffix = "_committee" * (is_committee and language != "h")
    template = templates.get_template(f"{language}{suffix}.jinja")
    return template.render(
        name=name,
        outputs=columns[: model.outputs],
        inputs=columns[model.outputs :],
        lag=core.longest_lag,
        sample_time=model.sample_time,
        **(filter_tables(model) | {"functions": _functions(model)} if is_c else {}),
        **(
            _panels(model, syntax._replace(is_member=True), is_c)
            if is_committee
            else _sums(model, syntax)
        ),
    )


def _rates(model: OdeModel, language: str) -> dict[str, Any]:
    sample = "{array}({number})" if language == "matlab" else "{array}[{place}]"
    syntax, states = (
        SYNTAXES.get(language, SYNTAXES["c"])._replace(sample=sample),
        model.flow.states,
    )
    layout = Layout(model.names, 0, states)
    velocities: list[Sum] = [{(Factor(state),): 1.0} for state in range(model.outputs, states)]
    sums = [
        " + ".join(" * ".join([repr(c), *_factors(t, syntax, layout)]) for t, c in rate.items())
        for rate in (*velocities, *model.equations)
    ]
    return {
        "states": list(map(json.dumps, model.names[:states])),
        "inputs": list(map(json.dumps, model.names[states:])),
        "unit": model.step.unit,
        "sums": [text.replace("+ -", "- ") or "0.0" for text in sums],
    }


def _sums(model: NarxModel, syntax: Syntax) -> dict[str, Any]:
    equations = model.core.equations
    sums = [
        [
            " * ".join([repr(float(coefficient)), *_factors(term, syntax, model)])
            for term, coefficient in zip(equation.terms, equation.coefficients, strict=True)
        ]
        for equation in equations
    ]
    return {
        "sums": sums,
        "start_maps": [equation.noise.start_map.tolist() for equation in equations],
    }


def _panels(model: NarxModel, syntax: Syntax, predicts: bool) -> dict[str, Any]:
    """The values for a committee's template.

    Code that only simulates leaves out the members that have no say in a free run.
    """
    assert isinstance(model.core, Committee)
    by_output = [
        [
            {
                "terms": [" * ".join(["1.0", *_factors(t, syntax, model)]) for t in equation.terms],
                "coefficients": equation.coefficients.tolist(),
                "weight": float(weight),
                "low": float(limits[0]),
                "high": float(limits[1]),
                "spread": [row[: k + 1] for k, row in enumerate(spread.tolist())],
                "errors": [float(np.nan_to_num(error)) for error in errors],
            }
            for (equation, weight, limits, spread, _), *errors in zip(
                panel.members, panel.errors_ahead(1), panel.free_run_errors, strict=True
            )
            if weight or predicts
        ]
        for panel in model.core.panels
    ]
    pairs = zip(by_output, model.core.panels, strict=True)
    return {
        "panels": [
            {"members": members, "start_map": panel.start_map.tolist()} for members, panel in pairs
        ],
        "most_members": max(map(len, by_output)),
        "most_terms": max(
            1, *(len(member["terms"]) for members in by_output for member in members)
        ),
        "caution": CAUTION,
        "recent_samples": MEMORY,
        "sharpness": SHARPNESS,
        "first_members": [0, *accumulate(map(len, by_output))],
        "lost": LOST,
    }


def _factors(term: Term, syntax: Syntax, model: NarxModel | Layout) -> Iterator[str]:
    """Write a term's factors in the simulator's order of operations, so that they round alike."""
    shifted = [_shifted(factor, syntax, model) for factor in term]
    if term and term[-1].function in RADIAL:
        squares = " + ".join(_applied(term[-1].function, x, syntax) for x in shifted)
        root = "sqrt" if term[-1].function == Function.EXPONENTIAL else ""
        yield f"exp(-{root}({squares}) / {float(term[-1].width * term[-1].width)!r})"
        return
    for factor, x in zip(term, shifted, strict=True):
        yield _applied(factor.function, x, syntax)


def _applied(function: Function, x: str, syntax: Syntax) -> str:
    return FORMS.get(function, function.name.lower() + "({x})").format(x=x, f=syntax.prefix)


def _functions(model: NarxModel) -> list[tuple[int, str, str]]:
    """The number, the value and the slope of each function that the filter in C needs."""
    used = sorted({factor.function for factor in model.core.factors} - {Function.IDENTITY})
    return [
        (int(function), _applied(function, "x", SYNTAXES["c"]), C_SLOPES[function])
        for function in used
    ]


def _shifted(factor: Factor, syntax: Syntax, model: NarxModel | Layout) -> str:
    if factor.signal == TIME:
        value = syntax.time
    elif syntax.is_member and factor.signal < model.outputs:
        value = syntax.past.format(lag=factor.lag, place=factor.lag - 1)
    else:
        is_input = factor.signal >= model.outputs
        place = factor.signal - is_input * model.outputs
        value = syntax.sample.format(
            array="u" if is_input else "y",
            row=f"t - {factor.lag}" if factor.lag else "t",
            place=place,
            number=place + 1,
            width=len(model.signals) - model.outputs if is_input else model.outputs,
        )
    sign = "+" if factor.at < 0 else "-"
    return f"({value} {sign} {abs(float(factor.at))!r})" if factor.at else value
