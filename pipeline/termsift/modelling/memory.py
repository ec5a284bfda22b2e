"""Remember what depends only on a user's settings."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def remembered(function: Function) -> Function:
    """Like `functools.lru_cache`, but a list or dict among the arguments bypasses the cache."""
    cached = functools.lru_cache(maxsize=32, typed=True)(function)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return cached(*arguments, **keywords)
        except TypeError:  # a true error is raised again
            return function(*arguments, **keywords)

    return cast(Function, call)
