"""A model as a JSON file."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le, Len

from termsift.modelling.narx.model import NarxModel
from termsift.modelling.saved_form import expecting_model, plain_settings, plain_values, write_table
from termsift.modelling.training_ranges import Ranges
from termsift.settings import build
from termsift.tables.sample_time import SECONDS, SampleTime
from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.family import Lag
from termsift_tasks.errors import TermsiftError, located
from termsift_tasks.models.committee import Committee, HeldOut, Member, Panel
from termsift_tasks.models.kalman import DEEPEST
from termsift_tasks.models.model import Equation, Model, Noise
from termsift_tasks.ranges import CountOrZero, Positive, PositiveOrZero
from termsift_tasks.terms import RADIAL, TIME, Factor, Function, term_name

FIRST_FORMAT, SECOND_FORMAT, FORMAT = (f"termsift NARX model {number}" for number in (1, 2, 3))

SavedFactor = tuple[Annotated[int, Ge(TIME)], Lag, Function, float, float]
Numbers = tuple[float, ...]
Matrix = tuple[Numbers, ...]


@dataclass(frozen=True, kw_only=True)
class _Equation:
    factors: tuple[tuple[SavedFactor, ...], ...]
    coefficients: Numbers
    moving_average: Numbers
    autoregression: Numbers = ()
    sensor_share: Annotated[float, Ge(0), Le(1)] = 0.0
    noise_sd: float | None = None
    white_sd: float | None = None
    start_map: Matrix = ()
    mean: float
    variance: PositiveOrZero


@dataclass(frozen=True, kw_only=True)
class _Member(_Equation):
    weight: PositiveOrZero
    limits: tuple[float, float]
    spread: Matrix
    one_step_error: PositiveOrZero


@dataclass(frozen=True, kw_only=True)
class _Panel:
    members: Annotated[tuple[dict[str, Any], ...], Len(1)]
    held_out: PositiveOrZero
    start_map: Matrix


@dataclass(frozen=True, kw_only=True)
class _Output(_Equation):
    terms: tuple[str, ...]
    covariance: tuple[tuple[float | None, ...], ...]
    held_out: tuple[float | None, float | None, float | None, float | None] | None = None
    loudness: tuple[Numbers, Numbers] = ((), ())
    committee: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class _File:
    format: str
    equation: str  # for people to read
    settings: dict[str, Any]
    signals: tuple[str, ...]
    has_input_names: bool
    low: Numbers
    mean: Numbers
    high: Numbers
    samples: CountOrZero
    outputs: tuple[dict[str, Any], ...]
    sample_time: tuple[Positive, str] | None = None
    estimates_starts: bool = True


def privacy_note(model: NarxModel) -> str:
    """What to say before a model is passed on, if it holds samples of its training data."""
    if not any(factor.function in RADIAL for factor in model.core.factors):
        return ""
    return "The centres of an RBF model may be samples of its training data, and are written out."


def save_model(path: str | Path, settings: Mapping[str, Any], model: NarxModel) -> None:
    write_table(path, model_table(settings, model))


def model_table(settings: Mapping[str, Any], model: NarxModel) -> dict[str, Any]:
    """The content of the model's file, as plain values for JSON."""
    core, outputs = model.core, []
    for output, equation in enumerate(core.equations):
        held_out = model.held_out[output] if model.held_out else None
        outputs.append(
            _Output(
                **_equation_table(equation),
                terms=tuple(model.terms[output]),
                covariance=_with_nulls(model.covariances[output]),
                held_out=held_out and _with_nulls(held_out),
                loudness=model.loudness[output].tolist() if model.loudness else ((), ()),
                committee=_panel_table(core.panels[output])
                if isinstance(core, Committee)
                else None,
            )
        )
    content = _File(
        format=FORMAT,
        equation=str(model),
        settings=plain_settings(settings),
        signals=model.signals,
        has_input_names=model.has_input_names,
        **model.ranges._asdict(),
        outputs=tuple(map(asdict, outputs)),
        sample_time=model.sample_time,
        estimates_starts=model.core.estimates_starts,
    )
    return plain_values(asdict(content))


def load_model(path: str | Path) -> tuple[dict[str, Any], NarxModel]:
    with located(str(path)):
        with expecting_model("NARX"):
            content = json.loads(Path(path).read_bytes())
            if content["format"] == FIRST_FORMAT:
                content = _from_first_format(content)
            if content["format"] == SECOND_FORMAT:
                content = _from_second_format(content)
            if content["format"] != FORMAT:
                raise ValueError(f"its format is not {FORMAT!r}")
        return model_from_table(content)


def model_from_table(content: dict[str, Any]) -> tuple[dict[str, Any], NarxModel]:
    """The settings and the model that `model_table` was given."""
    file = build(_File, content)
    outputs = [build(_Output, output) for output in file.outputs]
    core = Model(list(map(_equation, outputs)), file.estimates_starts)
    if any(saved.committee for saved in outputs):
        core = Committee([_panel(saved.committee or {}) for saved in outputs])
    _check_consistent(file, outputs, core)
    ranges = Ranges(np.array(file.low), np.array(file.mean), np.array(file.high), file.samples)
    covariances = [
        np.array(saved.covariance, float).reshape((len(saved.covariance),) * 2) for saved in outputs
    ]
    terms = [list(saved.terms) for saved in outputs]
    is_table = str(file.settings.get("family")).lower() == "columns"
    sample_time = SampleTime(*file.sample_time) if file.sample_time else None
    held_out = [saved.held_out and HeldOut(*np.array(saved.held_out, float)) for saved in outputs]
    return file.settings, NarxModel(
        file.signals,
        file.has_input_names,
        terms,
        core,
        ranges,
        covariances,
        is_table,
        sample_time,
        held_out,
        [np.array(saved.loudness) for saved in outputs],
    )


