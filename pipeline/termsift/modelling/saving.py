"""Has moved."""

from termsift.modelling.narx.saving import model_from_table, model_table

__all__ = ["model_from_table", "model_table"]
