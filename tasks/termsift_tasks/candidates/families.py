"""Every candidate family by name."""

from termsift_tasks.candidates.family import Family
from termsift_tasks.candidates.polynomial import Columns, Polynomial
from termsift_tasks.candidates.radial import Radial

FAMILIES: dict[str, type[Family]] = {"columns": Columns, "polynomial": Polynomial, "rbf": Radial}