def _with_nulls(values: Any) -> Any:
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _equation_table(equation: Equation) -> dict[str, Any]:
    terms, coefficients, noise, mean, variance = equation
    return {
        "factors": terms,
        "coefficients": tuple(coefficients),
        "moving_average": tuple(noise.moving_average),
        "autoregression": tuple(noise.autoregression),
        "sensor_share": noise.sensor_share,
        "noise_sd": _with_nulls(noise.sd),
        "white_sd": _with_nulls(noise.white_sd),
        "start_map": noise.start_map.tolist(),
        "mean": mean,
        "variance": variance,
    }


def _panel_table(panel: Panel) -> dict[str, Any]:
    members = [
        _equation_table(equation) | dict(zip(Member._fields[1:], others, strict=True))
        for equation, *others in panel.members
    ]
    return {"members": members, "held_out": panel.held_out, "start_map": panel.start_map}


def _equation(saved: _Equation) -> Equation:
    terms = tuple(tuple(Factor(*factor) for factor in term) for term in saved.factors)
    sd, white_sd = np.array([saved.noise_sd, saved.white_sd], float).tolist()
    colour = np.array(saved.moving_average), np.array(saved.autoregression)
    noise = Noise(*colour, saved.sensor_share, sd, white_sd, _square(saved.start_map))
    return Equation(terms, np.array(saved.coefficients), noise, saved.mean, saved.variance)


def _panel(table: dict[str, Any]) -> Panel:
    saved = build(_Panel, table)
    members = (
        Member(
            _equation(member),
            member.weight,
            np.array(member.limits),
            _square(member.spread),
            member.one_step_error,
        )
        for member in (build(_Member, entry) for entry in saved.members)
    )
    return Panel(tuple(members), saved.held_out, _square(saved.start_map))


def _square(rows: Matrix) -> Floats:
    if any(len(row) != len(rows) for row in rows):
        raise TermsiftError("A matrix in it is not square. Save the model again.")
    return np.reshape(np.array(rows, float), (len(rows),) * 2)


def _check_consistent(file: _File, outputs: list[_Output], core: Model) -> None:
    """Refuse a file whose parts do not agree, since the kernels do not check their indices."""
    signals, equations = len(file.signals), list(core.equations)
    is_whole = 0 < len(outputs) <= signals == len(file.low) == len(file.mean) == len(file.high)
    is_whole &= not file.sample_time or file.sample_time[1] in ("", *SECONDS)
    for saved, equation in zip(outputs, equations, strict=True):
        sizes = {len(saved.covariance), *map(len, saved.covariance)}
        is_whole &= (
            len(saved.terms) == len(equation.terms) and len(set(map(len, saved.loudness))) == 1
        )
        is_whole &= sizes == {len(saved.terms) + len(saved.moving_average)}
    for panel in core.panels if isinstance(core, Committee) else ():
        equations += [member.equation for member in panel.members]
        is_whole &= all(len(m.spread) == len(m.equation.terms) for m in panel.members)
        is_whole &= len(panel.start_map) <= core.longest_lag and panel.members[0].weight > 0
    for equation in equations:
        is_whole &= len(equation.terms) == len(equation.coefficients)
        is_whole &= len(equation.noise.start_map) <= min(core.output_lag, DEEPEST)
    for factor in core.factors:
        is_whole &= factor.signal < signals and (
            factor.lag > 0 or factor.signal not in range(len(outputs))
        )
    if not is_whole:
        raise TermsiftError(
            "Its terms, signals and coefficients do not agree. Save the model again."
        )


def _from_first_format(old: dict[str, Any]) -> dict[str, Any]:
    """Convert format 1, which had one output, plain lags, and only each signal's magnitude."""
    terms = [tuple(Factor(*factor) for factor in term) for term in old["factors"]]
    output = {
        "terms": [term_name(term, old["signals"]) for term in terms],
        "factors": terms,
        "coefficients": old["coefficients"],
        "covariance": _with_nulls(np.diag(np.array(old["standard_errors"], float) ** 2)),
        "moving_average": old["noise_coefficients"],
    }
    largest = np.array(old["largest"], float)
    ranges = {"low": (-largest).tolist(), "mean": [0] * len(largest), "high": old["largest"]}
    kept = {key: old[key] for key in ("equation", "settings", "signals", "has_input_names")}
    return kept | ranges | {"format": SECOND_FORMAT, "samples": 0, "outputs": [output]}


def _from_second_format(old: dict[str, Any]) -> dict[str, Any]:
    """Convert format 2, whose noise was in one place and whose runs began at the raw samples."""
    outputs = [dict(output) for output in old["outputs"]]
    for output, low, mean, high in zip(outputs, old["low"], old["mean"], old["high"], strict=False):
        share = float(output.pop("is_sensor", False))
        output |= {"sensor_share": share, "mean": mean, "variance": (high - low) ** 2 / 16}
    return old | {"format": FORMAT, "outputs": outputs, "estimates_starts": False}
