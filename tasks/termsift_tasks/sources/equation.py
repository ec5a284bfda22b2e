"""Read a system's equation. Python's parser gives its tree; nothing in it is ever run."""

import ast
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.terms import LONGEST_LAG, NOISE, Factor, Term

LONGEST_EQUATION = 10_000
HIGHEST_DEGREE = 20
MOST_TERMS = 500
EXAMPLE = "y[t] = 0.5*y[t-1] + u[t-1]^2 + e[t]"

Polynomial = dict[Term, float]


class Equation(NamedTuple):
    signals: tuple[str, ...]  # the output, the inputs, then the noise
    terms: Polynomial


def parse_equation(text: str, inputs: Sequence[str]) -> Equation:
    if len(text) > LONGEST_EQUATION:
        raise TermsiftError(f"The equation is longer than {LONGEST_EQUATION:,} characters.")
    try:
        module = ast.parse(" ".join(text.replace("^", "**").replace("\u2212", "-").split()))
        match module.body:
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
    return Equation(signals, {term: weight for term, weight in terms.items() if weight})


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
        case ast.Constant(int() | float() as number):
            return {(): float(number)}
        case ast.Subscript(ast.Name(name), time):
            return {(_factor(name, time, signals),): 1.0}
        case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
            return _add({}, _expand(operand, signals), sign)
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
            return _add(_expand(left, signals), _expand(right, signals), sign)
        case ast.BinOp(left, ast.Mult(), right):
            return _multiply(_expand(left, signals), _expand(right, signals))
        case ast.BinOp(left, ast.Div(), ast.Constant(int() | float() as number)) if number:
            return _multiply(_expand(left, signals), {(): 1 / number})
        case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))) if power <= HIGHEST_DEGREE:
            base, product = _expand(left, signals), {(): 1.0}
            for _ in range(power):
                product = _multiply(product, base)
            return product
    raise SyntaxError(f"{ast.unparse(node).replace('**', '^')!r:.80} is not a polynomial term")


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


def _add(one: Polynomial, other: Polynomial, sign: ast.AST) -> Polynomial:
    direction = -1 if isinstance(sign, ast.Sub | ast.USub) else 1
    return one | {term: one.get(term, 0) + direction * weight for term, weight in other.items()}


def _multiply(one: Polynomial, other: Polynomial) -> Polynomial:
    product: Polynomial = defaultdict(float)
    for term, weight in one.items():
        for other_term, other_weight in other.items():
            product[tuple(sorted(term + other_term))] += weight * other_weight
        if len(product) > MOST_TERMS or any(len(term) > HIGHEST_DEGREE for term in product):
            raise SyntaxError(f"it has over {MOST_TERMS} terms or a degree over {HIGHEST_DEGREE}")
    return product
