"""Check the settings of `NARX`, and build its family of candidates and its procedure.

The settings have the keys of a study's [candidates] and [methods.NAME] tables. They come here
`frozen`, so that what is built from them can be cached.
"""

import dataclasses
import functools
from typing import Any

from termsift.modelling.frozen_settings import thawed
from termsift.settings import build, build_method
from termsift.tables.arrays import check_unique
from termsift_tasks.candidates.automatic import AUTO, Automatic
from termsift_tasks.candidates.families import FAMILIES
from termsift_tasks.candidates.family import Family
from termsift_tasks.candidates.listed import Listed
from termsift_tasks.candidates.polynomial import Polynomial
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.identification.procedure import Procedure
from termsift_tasks.identification.structure.choice import procedure_for
from termsift_tasks.recording import Layout
from termsift_tasks.terms import NOISE

USUAL = {"output_lags": 4, "input_lags": 4, "degree": 1}  # for "auto", outside polynomials
# NARX always has these, even where its family takes none of them.
NOT_FOR_THE_METHOD = {"family", "algorithm", "functions", "terms", *USUAL}


def family_named(name: object) -> type[Family]:
    if not isinstance(name, str) or name.lower() not in FAMILIES:
        raise unknown("family", f"{name!s:.40}", FAMILIES)
    if name.lower() == "ode":
        raise TermsiftError("NARX has no differential equations. Use termsift.ODE.")
    return FAMILIES[name.lower()]


@functools.lru_cache(maxsize=32, typed=True)
def checked_family(layout: Layout, /, **frozen_settings: Any) -> tuple[Family, int, list[int]]:
    """The family, its longest lag and the signals that it reads."""
    settings, inputs = thawed(frozen_settings), layout.signals[layout.outputs :]
    kind = family_named(settings["family"])
    if kind is Polynomial and settings.get("terms") is not None:
        kind = Listed
    given = {key: settings[key] for key in _keys(kind) if key in settings}
    if kind is Listed:
        given = Listed.without_auto(given)
    elif kind is Polynomial and Automatic.is_asked(given):
        kind = Automatic
    else:
        given |= {key: USUAL[key] for key in USUAL if given.get(key) == AUTO}
    for key in ("functions", "terms"):
        if settings.get(key) and key not in given:
            raise TermsiftError(f"{key} does not go with the family {kind.family!r}. Leave it out.")
    by_place = given.get("input_lags")
    if isinstance(by_place, list) and any(isinstance(lags, list) for lags in by_place):
        if len(by_place) != len(inputs):
            raise TermsiftError(
                f"input_lags has {len(by_place)} entries for {len(inputs)} inputs. Give one each."
            )
        given["input_lags"] = dict(zip(inputs, by_place, strict=True))
    check_unique([*layout.signals, NOISE] if settings.get("noise_lags") else layout.signals)
    family = build(kind, given)
    return family, family.history(layout), family.signals_read(layout)


@functools.lru_cache(maxsize=32, typed=True)
def checked_procedure(layout: Layout, rows: int, /, **frozen_settings: Any) -> Procedure:
    """The procedure that chooses among the family's candidates on so many rows."""
    family, settings = checked_family(layout, **frozen_settings)[0], thawed(frozen_settings)
    method_keys = settings.keys() - NOT_FOR_THE_METHOD - set(_keys(type(family)))
    method = build_method(settings["algorithm"], {key: settings[key] for key in method_keys})
    catalogue = family.catalogue(layout, rows)
    check_unique(catalogue.names)  # a column may be named as a product is, or as the constant
    return procedure_for(family, layout, catalogue, method)


def _keys(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.init]
