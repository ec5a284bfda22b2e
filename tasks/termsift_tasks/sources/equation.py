"""Read a system's equation. Python's parser gives its tree; nothing in it is ever run."""

import ast
import functools
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from keyword import iskeyword

from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.flow import state_names
from termsift_tasks.terms import (
    HIGHEST_DEGREE,
    LONGEST_LAG,
    NAMED,
    NOISE,
    TIME,
    Factor,
    Function,
    Sum,
    Term,
    add_term,
    product,
    switches,
)

LONGEST_EQUATION = 10_000
MOST_TERMS = 500
EXAMPLE = "y[t] = 0.5*y[t-1] + u[t-1]^2 + e[t]"
SPELLINGS = str.maketrans({"^": "**", "\u2212": "-", "\u2264": "<=", "\u2265": ">="})
INVERSES = {Function.IDENTITY: Function.INVERSE, Function.INVERSE: Function.IDENTITY}
OPPOSITES = {Function.ABOVE: Function.AT_MOST, Function.AT_LEAST: Function.BELOW}
ONE: Term = ()
RATE = re.compile(r"\s*d(\^?2|²)?\s*(\w+)\s*/\s*dt(\^?2|²)?\s*=")
RATE_EXAMPLE = "dx/dt = 10*(y - x) + sin(z)*u"
PRIME = "\u02b9"  # a letter, so that Python's parser takes x' for a name


@functools.lru_cache(64)  # a sweep's cells mostly share them
def parse_equations(
    texts: tuple[str, ...], inputs: tuple[str, ...]
) -> tuple[tuple[str, ...], list[Sum]]:
    """Return the outputs and inputs, and each output's terms. `x < c` becomes `1 - (x >= c)`.

    Each output has a noise of its own. Those are numbered after the inputs.
    """
    sides = []
    for text in texts:
        with _reading(text):
            sides.append(_sides(text))
    signals, equations = _signals([output for output, _ in sides], inputs), []
    for i, (text, (_, right_side)) in enumerate(zip(texts, sides, strict=True)):
        with _reading(text):
            equations.append(_expand(right_side, (*signals, *[""] * i, NOISE)))
            for factor in (f for term in equations[-1] for f in term if not f.lag):
                if 0 <= factor.signal < len(texts):
                    raise SyntaxError(f"{signals[factor.signal]}[t] stands on both sides")
        if not all(map(math.isfinite, equations[-1].values())):
            raise TermsiftError(
                f"The equation {text!r:.200} has an infinite coefficient. Lower it."
            )
    return signals, equations


def is_rate(equation: object) -> bool:
    """Return whether it is a differential equation, or a list that begins with one."""
    first = equation[0] if isinstance(equation, list | tuple) and equation else equation
    return isinstance(first, str) and bool(RATE.match(first))


@functools.lru_cache(64)
def parse_rates(
    texts: tuple[str, ...], inputs: tuple[str, ...]
) -> tuple[tuple[str, ...], list[Sum], int]:
    """Read differential equations into their signals, each one's terms, and their order."""
    lefts = [RATE.match(text) for text in texts]
    orders = (
        {1 + bool(power) for left in lefts if left for power in (left[1], left[3])}
        if all(lefts)
        else {}
    )
    if len(orders) != 1:
        raise TermsiftError("Begin every equation like dx/dt =, or every one like d2x/dt2 =.")
    [order], signals = orders, _signals([left[2] for left in lefts if left], inputs)
    names = [name.replace("'", PRIME) for name in state_names(signals, len(texts), order)]
    equations = []
    for text in texts:
        with _reading(text, RATE_EXAMPLE):
            match _statements(text.partition("=")[2].replace("'", PRIME)):
                case [ast.Expr(right_side)]:
                    equations.append(_expand(_AtPresent(names).visit(right_side), names))
                case _:
                    raise SyntaxError("its right side is no formula")
            if not all(map(math.isfinite, equations[-1].values())):
                raise SyntaxError("it has an infinite coefficient")
            if any(map(has_switch_or_time, equations[-1])):
                raise SyntaxError("it has a comparison or t, which only an input can bring in")
    return signals, equations, order


