"""A model's equations in LaTeX."""

import re
from itertools import batched, groupby

from termsift.modelling.narx.model import NarxModel
from termsift.modelling.ode.model import OdeModel
from termsift.presentation.text_tables import LATEX, printable
from termsift_tasks.terms import NOISE, RADIAL, RAMPS, RELATIONS, TIME, Factor, Function, Term

TERMS_IN_LINE = 3


def model_latex(model: NarxModel) -> str:
    """An `align*`, which needs the amsmath package."""
    time = "[t]" if model.is_series else ""
    names, lines = list(map(_name, model.signals)), []
    for output, equation in enumerate(model.core.equations):
        noise = NOISE + (f"_{{{output + 1}}}" if model.outputs > 1 else "")
        terms = [_term(term, names, time) for term in equation.terms]
        terms += [f"{noise}[t-{1 + k}]" for k in range(len(equation.noise.moving_average))]
        values, left = model.parameters(output)[1], names[output] + time
        lines += _lines(left, terms, values.tolist(), model.digits(output), noise + time)
    comment = f"% The sample time is {model.sample_time}.\n" if model.sample_time else ""
    if model.is_committee:
        lines.insert(0, rf"&\text{{{model.caption}}}")
    return comment + _block(lines)


def ode_latex(model: OdeModel) -> str:
    names = list(map(_name, model.signals))
    outputs, lines = names[: model.outputs], []
    names[model.outputs : model.outputs] = [rf"\dot{{{n}}}" for n in outputs] * (model.order - 1)
    for output, equation in enumerate(model.equations):
        terms = [_term(term, names, "") for term in equation]
        left = rf"\{'d' * model.order}ot{{{outputs[output]}}}"
        lines += _lines(left, terms, list(equation.values()), model.digits(output))
    return _block(lines)


def _lines(
    left: str, terms: list[str], values: list[float], digits: int, noise: str = ""
) -> list[str]:
    parts = [
        ("- " if value < 0 else "+ ")
        + r"\,".join(filter(None, [_number(abs(value), digits), term]))
        for term, value in zip(terms, values, strict=True)
    ] + [f"+ {noise}"] * bool(noise)
    first, *others = map(" ".join, batched(parts or ["0"], TERMS_IN_LINE, strict=False))
    return [f"{left} &= {first.removeprefix('+ ')}", *(rf"&\quad {row}" for row in others)]


def _block(lines: list[str]) -> str:
    return "\\begin{align*}\n" + " \\\\\n".join(lines) + "\n\\end{align*}\n"


def _name(name: str) -> str:
    if re.fullmatch("[A-Za-z]", name):
        return name
    return rf"\text{{{printable(name).translate(str.maketrans(LATEX))}}}"


def _number(value: float, digits: int = 6) -> str:
    mantissa, _, exponent = f"{value:z.{digits}g}".partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def _term(term: Term, names: list[str], time: str) -> str:
    def signal(factor: Factor) -> str:
        if factor.signal == TIME:
            return "t"
        return names[factor.signal] + (f"[t-{factor.lag}]" if factor.lag else time)

    def shifted(factor: Factor) -> str:
        return f"{signal(factor)} {'+' if factor.at < 0 else '-'} {_number(abs(factor.at))}"

    def written(factor: Factor) -> str:
        function, x = factor.function, signal(factor)
        if factor.is_switch:
            relation = {">=": r"\ge", "<=": r"\le"}.get(RELATIONS[function], RELATIONS[function])
            return rf"\mathbf{{1}}({x} {relation} {_number(factor.at)})"
        if function in RAMPS:
            return rf"\{'max' if function == Function.RAMP_AFTER else 'min'}({shifted(factor)}, 0)"
        forms = {
            Function.IDENTITY: f"({shifted(factor)})" if factor.at else x,
            Function.SQRT: rf"\sqrt{{{x}}}",
            Function.ABS: f"|{x}|",
            Function.INVERSE: f"(1/({shifted(factor)}))" if factor.at else f"(1/{x})",
        }
        return forms.get(function, rf"\operatorname{{{function.name.lower()}}}({x})")

    if term and term[-1].function in RADIAL:
        distance = " + ".join(f"({shifted(factor)})^2" for factor in term)
        if term[-1].function == Function.EXPONENTIAL:
            distance = rf"\sqrt{{{distance}}}"
        return rf"\exp\left(-\frac{{{distance}}}{{({_number(term[-1].width)})^2}}\right)"
    powers = ((text, len(list(repeats))) for text, repeats in groupby(map(written, term)))
    return r"\,".join(text if power == 1 else f"{text}^{{{power}}}" for text, power in powers)
