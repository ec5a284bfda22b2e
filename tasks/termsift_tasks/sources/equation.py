"""Read a system's equation. Python's parser gives its tree; nothing in it is ever run."""

import ast
import math
import re
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.terms import LONGEST_LAG, NOISE, TIME, Factor, Switch, SwitchedTerm

LONGEST_EQUATION = 10_000
HIGHEST_DEGREE = 20
MOST_TERMS = 500
CANCELLED = 1e-14  # a sum that is this small beside its parts is only their rounding
EXAMPLE = "y[t] = 0.5*y[t-1] + u[t-1]^2 + e[t]"
SPELLINGS = str.maketrans({"^": "**", "\u2212": "-", "\u2264": "<=", "\u2265": ">="})
ONE = SwitchedTerm()

Polynomial = dict[SwitchedTerm, float]  # no coefficient is zero


class Equation(NamedTuple):
    signals: tuple[str, ...]  # the output, the inputs, then the noise
    terms: Polynomial


def parse_equation(text: str, inputs: Sequence[str]) -> Equation:
    """Multiplied out, with each `x < c` rewritten as `1 - (x >= c)`."""
    if len(text) > LONGEST_EQUATION:
        raise TermsiftError(f"The equation is longer than {LONGEST_EQUATION:,} characters.")
    try:
        match _statements(text):
            case [ast.Assign([ast.Subscript(ast.Name(output), ast.Name("t"))], right_side)]:
                signals = _signals(output, inputs)
                terms = _expand(right_side, signals)
            case _:
                raise SyntaxError("it does not start with the output at time t")
    except (SyntaxError, RecursionError, MemoryError, OverflowError) as error:
        raise TermsiftError(
            f"The equation {text!r:.200} cannot be read: {getattr(error, 'msg', 'too large')}. "
            f"Write it like {EXAMPLE}."
        ) from None
    if not all(map(math.isfinite, terms.values())):
        raise TermsiftError(f"The equation {text!r:.200} has an infinite coefficient. Lower it.")
    return Equation(signals, terms)


def add_term(terms: Polynomial, term: SwitchedTerm, weight: float) -> None:
    """Add to a term's coefficient, and drop the term if that cancels it."""
    terms[term] = terms.get(term, 0.0) + weight
    if math.isfinite(weight) and abs(terms[term]) <= CANCELLED * abs(weight):
        del terms[term]


def _statements(text: str) -> list[ast.stmt]:
    line = " ".join(re.sub("#.*", "", text).translate(SPELLINGS).split())
    if not line.isprintable():
        raise SyntaxError("it has an invisible character")
    with warnings.catch_warnings(action="ignore"):  # they are about Python, not the equation
        return ast.parse(line).body


def _signals(output: str, inputs: Sequence[str]) -> tuple[str, ...]:
    signals = (output, *inputs, NOISE)
    for name in signals[:-1]:
        if signals.count(name) > 1 or name == "t" or not name.isidentifier():
            raise TermsiftError(
                f"{name!r} cannot name this signal. Give each its own word, other than t and e."
            )
    return signals


def _expand(node: ast.expr, signals: Sequence[str]) -> Polynomial:
    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            return {ONE: float(number)} if number else {}
        case ast.Name("t"):
            return {SwitchedTerm(factors=(TIME,)): 1.0}
        case ast.Subscript(ast.Name(name), time):
            return {SwitchedTerm(factors=(_factor(name, time, signals),)): 1.0}
        case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
            return _add({}, _expand(operand, signals), sign)
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
            return _add(_expand(left, signals), _expand(right, signals), sign)
        case ast.BinOp(left, ast.Mult(), right):
            return _multiply(_expand(left, signals), _expand(right, signals))
        case ast.BinOp(left, ast.Div(), right):
            divisor = _expand(right, signals)
            if list(divisor) != [ONE]:
                raise SyntaxError(f"{_quoted(node)} does not divide by a number other than 0")
            return _multiply(_expand(left, signals), {ONE: 1 / divisor[ONE]})
        case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))) if power <= HIGHEST_DEGREE:
            base, product = _expand(left, signals), {ONE: 1.0}
            for _ in range(power):
                product = _multiply(product, base)
            return product
        case ast.Compare(first, relations, others):
            sides, product = [_expand(side, signals) for side in (first, *others)], {ONE: 1.0}
            for relation, (one, other) in zip(relations, pairwise(sides), strict=True):
                difference = _add(one, other, ast.Sub())
                product = _multiply(product, _comparison(difference, relation, node))
            return product
    raise SyntaxError(f"{_quoted(node)} is not a polynomial term or a comparison")


def _factor(name: str, time: ast.expr, signals: Sequence[str]) -> Factor:
    if name not in signals:
        raise TermsiftError(f"{unknown('signal', name, signals)} Declare an input under `inputs`.")
    match time:
        case ast.Name("t"):
            lag = 0
        case ast.BinOp(ast.Name("t"), ast.Sub(), ast.Constant(int(lag))) if lag <= LONGEST_LAG:
            pass
        case _:
            raise SyntaxError(f"{name}[{ast.unparse(time)}] is not a lag from 0 to {LONGEST_LAG}")
    if lag == 0 and name == signals[0]:
        raise SyntaxError(f"{name}[t] stands on both sides")
    return Factor(signals.index(name), lag)


def _comparison(difference: Polynomial, relation: ast.cmpop, node: ast.expr) -> Polynomial:
    """1 where the difference between two sides stands in that relation to 0."""
    if not isinstance(relation, ast.Gt | ast.GtE | ast.Lt | ast.LtE):
        raise SyntaxError(f"{_quoted(node)} does not compare with <, <=, > or >=")
    offset = difference.pop(ONE, 0.0)
    match list(difference.items()):
        case [(((), (factor,)), slope)] if math.isfinite(slope) and math.isfinite(offset / slope):
            threshold = -offset / slope
        case _:
            raise SyntaxError(f"{_quoted(node)} does not compare one signal, or t, with a number")
    above = isinstance(relation, ast.Gt | ast.GtE) == (slope > 0)
    strict = isinstance(relation, ast.Gt | ast.Lt) == above
    if factor == TIME:
        threshold, strict = math.floor(threshold) + 1 if strict else math.ceil(threshold), False
    switch = SwitchedTerm((Switch(factor, float(threshold), strict),))
    return {switch: 1.0} if above else {ONE: 1.0, switch: -1.0}


def _add(one: Polynomial, other: Polynomial, sign: ast.AST) -> Polynomial:
    total = dict(one)
    for term, weight in other.items():
        add_term(total, term, -weight if isinstance(sign, ast.Sub | ast.USub) else weight)
    return _within_limits(total)


def _multiply(one: Polynomial, other: Polynomial) -> Polynomial:
    product: Polynomial = {}
    for term, weight in one.items():
        for other_term, other_weight in other.items():
            # Of two switches on one factor, the higher implies the lower.
            highest = {s.factor: s for s in sorted(term.switches + other_term.switches)}
            factors = tuple(sorted(term.factors + other_term.factors))
            add_term(product, SwitchedTerm(tuple(highest.values()), factors), weight * other_weight)
        _within_limits(product)
    return product


def _within_limits(terms: Polynomial) -> Polynomial:
    if len(terms) > MOST_TERMS or any(len(term.factors) > HIGHEST_DEGREE for term in terms):
        raise SyntaxError(f"it has over {MOST_TERMS} terms or a degree over {HIGHEST_DEGREE}")
    return terms


def _quoted(node: ast.expr) -> str:
    return f"{ast.unparse(node).replace('**', '^')!r:.80}"
