"""A whole study, checked before any work starts."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le, Len

from termsift.settings import build, check_keys
from termsift.study.cells import CELL_KEYS, CellBuilder
from termsift.study.data import DataReader
from termsift.study.document import StudySource, Table, as_table, leaves, read_document, study_file
from termsift.study.needs import Needs, as_toml
from termsift.study.precision import Precision
from termsift.study.resolved import resolved_tables
from termsift.study.sweep import Sweep, describe_cell, substitute
from termsift_tasks.arrays import Ints
from termsift_tasks.errors import TermsiftError, located
from termsift_tasks.ranges import Seed
from termsift_tasks.replication.experiment import Experiment, joint_variables
from termsift_tasks.replication.variables import VARIABLES, Variable

DIMENSIONS = ("selector", "method", "replication", "term", "generation")
CELL_VARIABLES = (
    "fitted_rows",
    "left_out",
    "true_coefficient",
    "method_algorithm",
    "method_criterion",
    "method_constant",
    "method_max_terms",
)
GROUPS = ("completed", "measured", "resolved", "_termsift")


@dataclass(frozen=True, kw_only=True)
class Heading:
    """The keys at the top of a study file.

    Attributes:
        name: the study's name, by default that of its file. The command line writes `NAME.zarr`.
        description: a text that is stored, and shown in the report.
        seed: decides every random number.
        replications: how many times each cell is repeated, with new random numbers.
        paper: in a bundled study, the paper whose printed figures are shown beside the results.
    """

    name: Annotated[str, Len(1, 200)]
    description: str = ""
    seed: Seed = 0
    replications: Annotated[int, Ge(1), Le(10**12)] = 1000
    paper: str = ""


@dataclass(frozen=True)
class Study:
    """An experiment for each cell of a sweep, and what all cells have in common."""

    heading: Heading
    sweep: Sweep
    experiments: Sequence[Experiment]  # by cell
    precision: Precision | None = None
    # Its settings by dotted key, before the sweep fills them in.
    written: dict[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()  # what was found or passed over in reading [data]
    left_out: frozenset[int] = frozenset()  # cells, whose experiments only hold their places
    needs: Needs = field(default_factory=Needs)

    @cached_property
    def methods(self) -> list[str]:
        return list(self.experiments[0].methods)

    @cached_property
    def terms(self) -> dict[str, int]:
        """The place of each term in the union over cells: simpler ones first, then as offered."""
        degrees: dict[str, int] = {}
        # The cells of a sweep mostly share their catalogue and rules.
        distinct = {(id(e.catalogue), *map(id, e.rules.values())): e for e in self.experiments}
        for experiment in sorted(distinct.values(), key=lambda e: -len(e.catalogue)):
            catalogue = experiment.catalogue
            offered = np.any([rules.offered for rules in experiment.rules.values()], axis=0)
            for j in np.flatnonzero(offered).tolist():
                degrees.setdefault(catalogue.names[j], catalogue.degrees[j])
        return {name: place for place, name in enumerate(sorted(degrees, key=degrees.__getitem__))}

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return joint_variables(self.experiments)

    @cached_property
    def lengths(self) -> dict[str, int]:
        """The lengths of the dimensions that only some variables have."""
        generations = max(m.generations() for e in self.experiments for m in e.methods.values())
        return {"term": len(self.terms), "generation": generations}

    @cached_property
    def seconds(self) -> float:
        """Roughly how long one replication of an average cell takes."""
        return sum(experiment.seconds() for experiment in self.experiments) / len(self.experiments)

    @cached_property
    def settings(self) -> list[Table]:
        """Each cell's tables, with every default filled in."""
        tables = enumerate(resolved_tables(self.experiments))
        return [
            table | {"left_out": True} if cell in self.left_out else table for cell, table in tables
        ]

    def part(self, cell: int, methods: tuple[int, ...]) -> Experiment:
        """Return a cell's experiment, with the methods at these places."""
        if len(methods) == len(self.methods):
            return self.experiments[cell]
        if (cell, methods) not in self._parts:
            names = [self.methods[method] for method in methods]
            self._parts[cell, methods] = self.experiments[cell].only(names)
        return self._parts[cell, methods]

    @cached_property
    def _parts(self) -> dict[tuple[int, tuple[int, ...]], Experiment]:
        return {}

    def with_replications(self, count: int) -> Study:
        if count == self.heading.replications:
            return self
        return replace(self, heading=replace(self.heading, replications=count))

    def term_places(self, cell: int) -> Ints:
        """Return each of a cell's candidates' place in `terms`, or -1 if it is never offered."""
        return np.array([self.terms.get(n, -1) for n in self.experiments[cell].catalogue.names])

    def row_bytes(self) -> int:
        """Return the size of one replication of one cell, uncompressed."""
        sizes = (
            np.dtype(variable.dtype).itemsize * self.lengths.get(variable.by or "", 1)
            for variable in self.variables.values()
        )
        return len(self.methods) * sum(sizes)

    def holds_gil(self) -> bool:
        """Return whether it needs processes, and not threads, to use several cores."""
        return any(experiment.holds_gil() for experiment in self.experiments)

    def runs_user_code(self) -> bool:
        return "error" in self.variables