class _AtPresent(ast.NodeTransformer):
    """Writes x as x[t], so that a differential equation is read as any other."""

    def __init__(self, signals: Sequence[str]) -> None:
        self.signals = signals

    def visit_Name(self, node: ast.Name) -> ast.expr:
        is_time = node.id == "t" and "t" not in self.signals
        return node if is_time else ast.Subscript(node, ast.Name("t"))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        return ast.Call(node.func, [self.visit(argument) for argument in node.args], node.keywords)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        raise SyntaxError(f"{_quoted(node)} has a time, which a differential equation does without")


@contextmanager
def _reading(text: str, example: str = EXAMPLE, noun: str = "equation") -> Iterator[None]:
    """Turn whatever goes wrong in parsing into a message that shows a good example."""
    if len(text) > LONGEST_EQUATION:
        raise TermsiftError(f"The {noun} is longer than {LONGEST_EQUATION:,} characters.")
    try:
        yield
    except (SyntaxError, RecursionError, MemoryError, OverflowError) as error:
        raise TermsiftError(
            f"The {noun} {text!r:.200} cannot be read: {getattr(error, 'msg', 'too large')}. "
            f"Write it like {example}."
        ) from None


@functools.lru_cache(4096)
def parse_term(text: str, signals: tuple[str, ...], outputs: int) -> Term:
    """Read one candidate. The signals may have any names, such as those of a file's columns."""
    example = f"{signals[0]}[t-1]*{signals[-1]}[t-2]^2 or 1/{signals[-1]}[t-1]"
    with _reading(text, example, "term"):
        term = _single_term(_formula(text, signals, followed_by=r"\s*\["), signals)
        for factor in (f for f in term if 0 <= f.signal < outputs and not f.lag):
            raise SyntaxError(f"{signals[factor.signal]}[t] is what the model is to explain")
    return term


@functools.lru_cache(4096)
def parse_rate_term(text: str, signals: tuple[str, ...]) -> Term:
    """Read one candidate of a differential equation, whose signals have no lags."""
    with _reading(text, f"sin({signals[0]})*{signals[-1]}^2", "term"):
        formula = _formula(text, signals, followed_by=r"(?![\w'(])")
        try:
            term = _single_term(_AtPresent(signals).visit(formula), signals)
        except SyntaxError as error:  # which must not quote a time that the user never wrote
            raise SyntaxError(error.msg.replace("[t]", "")) from None
    if has_switch_or_time(term):
        raise TermsiftError(f"The term {text!r} has a comparison or t. Give that as an input.")
    return term


def has_switch_or_time(term: Term) -> bool:
    """Return whether a factor is a comparison or t, which no polynomial can express."""
    return any(factor.is_switch or factor.signal == TIME for factor in term)


def _words(signals: Sequence[str]) -> list[str]:
    """Give each signal a name that Python's parser takes."""
    return [
        name
        if name.isascii() and name.isidentifier() and not iskeyword(name)
        else f"signal_{place}_"
        for place, name in enumerate(signals)
    ]


def _formula(text: str, signals: Sequence[str], followed_by: str) -> ast.expr:
    """Parse a term, with `_words` for the names that the pattern `followed_by` marks as signals."""
    named, words = "|".join(map(re.escape, sorted(signals, key=len, reverse=True))), _words(signals)
    plain = re.sub(
        rf"(?<!\w)({named})(?={followed_by})", lambda m: words[signals.index(m[1])], text
    )
    match _statements(plain):
        case [ast.Expr(formula)]:
            return formula
    raise SyntaxError("it is no formula")


def _single_term(formula: ast.expr, signals: Sequence[str]) -> Term:
    """Refuse a formula that is anything but a product of factors."""
    words = _words(signals)
    for node in ast.walk(formula):
        if isinstance(node, ast.Subscript) and (name := ast.unparse(node.value)) not in words:
            raise SyntaxError(f"{name!r} is none of the signals {', '.join(signals):.200}")
    parts = [_as_product(_expand(part, words)) for part in _parts(formula)]
    if not all(parts):
        raise SyntaxError("it is a sum, whose parts must be listed one by one")
    if not math.isclose(math.prod(part[1] for part in parts if part), 1):
        raise SyntaxError("it has a number as a factor, which its coefficient stands for")
    term = product(*(factor for part in parts if part for factor in part[0]))
    _within_limits({term: 1.0})
    return term


