"""A grid of shaded cells, with their values written in if there is room."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from termsift.reporting.drawing import MOST_NAMES, plain, set_names
from termsift_tasks.arrays import Flags, Floats

MOST_NUMBERED = 9  # columns
NUMBERS: dict[str, Any] = {"ha": "center", "va": "center_baseline", "size": "small"}
FRAME: dict[str, Any] = {"fill": False, "edgecolor": "#E69F00", "lw": 1.5, "clip_on": False}


def draw_heat_map(
    ax: Axes, values: Floats, rows: Sequence[Any], columns: Sequence[Any], name: str, percent: bool
) -> None:
    """NaN is left blank."""
    word: Callable[[float], str] = _percent if percent else _figure
    mesh = ax.pcolormesh(range(len(columns)), range(len(rows)), values, cmap="Blues")
    mesh.set_edgecolor("face")  # or viewers show seams between the cells
    mesh.set_clim(*((0, 100) if percent else (None, None)))
    ax.figure.colorbar(mesh, ax=ax, label=name).ax.spines[:].set_visible(False)
    dark = np.interp(0.55, (0, 1), mesh.get_clim())
    for (row, column), value in np.ndenumerate(values):
        if len(columns) <= MOST_NUMBERED and not np.isnan(value):
            colour = "white" if value > dark else "black" if value else "0.65"
            ax.text(column, row, word(value), color=colour, **NUMBERS)
    most = MOST_NAMES if isinstance(columns[0], str) else MOST_NUMBERED
    set_names(ax, list(map(plain, columns)), most)
    ax.set_yticks(range(len(rows)), list(map(plain, rows)))
    ax.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def frame_cells(ax: Axes, framed: Flags) -> None:
    """Neighbours in a row share a frame."""
    for row, flags in enumerate(framed):
        for start, stop in np.flatnonzero(np.diff(flags, prepend=0, append=0)).reshape(-1, 2):
            ax.add_patch(Rectangle((start - 0.5, row - 0.5), stop - start, 1, **FRAME))


def _percent(value: float) -> str:
    """Only never and always read as 0 and 100."""
    return "<1" if 0 < value < 1 else ">99" if 99 < value < 100 else f"{value:.0f}"


def _figure(value: float) -> str:
    return (
        f"{value:.0f}" if abs(value) >= 10 else f"{value:.2f}" if value >= 0.01 else f"{value:.1g}"
    )