def load_study(
    source: StudySource | Study, replications: int | None = None, seed: int | None = None
) -> Study:
    """Read a study from a bundled study's name, a TOML file, or the same tables as a dict."""
    if isinstance(source, Study):
        return source
    document, folder = read_document(source)
    heading_keys = [each.name for each in fields(Heading)]
    check_keys(document, [*heading_keys, "sweep", "leave_out", "precision", *CELL_KEYS])
    given = {"replications": replications, "seed": seed}
    heading = {
        key: document.get(key) if given.get(key) is None else given[key] for key in heading_keys
    }
    with located("[sweep]"):
        sweep = Sweep(as_table(document.get("sweep", {}), "sweep"))
    tables = {key: document[key] for key in CELL_KEYS if key in document}
    with located("[[leave_out]]"):
        left_out = _left_out(document.get("leave_out", []), sweep)
    builder = CellBuilder(folder, DataReader(folder))
    experiments = _experiments(tables, sweep, left_out, builder)
    if isinstance(source, Mapping):
        builder.code.needs.text = as_toml(document)
    else:
        builder.code.needs.text = study_file(source).read_text("utf-8-sig")
    precision = None
    if "precision" in document:
        with located("[precision]"):
            precision = build(Precision, as_table(document["precision"], "precision"))
            precision.check(experiments, sweep)
    written = {
        path: repr(value) if isinstance(value, str | int | float | list | tuple) else "an object"
        for path, value in leaves(tables)
    }
    study = Study(
        build(Heading, heading),
        sweep,
        experiments,
        precision,
        written,
        builder.data.notes,
        left_out,
        builder.code.needs,
    )
    _check_names([*study.variables, *sweep.keys])
    return study


def _check_names(names: list[str]) -> None:
    """Refuse names of variables and sweep keys that clash.

    Each is a folder of the store, which may be copied to a disk that ignores letter case.
    """
    taken = {name: name for name in (*DIMENSIONS, *CELL_VARIABLES, *GROUPS)}
    for name in names:
        folded = unicodedata.normalize("NFC", name).casefold()
        mend = f"Call {name!r} something else."
        if folded in taken:
            case = "" if taken[folded] == name else ", and many disks ignore letter case"
            raise TermsiftError(f"The results use the name {taken[folded]!r}{case}. {mend}")
        if re.fullmatch(r"con|prn|aux|nul|com[1-9]|lpt[1-9]", folded):
            raise TermsiftError(f"Windows allows no folder of the name {name!r}. {mend}")
        taken[folded] = name


def _left_out(tables: Any, sweep: Sweep) -> frozenset[int]:
    is_left_out = np.zeros(math.prod(sweep.shape), bool)
    for table in tables if isinstance(tables, list | tuple) else [tables]:
        is_left_out |= sweep.matching(as_table(table, "leave_out"))
    if is_left_out.all():
        raise TermsiftError("It leaves no cell to run. Name fewer values.")
    return frozenset(np.flatnonzero(is_left_out).tolist())


def _experiments(
    tables: Table, sweep: Sweep, left_out: frozenset[int], builder: CellBuilder
) -> list[Experiment]:
    """Build every cell.

    A cell that is left out need not make sense, so the first of the others stands in for it.
    """
    built: dict[int, Experiment] = {}
    used: set[str] = set()
    cells = {
        number: (cell, substitute(tables, cell, used))
        for number, cell in enumerate(sweep.cells())
        if number not in left_out
    }
    for key in set(sweep.keys) - used:
        _check_names([*VARIABLES, key])
        raise TermsiftError(f'[sweep]: Nothing uses {key!r}. Write "${key}" where it applies.')
    first = next(iter(cells))
    for number, (cell, filled) in cells.items():
        with located(f"With {describe_cell(cell)}") if cell else nullcontext():
            built[number] = builder.experiment(filled)
            if list(built[number].methods) != list(built[first].methods):
                raise TermsiftError("The methods differ from the first cell's. Name the same ones.")
    return [built.get(number, built[first]) for number in range(len(cells) + len(left_out))]