def _sides(text: str) -> tuple[str, ast.expr]:
    match _statements(text):
        case [ast.Assign([ast.Subscript(ast.Name(output), ast.Name("t"))], right_side)]:
            return output, right_side
    raise SyntaxError("it does not start with the output at time t")


def _statements(text: str) -> list[ast.stmt]:
    line = " ".join(re.sub("#.*", "", text).translate(SPELLINGS).split())
    if not line.isprintable():
        raise SyntaxError("it has an invisible character")
    with warnings.catch_warnings(action="ignore"):  # they are about Python, not the equation
        return ast.parse(line).body


def _signals(outputs: Sequence[str], inputs: Sequence[str]) -> tuple[str, ...]:
    signals = (*outputs, *inputs)
    for name in signals:
        if signals.count(name) > 1 or name in ("t", NOISE) or not name.isidentifier():
            raise TermsiftError(
                f"{name!r} cannot name this signal. Give each its own word, other than t and e."
            )
    return signals


def _expand(node: ast.expr, signals: Sequence[str]) -> Sum:
    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            return {ONE: float(number)} if number else {}
        case ast.Name("t"):
            return {(Factor(TIME),): 1.0}
        case ast.Subscript(ast.Name(name), time):
            return {(_factor(name, time, signals),): 1.0}
        case ast.Call(ast.Name(name), [ast.Subscript(ast.Name(signal), time)], []) if name in NAMED:
            return {(_factor(signal, time, signals)._replace(function=NAMED[name]),): 1.0}
        case ast.Call():
            raise SyntaxError(f"{_quoted(node)} is not {', '.join(NAMED)} of one lagged signal")
        case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
            return _add({}, _expand(operand, signals), sign)
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
            return _add(_expand(left, signals), _expand(right, signals), sign)
        case ast.BinOp(left, ast.Mult(), right):
            return _multiply(_expand(left, signals), _expand(right, signals))
        case ast.BinOp(left, ast.Div(), right):
            return _multiply(_expand(left, signals), _inverse(right, signals))
        case ast.BinOp(left, ast.Pow(), ast.UnaryOp(ast.USub(), power)):
            return _inverse(ast.BinOp(left, ast.Pow(), power), signals)
        case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))) if power <= HIGHEST_DEGREE:
            base, powered = _expand(left, signals), {ONE: 1.0}
            for _ in range(power):
                powered = _multiply(powered, base)
            return powered
        case ast.Compare(first, relations, others):
            sides, all_hold = [_expand(side, signals) for side in (first, *others)], {ONE: 1.0}
            for relation, (one, other) in zip(relations, pairwise(sides), strict=True):
                difference = _add(one, other, ast.Sub())
                all_hold = _multiply(all_hold, _comparison(difference, relation, node))
            return all_hold
    raise SyntaxError(f"{_quoted(node)} is not a polynomial term or a comparison")


def _inverse(node: ast.expr, signals: Sequence[str]) -> Sum:
    """Invert a product of numbers and lagged signals, each of which may have a number added."""
    total = {ONE: 1.0}
    for part in _parts(node):
        match _as_product(_expand(part, signals)):
            case term, weight if all(f.function in INVERSES for f in term):
                inverse = tuple(f._replace(function=INVERSES[f.function]) for f in term)
                total = _multiply(total, {inverse: 1 / weight})
            case _:
                raise SyntaxError(
                    f"it divides by {_quoted(node)}, and not by lagged signals "
                    "or a number other than 0"
                )
    return total


