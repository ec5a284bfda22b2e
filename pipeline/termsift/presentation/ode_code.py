"""Differential equations as a function for another program's solver, or in LaTeX."""

import json

from termsift.modelling.ode_model import OdeModel
from termsift.presentation import model_code as code
from termsift.presentation.model_names import check_function_name
from termsift_tasks.errors import unknown
from termsift_tasks.recording import Layout
from termsift_tasks.terms import Factor

SAMPLES = {"python": "{array}[{place}]", "c": "{array}[{place}]", "matlab": "{array}({number})"}


def ode_code(model: OdeModel, language: str, name: str) -> str:
    """The text of a file with the function `name`, which gives the rate of each state."""
    language = str(language).lower()
    if language == "latex":
        return _latex(model)
    if language not in SAMPLES:
        raise unknown("language", language, code.SUFFIXES.values())
    check_function_name(name)
    states = model.flow.states
    syntax = code.SYNTAXES[language]._replace(sample=SAMPLES[language])
    layout = Layout(model.names, 0, states)
    velocities = [{(Factor(state),): 1.0} for state in range(model.outputs, states)]
    sums = [
        " + ".join(
            " * ".join([repr(c), *code.factor_code(term, syntax, layout)])
            for term, c in own.items()
        )
        for own in (*velocities, *model.equations)
    ]
    return code.template(f"{language}_ode.jinja").render(
        name=name,
        states=list(map(json.dumps, model.names[:states])),
        inputs=list(map(json.dumps, model.names[states:])),
        unit=model.step.unit,
        sums=[own.replace("+ -", "- ") or "0.0" for own in sums],
    )


def _latex(model: OdeModel) -> str:
    names = list(map(code.latex_name, model.signals))
    outputs = names[: model.outputs]
    names[model.outputs : model.outputs] = [rf"\dot{{{n}}}" for n in outputs] * (model.order - 1)
    lines = []
    for output, own in enumerate(model.equations):
        terms = [code.latex_term(term, names, "") for term in own]
        left = rf"\{'d' * model.order}ot{{{outputs[output]}}}"
        lines += code.latex_lines(left, terms, list(own.values()), model.digits(output))
    return code.latex_block(lines)
