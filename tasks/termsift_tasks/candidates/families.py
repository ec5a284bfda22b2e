"""Every candidate family by name."""

from termsift_tasks.candidates.family import Family
from termsift_tasks.candidates.listed import Listed
from termsift_tasks.candidates.piecewise import Piecewise
from termsift_tasks.candidates.polynomial import Columns, Polynomial
from termsift_tasks.candidates.radial import Radial
from termsift_tasks.candidates.rates import Rates
from termsift_tasks.candidates.segments import Segments

FAMILIES: dict[str, type[Family]] = {
    "columns": Columns,
    "polynomial": Polynomial,
    "listed": Listed,
    "rbf": Radial,
    "piecewise": Piecewise,
    "segments": Segments,
    "ode": Rates,
}