def _parts(node: ast.expr) -> list[ast.expr]:
    """Split a formula into those that it is the product of."""
    match node:
        case ast.BinOp(left, ast.Mult(), right):
            return _parts(left) + _parts(right)
        case ast.BinOp(left, ast.Div(), right):
            return [*_parts(left), ast.BinOp(ast.Constant(1), ast.Div(), right)]
        case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))) if power <= HIGHEST_DEGREE:
            parts = _parts(left) * power
            if len(parts) <= LONGEST_EQUATION:
                return parts
    return [node]


def _as_product(terms: Sum) -> tuple[Term, float] | None:
    """Return one term and its weight, if that can stand for the sum, as for `x - 2` or `x < 2`."""
    offset = terms.get(ONE, 0.0)
    match [(term, weight) for term, weight in terms.items() if term or len(terms) == 1]:
        case [(term, weight)] if len(terms) == 1:
            return term, weight
        case [((factor,), weight)] if factor.function in OPPOSITES and weight == -offset:
            return (factor._replace(function=OPPOSITES[factor.function]),), offset
        case [((factor,), weight)] if not factor.function and math.isfinite(at := -offset / weight):
            if factor.signal != TIME or at.is_integer():
                return (factor._replace(at=at),), weight
    return None


def _factor(name: str, time: ast.expr, signals: Sequence[str]) -> Factor:
    if name not in signals:
        error = unknown("signal", name, filter(None, signals))
        raise TermsiftError(f"{error} Declare an input under `inputs`.")
    match time:
        case ast.Name("t"):
            lag = 0
        case ast.BinOp(ast.Name("t"), ast.Sub(), ast.Constant(int(lag))) if lag <= LONGEST_LAG:
            pass
        case _:
            raise SyntaxError(f"{name}[{ast.unparse(time)}] is not a lag from 0 to {LONGEST_LAG}")
    return Factor(signals.index(name), lag)


def _comparison(difference: Sum, relation: ast.cmpop, node: ast.expr) -> Sum:
    """Return the sum that is 1 where a difference stands in that relation to 0, and else 0."""
    if not isinstance(relation, ast.Gt | ast.GtE | ast.Lt | ast.LtE):
        raise SyntaxError(f"{_quoted(node)} does not compare with <, <=, > or >=")
    offset = difference.pop(ONE, 0.0)
    match list(difference.items()):
        case [((factor,), slope)] if not factor.function and math.isfinite(slope + offset / slope):
            threshold = -offset / slope
        case _:
            raise SyntaxError(f"{_quoted(node)} does not compare one signal, or t, with a number")
    above = isinstance(relation, ast.Gt | ast.GtE) == (slope > 0)
    strict = isinstance(relation, ast.Gt | ast.Lt) == above
    if factor.signal == TIME:
        threshold, strict = math.floor(threshold) + 1 if strict else math.ceil(threshold), False
    function = Function.ABOVE if strict else Function.AT_LEAST
    switch = (factor._replace(function=function, at=float(threshold)),)
    return {switch: 1.0} if above else {ONE: 1.0, switch: -1.0}


def _add(one: Sum, other: Sum, sign: ast.AST) -> Sum:
    total = dict(one)
    for term, weight in other.items():
        add_term(total, term, -weight if isinstance(sign, ast.Sub | ast.USub) else weight)
    return _within_limits(total)


def _multiply(one: Sum, other: Sum) -> Sum:
    total: Sum = {}
    for term, weight in one.items():
        for other_term, other_weight in other.items():
            # Of two switches on one lagged signal, the higher implies the lower.
            rising = sorted(switches(term + other_term), key=lambda s: (s.at, -s.function))
            highest = {switch.argument: switch for switch in rising}
            plain = (factor for factor in term + other_term if not factor.is_switch)
            add_term(total, product(*plain, *highest.values()), weight * other_weight)
        _within_limits(total)
    return total


def _within_limits(terms: Sum) -> Sum:
    if len(terms) > MOST_TERMS or any(
        len(term) - len(switches(term)) > HIGHEST_DEGREE for term in terms
    ):
        raise SyntaxError(f"it has over {MOST_TERMS} terms or a degree over {HIGHEST_DEGREE}")
    return terms


def _quoted(node: ast.expr) -> str:
    return f"{ast.unparse(node).replace('**', '^')!r:.80}"
