"""A model as source code that needs no library of ours, or as an equation in LaTeX.

The names of a user's columns stand only in comments, as quoted ASCII. The code goes by position.
"""

import json
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import jinja2

from termsift.modelling.fitted import FittedModel
from termsift.presentation.model_names import check_function_name
from termsift.presentation.text_tables import LATEX, printable
from termsift_tasks.errors import unknown
from termsift_tasks.terms import NOISE, RADIAL, RAMPS, RELATIONS, TIME, Factor, Function, Term

SUFFIXES = {".py": "python", ".c": "c", ".m": "matlab", ".tex": "latex"}
TERMS_IN_LINE = 3  # of LaTeX


class Syntax(NamedTuple):
    sample: str  # of a signal, from its array, row, place (from 0 or 1) and the array's width
    time: str
    prefix: str = ""  # of abs, max and min


SYNTAXES = {
    "python": Syntax("{array}[{row}][{place}]", "(start + t)"),
    "c": Syntax("{array}[({row}) * {width} + {place}]", "(double)(start + t)", "f"),
    "matlab": Syntax("{array}({row}, {number})", "(start + t - 1)"),
}


def model_code(fitted: FittedModel, language: str, name: str) -> str:
    """The text of a file with the function `name`, which runs the model freely."""
    language = str(language).lower()
    if language == "latex":
        return _latex(fitted)
    if language not in SYNTAXES:
        raise unknown("language", language, SUFFIXES.values())
    check_function_name(name)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), trim_blocks=True, keep_trailing_newline=True
    )
    syntax, (low, _, high, _) = SYNTAXES[language], fitted.ranges
    columns = [
        f"{json.dumps(signal)}, trained from {low[place]:.6g} to {high[place]:.6g}"
        for place, signal in enumerate(fitted.signals)
    ]
    sums = [
        [
            " * ".join([repr(float(coefficient)), *_factors(term, syntax, fitted)])
            for term, coefficient in zip(own.terms, own.coefficients, strict=True)
        ]
        for own in fitted.model.equations
    ]
    return templates.get_template(f"{language}.jinja").render(
        name=name,
        outputs=columns[: fitted.outputs],
        inputs=columns[fitted.outputs :],
        lag=fitted.model.longest_lag,
        sums=sums,
        sample_time=fitted.sample_time,
    )


def _factors(term: Term, syntax: Syntax, fitted: FittedModel) -> Iterator[str]:
    """In the simulator's own order of operations, so that they round alike."""
    shifted = [_shifted(factor, syntax, fitted) for factor in term]
    if term and term[-1].function in RADIAL:
        squares = " + ".join(f"{x} * {x}" for x in shifted)
        root = "sqrt" if term[-1].function == Function.EXPONENTIAL else ""
        yield f"exp(-{root}({squares}) / {float(term[-1].width * term[-1].width)!r})"
        return
    forms = {
        **{function: f"({{x}} {relation} 0.0)" for function, relation in RELATIONS.items()},
        Function.IDENTITY: "{x}",
        Function.RAMP_AFTER: "{f}max({x}, 0.0)",
        Function.RAMP_BEFORE: "{f}min({x}, 0.0)",
        Function.SQRT: "sqrt({f}max({x}, 0.0))",
        Function.ABS: "{f}abs({x})",
        Function.SIGN: "(({x} > 0.0) - ({x} < 0.0))",
    }
    for factor, x in zip(term, shifted, strict=True):
        form = forms.get(factor.function, factor.function.name.lower() + "({x})")
        yield form.format(x=x, f=syntax.prefix)


def _shifted(factor: Factor, syntax: Syntax, fitted: FittedModel) -> str:
    if factor.signal == TIME:
        value = syntax.time
    else:
        is_input = factor.signal >= fitted.outputs
        place = factor.signal - is_input * fitted.outputs
        value = syntax.sample.format(
            array="u" if is_input else "y",
            row=f"t - {factor.lag}" if factor.lag else "t",
            place=place,
            number=place + 1,
            width=len(fitted.signals) - fitted.outputs if is_input else fitted.outputs,
        )
    sign = "+" if factor.at < 0 else "-"
    return f"({value} {sign} {abs(float(factor.at))!r})" if factor.at else value


def _latex(fitted: FittedModel) -> str:
    """An `align*`, which needs the amsmath package."""
    time = "[t]" if fitted.is_series else ""
    names, lines = list(map(_latex_name, fitted.signals)), []
    for output, own in enumerate(fitted.model.equations):
        noise = NOISE + (f"_{{{output + 1}}}" if fitted.outputs > 1 else "")
        terms = [_latex_term(term, names, time) for term in own.terms]
        terms += [f"{noise}[t-{1 + k}]" for k in range(len(own.noise.moving_average))]
        digits = fitted.digits(output)
        parts = [
            ("- " if value < 0 else "+ ")
            + r"\,".join(filter(None, [_latex_number(abs(value), digits), term]))
            for term, value in zip(terms, fitted.parameters(output)[1], strict=True)
        ] + [f"+ {noise}{time}"]
        rows = (" ".join(parts[i : i + TERMS_IN_LINE]) for i in range(0, len(parts), TERMS_IN_LINE))
        lines.append(f"{names[output]}{time} &= {next(rows).removeprefix('+ ')}")
        lines += [rf"&\quad {row}" for row in rows]
    comment = f"% The sample time is {fitted.sample_time}.\n" if fitted.sample_time else ""
    return comment + "\\begin{align*}\n" + " \\\\\n".join(lines) + "\n\\end{align*}\n"


def _latex_name(name: str) -> str:
    if re.fullmatch("[A-Za-z]", name):
        return name
    return rf"\text{{{printable(name).translate(str.maketrans(LATEX))}}}"


def _latex_number(value: float, digits: int = 6) -> str:
    mantissa, _, exponent = f"{value:z.{digits}g}".partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def _latex_term(term: Term, names: list[str], time: str) -> str:
    def signal(factor: Factor) -> str:
        if factor.signal == TIME:
            return "t"
        return names[factor.signal] + (f"[t-{factor.lag}]" if factor.lag else time)

    def shifted(factor: Factor) -> str:
        return f"{signal(factor)} {'+' if factor.at < 0 else '-'} {_latex_number(abs(factor.at))}"

    def written(factor: Factor) -> str:
        function, x = factor.function, signal(factor)
        if factor.is_switch:
            relation = {">=": r"\ge", "<=": r"\le"}.get(RELATIONS[function], RELATIONS[function])
            return rf"\mathbf{{1}}({x} {relation} {_latex_number(factor.at)})"
        if function in RAMPS:
            return rf"\{'max' if function == Function.RAMP_AFTER else 'min'}({shifted(factor)}, 0)"
        forms = {Function.IDENTITY: x, Function.SQRT: rf"\sqrt{{{x}}}", Function.ABS: f"|{x}|"}
        return forms.get(function, rf"\operatorname{{{function.name.lower()}}}({x})")

    if term and term[-1].function in RADIAL:
        distance = " + ".join(f"({shifted(factor)})^2" for factor in term)
        if term[-1].function == Function.EXPONENTIAL:
            distance = rf"\sqrt{{{distance}}}"
        return rf"\exp\left(-\frac{{{distance}}}{{({_latex_number(term[-1].width)})^2}}\right)"
    powers = ((text, len(list(repeats))) for text, repeats in groupby(map(written, term)))
    return r"\,".join(text if power == 1 else f"{text}^{{{power}}}" for text, power in powers)
