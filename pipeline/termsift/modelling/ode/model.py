"""Fitted differential equations as a value: their text, their runs and their file."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from annotated_types import Ge, Len

from termsift.modelling.saved_form import (
    expecting_model,
    plain_settings,
    plain_values,
    sum_text,
    write_table,
)
from termsift.modelling.training_ranges import Ranges
from termsift.modelling.uncertainty import independent_directions, runs_outside
from termsift.settings import build
from termsift.tables.sample_time import SECONDS, SampleTime
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.candidates.rates import Order
from termsift_tasks.errors import TermsiftError, located
from termsift_tasks.flow import (
    Flow,
    input_stages,
    inputs_within,
    integrate,
    rate_term_name,
    rates_at,
    runs_of,
    state_names,
)
from termsift_tasks.identification.ode.collocation import HIDDEN
from termsift_tasks.identification.ode.fitter import Path as HiddenPath
from termsift_tasks.identification.ode.start import grid_of, hidden_path
from termsift_tasks.ranges import Positive, PositiveOrZero
from termsift_tasks.terms import Factor, Function, Sum

FORMAT = "termsift ODE model 1"
DRAWS = 200  # runs, for a band
TOLERANCE, ROUGH_TOLERANCE = 1e-9, 1e-5  # for the free run, and for runs with noise
RUNAWAY = 1e6  # times the largest output in training, or at the start

Numbers = tuple[float, ...]
SavedTerm = tuple[tuple[Annotated[int, Ge(0)], Function], ...]  # each factor's signal and function


class Run(NamedTuple):
    """What a free run needs."""

    samples: Ints  # its places in a recording
    start: Floats
    steps: Floats
    inputs: Floats  # as `input_stages` gives them


@dataclass(frozen=True, kw_only=True)
class OdeModel:
    """Differential equations, whose fields are those of their saved file.

    Each list has an entry for each output.
    """

    signals: tuple[str, ...]  # the outputs, then the inputs
    order: Order
    factors: Annotated[tuple[tuple[SavedTerm, ...], ...], Len(1)]
    coefficients: tuple[Numbers, ...]
    covariance: tuple[Numbers, ...]  # of all the coefficients
    sensor_sd: tuple[PositiveOrZero, ...]
    inside_sd: tuple[PositiveOrZero, ...]  # of the drift that noise adds in one unit of time
    holds_inputs: bool
    has_input_names: bool
    sample_time: tuple[Positive, str]  # the usual step, and the unit of time
    low: Numbers
    mean: Numbers
    high: Numbers

    def __post_init__(self) -> None:
        """Refuse parts that do not agree, since the kernels do not check their indices."""
        count = sum(map(len, self.factors))
        is_whole = [*map(len, self.factors)] == [*map(len, self.coefficients)]
        is_whole &= {len(self.covariance), *map(len, self.covariance)} == {count}
        is_whole &= len(self.sensor_sd) == len(self.inside_sd) == self.outputs <= len(self.signals)
        is_whole &= len(self.signals) == len(self.low) == len(self.mean) == len(self.high)
        is_whole &= self.sample_time[1] in ("", *SECONDS)
        for terms in self.factors:
            is_whole &= len(set(terms)) == len(terms)
            is_whole &= all(signal < len(self.names) for term in terms for signal, _ in term)
        if not is_whole:
            raise TermsiftError("Its terms, signals and coefficients do not agree. Save it again.")

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        return build(
            cls, {k: v for k, v in table.items() if k not in ("format", "equation", "settings")}
        )

    def table(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The content of the model's file, as plain values for JSON."""
        heading = {"format": FORMAT, "equation": str(self), "settings": plain_settings(settings)}
        return plain_values(heading | asdict(self))

    @property
    def outputs(self) -> int:
        return len(self.factors)

    @property
    def ranges(self) -> Ranges:
        return Ranges(np.array(self.low), np.array(self.mean), np.array(self.high), 0)

    @property
    def step(self) -> SampleTime:
        return SampleTime(*self.sample_time)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The states, and then the inputs."""
        return state_names(self.signals, self.outputs, self.order)

    @cached_property
    def equations(self) -> list[Sum]:
        return [
            {
                tuple(Factor(signal, 0, function) for signal, function in term): coefficient
                for term, coefficient in zip(terms, coefficients, strict=True)
            }
            for terms, coefficients in zip(self.factors, self.coefficients, strict=True)
        ]

    @cached_property
    def flow(self) -> Flow:
        return Flow.of(self.equations, self.order)

    @property
    def terms(self) -> list[list[str]]:
        return [
            [rate_term_name(term, self.names) for term in equation] for equation in self.equations
        ]

    @property
    def standard_errors(self) -> list[Floats]:
        errors = np.sqrt([row[k] for k, row in enumerate(self.covariance)])
        return np.split(errors, np.cumsum([len(terms) for terms in self.factors])[:-1])

    @property
    def coefficient_directions(self) -> Floats:
        """Independent changes of the coefficients, each of one standard deviation."""
        return independent_directions(np.reshape(self.covariance, (len(self.covariance),) * 2))

    def left_side(self, output: int) -> str:
        return f"d{self.signals[output]}/dt" if self.order == 1 else f"d2{self.signals[output]}/dt2"

    def digits(self, output: int) -> int:
        """So many digits that rounding moves no coefficient by a tenth of its standard error."""
        errors = self.standard_errors[output]
        ratios = abs(np.array(self.coefficients[output])[errors > 0]) / errors[errors > 0]
        return int(np.clip(math.log10(ratios.max(initial=1)) + 2.7, 4, 12))

    def __str__(self) -> str:
        return "\n".join(
            f"{self.left_side(output)} = "
            + sum_text(terms, self.coefficients[output], self.digits(output))
            for output, terms in enumerate(self.terms)
        )

    def hidden_path(self, recording: Floats) -> HiddenPath:
        """Estimate the true states behind a recording, whose last signal is its time."""
        grid = grid_of(recording, self.outputs, self.holds_inputs)
        return hidden_path(self.equations, self.order, grid)

    def runs(self, path: HiddenPath, recording: Floats) -> list[Run]:
        """A run for each unbroken part of a recording, from the estimate of its first state."""
        found = []
        for nodes in runs_of(path.grid.steps):
            samples = path.grid.samples[nodes][path.grid.samples[nodes] != HIDDEN]
            found.append(self.run(path.states[:, nodes.start], recording, samples))
        return found

    def run(self, start: Floats, recording: Floats, samples: Ints) -> Run:
        steps = np.diff(recording[-1, samples])
        inputs = input_stages(recording[self.outputs : -1, samples], steps, self.holds_inputs)
        return Run(samples, np.array(start), steps, np.ascontiguousarray(inputs))

    def free_run(self, run: Run, solver: str = "LSODA") -> Floats:
        """Integrate a run into (states, samples), with NaN from where it diverges."""
        from scipy.integrate import solve_ivp

        times, sizes = np.cumsum(np.append(0, run.steps)), self._sizes(run)
        states = np.full((len(run.start), len(times)), np.nan)
        states[:, 0] = run.start

        def rates(time: float, state: Floats, last: int) -> Floats:
            if run.inputs.size:
                k = min(max(int(times.searchsorted(time, "right")) - 1, 0), last - 1)
                state = np.append(
                    state, inputs_within(run.inputs[..., k], (time - times[k]) / run.steps[k])
                )
            return rates_at(self.flow, state[:, None].copy())[:, 0]

        def room(time: float, state: Floats, last: int) -> float:
            return RUNAWAY - np.nan_to_num(abs(state / sizes)[: self.outputs].max(), nan=np.inf)

        room.terminal = True  # type: ignore[attr-defined]
        # A solver must not step across an input's jump, nor past a whole sample of it.
        jumps = np.flatnonzero((run.inputs[2, :, :-1] != run.inputs[0, :, 1:]).any(axis=0)) + 1
        longest = run.steps.max() if run.inputs.size and not self.holds_inputs else np.inf
        for first, last in zip([0, *jumps], [*jumps, len(run.steps)], strict=True):
            solved = solve_ivp(
                rates,
                times[[first, last]],
                states[:, first],
                solver,
                times[first + 1 : last + 1],
                events=room,
                args=(last,),
                rtol=TOLERANCE,
                atol=TOLERANCE * sizes / 1000,
                max_step=longest,
            )
            states[:, first + 1 : first + 1 + len(solved.t)] = np.reshape(
                solved.y, (len(states), -1)
            )
            if solved.status:
                break
        return states

    def noisy_run(self, run: Run, flow: Flow, generator: np.random.Generator) -> Floats:
        """Integrate a run with fresh noise, into the (outputs, samples) of the sensors."""
        pushes = np.zeros((flow.states, len(run.steps)))
        pushes[-self.outputs :] = np.outer(self.inside_sd, np.sqrt(run.steps))
        pushes *= generator.standard_normal(pushes.shape)
        path = integrate(flow, run.start, run.steps, run.inputs, pushes, ROUGH_TOLERANCE)
        path = path[: self.outputs]
        return path + np.array(self.sensor_sd)[:, None] * generator.standard_normal(path.shape)

    def band(self, run: Run, level: float) -> Floats:
        """The ends (2, outputs, samples) of many runs with random coefficients and noise."""
        generator, directions = np.random.default_rng(0), self.coefficient_directions
        changes = generator.standard_normal((DRAWS, len(directions))) @ directions
        flows = (
            self.flow._replace(coefficients=self.flow.coefficients + change) for change in changes
        )
        runs = np.array([self.noisy_run(run, flow, generator) for flow in flows])
        # A run that has diverged counts as beyond both ends.
        low = np.sort(np.where(np.isnan(runs), -np.inf, runs), axis=0)
        high = np.sort(np.where(np.isnan(runs), np.inf, runs), axis=0)
        rank = runs_outside(DRAWS, level)
        return np.array([low[rank], high[-1 - rank]])

    def _sizes(self, run: Run) -> Floats:
        """Each state's typical size, which scales the solver's tolerance."""
        largest = self.ranges.largest[: self.outputs]
        return np.maximum(np.tile(largest, self.order), abs(run.start))


def is_ode_file(path: str | Path) -> bool:
    with Path(path).open("rb") as file:
        return FORMAT.rpartition(" ")[0].encode() in file.read(100)


def save_ode(path: str | Path, settings: Mapping[str, Any], model: OdeModel) -> None:
    write_table(path, model.table(settings))


def load_ode(path: str | Path) -> tuple[dict[str, Any], OdeModel]:
    with located(str(path)):
        with expecting_model("ODE"):
            content = json.loads(Path(path).read_bytes())
            if content["format"] != FORMAT:
                raise ValueError(f"its format is not {FORMAT!r}")
            settings = dict(content["settings"])
        return settings, OdeModel.from_table(content)
