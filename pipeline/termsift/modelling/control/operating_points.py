"""The constant inputs at which a user asks about a model, and the form of the answers."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
lazy import pandas as pd

from termsift.modelling.training_ranges import Ranges
from termsift.tables.arrays import as_floats
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError, unknown

COLUMNS = ("output", "input", "quantity", "estimate", "low", "high", "unit")


class DynamicModel(Protocol):
    """What is needed here of a `NarxModel` or an `OdeModel`."""

    @property
    def signals(self) -> tuple[str, ...]: ...

    @property
    def outputs(self) -> int: ...

    @property
    def ranges(self) -> Ranges: ...


class Points(NamedTuple):
    """Constant inputs, with one case in each row."""

    values: Floats
    is_one: bool  # the user gave one case, and not a list of them


def read_points(model: DynamicModel, inputs: Any) -> Points:
    """Read a user's constant inputs. One that is not given is at its training mean."""
    names, means = model.signals[model.outputs :], model.ranges.mean[model.outputs :]
    is_labelled = hasattr(inputs, "iloc") and set(inputs.keys()) <= set(names)
    if inputs is None or isinstance(inputs, Mapping) or is_labelled:
        given = {} if inputs is None else dict(inputs)
        for name in given.keys() - set(names):
            raise unknown("input", name, names)
        columns = [as_floats(given.get(n, x), n) for n, x in zip(names, means, strict=True)]
        if len({column.shape for column in columns if column.ndim}) > 1:
            raise TermsiftError(
                "The inputs differ in length. Give each one value, or equally many."
            )
        values = np.stack(np.broadcast_arrays(*columns), axis=-1) if columns else np.empty(0)
    else:
        values = as_floats(inputs, "inputs")
        values = values[..., None] if len(names) == 1 and values.ndim < 2 else values
    if (
        values.ndim not in (1, 2)
        or values.shape[-1] != len(names)
        or not len(np.atleast_2d(values))
    ):
        raise TermsiftError(
            f"inputs has the shape {np.shape(inputs)}. Give a value for each of: "
            f"{', '.join(names) or 'none'}."
        )
    for value in values[~np.isfinite(values)]:
        raise TermsiftError(f"inputs has the value {value}. Give finite numbers.")
    return Points(np.atleast_2d(values), values.ndim == 1)


def one_point(model: DynamicModel, inputs: Any) -> Floats:
    points = read_points(model, inputs).values
    if len(points) > 1:
        raise TermsiftError(f"inputs has {len(points)} operating points. Give one.")
    return points[0]


def as_asked(outputs: Floats, is_one: bool) -> Any:
    """Drop the axis of a single output, or of a single case, from (cases, outputs)."""
    outputs = outputs[:, 0] if outputs.shape[1] == 1 else outputs
    return (outputs[0].item() if outputs.ndim == 1 else outputs[0]) if is_one else outputs


def as_table(model: DynamicModel, records: list[Any]) -> pd.DataFrame:
    table = pd.DataFrame(records, columns=COLUMNS).set_index(list(COLUMNS[:3]))
    return table.droplevel("output") if model.outputs == 1 else table
