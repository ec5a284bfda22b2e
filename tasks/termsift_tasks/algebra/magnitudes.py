"""Notice values that cannot be fitted, from sums of squares that a search needs anyway."""

from termsift_tasks.arrays import Floats
from termsift_tasks.jit import inner_kernel

# Between these norms, squares and their sums neither overflow nor vanish.
LARGEST, SMALLEST = 1e100, 1e-100


@inner_kernel
def is_ordinary(squared_norm: float) -> bool:
    return SMALLEST**2 < squared_norm < LARGEST**2


@inner_kernel
def check_values(values: Floats, squared_norm: float) -> None:
    """Raises FloatingPointError unless the values are of ordinary size, or all zero."""
    if not is_ordinary(squared_norm):
        for value in values:
            if value != 0:
                raise FloatingPointError
