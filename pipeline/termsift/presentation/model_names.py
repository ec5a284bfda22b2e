"""The names that an exported function may have."""

import keyword
import re

from termsift_tasks.errors import TermsiftError

C_WORDS = (
    "alignas|alignof|asm|auto|bool|case|char|const|constexpr|default|do|double|enum|extern|false|"
    "goto|i386|inline|linux|long|main|nullptr|register|restrict|short|signed|sizeof|static|"
    "static_assert|struct|switch|thread_local|true|typedef|typeof|union|unix|unsigned|void|volatile"
)
# Each also exists for float and long double.
C_MATH = (
    "(a?(cos|sin|tan)h?|atan2|cbrt|ceil|copysign|drem|erfc?|exp(2|10|m1)?|fabs|fdim|finite|floor|"
    "fma|fmax|fmin|fmod|frexp|[lt]?gamma|hypot|ilogb|[jy][01n]|ldexp|l{0,2}(rint|round)|"
    "log(2|10|1p|b)?|modf|nan|nearbyint|next(after|toward)|pow|remainder|remquo|scalb(l?n)?|"
    "significand|sincos|sqrt|trunc|is(inf|nan))[fl]?(_r)?"
)
C_MACROS = (
    r"is(finite|normal|greater|less|lessgreater|unordered)(equal)?|fpclassify|signbit|signgam|"
    r"(float|double)_t|math_errhandling|NAN|INFINITY|NULL|(FP|M|MATH|HUGE)_[A-Z0-9_]+"
)
C_LIBRARY = (
    "abort|[cm]alloc|clock|div|exit|free|index|l{1,2}abs|printf|puts|rand|random|read|realloc|"
    "remove|rename|signal|system|time|write|size_t|b(cmp|copy|zero)|ffsl{0,2}|rindex|"
    "mem(c?cpy|chr|cmp|move|set)|stpn?cpy|str(n?(cat|cmp|cpy|dup|len|casecmp)|r?chr|coll|c?spn|"
    "error|l(cat|cpy)|pbrk|sep|signal|str|tok|xfrm)"
)
MATLAB = (
    "catch|classdef|elseif|end(for|function|if|switch|while)?|error|function|isempty|nargin|"
    "otherwise|parfor|persistent|reshape|size|spmd|until|zeros"
)
CALLED = "ValueError|abs|float|hasattr|int|len|max|min|range"  # by the exported Python
RESERVED = re.compile("|".join([C_WORDS, C_MATH, C_MACROS, C_LIBRARY, MATLAB, CALLED]))


def check_function_name(name: str) -> None:
    """Refuse what is not a free name in Python, C and MATLAB alike."""
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,57}", name)):
        raise TermsiftError(
            f"{name!r} cannot name a function. Use letters, digits and _, as in plant_model."
        )
    if keyword.iskeyword(name) or RESERVED.fullmatch(name):
        raise TermsiftError(
            f"{name!r} cannot name a function, since Python, C or MATLAB uses it. Choose another, "
            "such as plant_model."
        )
