"""Every algorithm by name. A module is imported only when its algorithm is used."""

from pkgutil import resolve_name

from termsift_tasks.errors import unknown
from termsift_tasks.search.method import Method

DEFAULT_ALGORITHM = "exchange"
ALGORITHMS = {
    "fsp": "forward:FSP",
    "dma": "forward:DMA",
    "ols": "forward:OLS",
    "ga": "genetic:GA",
    "backward": "backward:Backward",
    "exchange": "exchange:Exchange",
    "exact": "exact:Exact",
}
OTHER_NAMES = {"frols": "ols"}


def algorithm_named(name: object) -> type[Method]:
    known = OTHER_NAMES.get(str(name).lower(), str(name).lower())
    if known not in ALGORITHMS:
        raise unknown("algorithm", name, ALGORITHMS)
    return resolve_name(f"{__package__}.{ALGORITHMS[known]}")
