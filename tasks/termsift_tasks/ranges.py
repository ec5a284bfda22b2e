"""The ranges that settings may take. The settings reader enforces them."""

from typing import Annotated

from annotated_types import Ge, Gt, Le

LARGEST_COUNT = 10**9

Count = Annotated[int, Ge(1), Le(LARGEST_COUNT)]
CountOrZero = Annotated[int, Ge(0), Le(LARGEST_COUNT)]
Positive = Annotated[float, Gt(0)]
PositiveOrZero = Annotated[float, Ge(0)]
Share = Annotated[float, Gt(0), Le(1)]
Seed = Annotated[int, Ge(0), Le(2**63 - 1)]
Workers = Annotated[int, Ge(1), Le(4096)]
