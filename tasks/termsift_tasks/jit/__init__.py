"""The three kinds of compiled function. All release the GIL.

No flag assumes finite values, and no kernel calls BLAS, so threads cannot change a result.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from termsift_tasks.jit.dispatchers import InnerKernel, Kernel, working_seconds

__all__ = ["inner_kernel", "kernel", "sum_kernel", "working_seconds"]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, or that allocates arrays."""
    return cast(Function, Kernel(function))


def inner_kernel(function: Function) -> Function:
    """Compile a function for other kernels that allocates nothing, and so counts no references.

    Called from Python, it runs as plain Python.
    """
    return cast(Function, InnerKernel(function, {"contract"}))


def sum_kernel(function: Function) -> Function:
    """Compile an inner kernel whose sums may be reordered into SIMD lanes.

    Its loops must not write to arrays: LLVM would then choose the order of the sum at run time,
    from the arrays' addresses.
    """
    return cast(Function, InnerKernel(function, {"contract", "reassoc"}))
