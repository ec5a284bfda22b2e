"""The one reader of users' tables. Where a file can be read in two ways, it asks."""

from termsift.tables.options import TableOptions
from termsift.tables.signals import read_signals

__all__ = ["TableOptions", "read_signals"]
