"""A model as a JSON file, which holds none of its training data."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from annotated_types import MaxLen

from termsift.modelling.equation import Equation
from termsift.settings import build
from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.lags import Lag
from termsift_tasks.dynamics.model import Model, noise_terms
from termsift_tasks.errors import TermsiftError, located
from termsift_tasks.ranges import CountOrZero
from termsift_tasks.sources.equation import HIGHEST_DEGREE
from termsift_tasks.terms import NOISE, Factor, term_name

FORMAT = "termsift NARX model 1"


class Saved(NamedTuple):
    equation: Equation
    standard_errors: Floats


@dataclass(frozen=True, kw_only=True)
class _File:
    format: str
    equation: str  # for people to read
    settings: dict[str, Any]
    signals: tuple[str, ...]
    has_input_names: bool
    history: Lag
    largest: tuple[float, ...]
    unused: tuple[CountOrZero, ...] = ()
    factors: tuple[Annotated[tuple[tuple[CountOrZero, Lag], ...], MaxLen(HIGHEST_DEGREE)], ...]
    coefficients: tuple[float, ...]
    noise_coefficients: tuple[float, ...]
    standard_errors: tuple[float | None, ...]


def save_model(path: str | Path, settings: Mapping[str, Any], saved: Saved) -> None:
    equation, model = saved.equation, saved.equation.model
    content = _File(
        format=FORMAT,
        equation=str(equation),
        settings=dict(settings),
        signals=equation.signals,
        has_input_names=equation.has_input_names,
        history=equation.history,
        largest=tuple(equation.largest),
        unused=equation.unused,
        factors=model.terms,
        coefficients=tuple(model.coefficients),
        noise_coefficients=tuple(model.noise),
        standard_errors=tuple(e if np.isfinite(e) else None for e in saved.standard_errors),
    )
    text = json.dumps(asdict(content), indent=1, default=lambda value: np.array(value).tolist())
    Path(path).write_text(text + "\n", "utf-8")


def load_model(path: str | Path) -> tuple[dict[str, Any], Saved]:
    with located(str(path)):
        try:
            content = json.loads(Path(path).read_bytes())
        except ValueError as error:
            raise TermsiftError(f"It is not JSON ({error}). Give a file from NARX.save.") from None
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise TermsiftError(f"Its format is not {FORMAT!r}. Give a file from NARX.save.")
        file = build(_File, content)
        terms = tuple(tuple(Factor(*factor) for factor in term) for term in file.factors)
        model = Model(terms, np.array(file.coefficients), np.array(file.noise_coefficients))
        _check_consistent(file, model)
    names = [term_name(term, file.signals) for term in terms]
    names += [term_name(term, [NOISE]) for term in noise_terms(0, len(model.noise))]
    largest = np.array(file.largest)
    equation = Equation(
        file.signals, file.has_input_names, names, model, file.history, largest, file.unused
    )
    return file.settings, Saved(equation, np.array(file.standard_errors, float))


def _check_consistent(file: _File, model: Model) -> None:
    """The kernels do not check their indices."""
    factors = [factor for term in model.terms for factor in term]
    if not (
        len(model.terms) == len(model.coefficients)
        and len(file.standard_errors) == len(model.all_coefficients)
        and len(file.signals) == len(file.largest) > 0
        and all(0 < signal < len(file.signals) for signal in file.unused)
        and max(model.longest_lag, len(model.noise)) <= file.history
        and all(factor.signal < len(file.signals) and factor != (0, 0) for factor in factors)
    ):
        raise TermsiftError("Its terms, lags and coefficients do not agree. Save the model again.")
