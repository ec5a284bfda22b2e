"""Turn a user's keys and values into one of the core's settings dataclasses."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any, Literal, cast, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.rivals.methods import method_named
from termsift_tasks.search.method import Method


def build[Settings](kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    """Check `values` against the fields of `kind`. A value of None leaves the default."""
    hints, required = _fields(cast(type, kind))
    given = {key: value for key, value in values.items() if value is not None}
    check_keys((key for key in values if key in given or not hasattr(kind, key)), hints)
    for key in required:
        if key not in given:
            raise TermsiftError(f"The key {key!r} is missing. Add it.")
    return kind(**{key: check(key, value, hints[key]) for key, value in given.items()})


def build_method(algorithm: object, options: Mapping[str, Any]) -> Method:
    if isinstance(base := options.get("base"), Mapping):  # the method that another one wraps
        base_options = {key: value for key, value in base.items() if key != "algorithm"}
        options = {**options, "base": build_method(base.get("algorithm"), base_options)}
    return build(method_named(algorithm), options)


def check_keys(values: Iterable[str], valid: Iterable[str]) -> None:
    for key in values:
        if key not in valid:
            raise unknown("key", key, valid)


def check(key: str, value: Any, hint: Any) -> Any:
    """Return `value` as the type `hint`, or raise an error that names it."""
    if hint is Any or _is_built(value):
        return value
    if get_origin(hint) is Literal:
        if str(value).lower() not in get_args(hint):
            raise unknown(key, value, get_args(hint))
        return str(value).lower()
    if get_origin(hint) is tuple and isinstance(value, str):
        value = [value]
    if isinstance(value, np.generic):  # pydantic would take a NumPy integer for a float
        value = value.item()
    try:
        checked = _adapter(hint).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input", "it").replace("valid tuple", "list")
        raise TermsiftError(f"{key} = {value!r:.80} is not valid: {reason}.") from None
    if isinstance(value, bool) and not isinstance(checked, bool):
        raise TermsiftError(f"{key} = {value!r} is not valid: it should be a number.")
    return checked


def _is_built(value: Any) -> bool:
    parts = value.values() if isinstance(value, dict) and value else [value]
    return all(map(dataclasses.is_dataclass, parts))


@functools.cache
def _fields(kind: Any) -> tuple[dict[str, Any], list[str]]:
    hints = get_type_hints(kind, include_extras=True)
    fields = [field for field in dataclasses.fields(kind) if field.init]
    required = [f.name for f in fields if f.default is f.default_factory is dataclasses.MISSING]
    return {field.name: hints[field.name] for field in fields}, required


@functools.cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint, config=ConfigDict(allow_inf_nan=False))
