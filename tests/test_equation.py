"""Equations: what they mean, against plain Python loops, and what is refused."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termsift import TermsiftError
from termsift_tasks.sources.distributions import Binary, Normal, Uniform
from termsift_tasks.sources.equation import parse_equations, parse_rate_term, parse_rates
from termsift_tasks.sources.system import System
from termsift_tasks.streams import Streams
from termsift_tasks.terms import term_name

BATCH = Streams(3, np.arange(35))  # more than one set of lanes


def terms_of(right_side):
    signals, (terms,) = parse_equations((f"y[t] = {right_side}",), ("u", "v"))
    return {term_name(term, signals): weight for term, weight in terms.items()}


def system(right_side, u=None, **more):
    noise = Normal(sd=0.3) if "e[" in right_side else None
    inputs = {"u": u or Uniform()}
    return System(
        equation=f"y[t] = {right_side}", **{"samples": 150, **more}, inputs=inputs, noise=noise
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.5*y[t-1] + u[t-2]^2 - 3", {"y[t-1]": 0.5, "u[t-2]^2": 1, "1": -3}),
        ("v[t]*u[t-2]*y[t-3]*u[t-1]", {"y[t-3]*u[t-1]*u[t-2]*v[t]": 1}),
        ("(u[t] - 2)**2", {"u[t]^2": 1, "u[t]": -4, "1": 4}),
        ("-u[t]^2", {"u[t]^2": -1}),
        ("u[t] - (-0.5)*y[t-(2)]^(2) + v[t]/(-4)", {"u[t]": 1, "y[t-2]^2": 0.5, "v[t]": -0.25}),
        ("(0)*y[t-1] + u[t]", {"u[t]": 1}),
        ("0.1*u[t] + 0.2*u[t] - 0.3*u[t] + 1e-30*v[t]", {"v[t]": 1e-30}),
        ("u[t]  # the input\n \u2212 v[t]", {"u[t]": 1, "v[t]": -1}),
        ("2*(y[t-1] > (-0.2))*u[t]", {"(y[t-1]>-0.2)*u[t]": 2}),
        ("(y[t-1] < 0)", {"1": 1, "(y[t-1]>=0)": -1}),
        ("(1 - 2*u[t] \u2265 0)", {"1": 1, "(u[t]>0.5)": -1}),
        ("(0 < u[t] <= 1)", {"(u[t]>0)": 1, "(u[t]>1)": -1}),
        ("(u[t] > 1)^2*(u[t] >= 1)*(v[t] > 2)", {"(u[t]>1)*(v[t]>2)": 1}),
        ("(t > 9) + (t >= 9.5) + (t - 10 >= 0)", {"(t>=10)": 3}),
        ("0.5*(t >= 10)*(t - 10)", {"(t>=10)*t": 0.5, "(t>=10)": -5}),
    ],
)
def test_equations_are_multiplied_out(text, expected):
    assert terms_of(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.5*y[t-1]", "does not start with the output at time t"),
        ("y[t+1] = y[t]", "does not start with the output at time t"),
        ("y[t] = 0.5 y[t-1]", "cannot be read"),
        ("y[t] = y[t]*u[t]", r"y\[t\] stands on both sides"),
        ("y[t] = (y[t] > 0)", r"y\[t\] stands on both sides"),
        ("y[t] = u[t+1]", r"u\[t \+ 1\] is not a lag"),
        ("y[t] = u[t-(-1)]", "is not a lag"),
        ("y[t] = u[t-10001]", "is not a lag from 0 to 10000"),
        ("y[t] = uu[t-1]", "Unknown signal 'uu'. Did you mean 'u'"),
        ("u[t] = u[t-1]", "'u' cannot name this signal"),
        ("y[t] = tan(u[t])", r"'tan\(u\[t\]\)' is not sqrt, abs, sign, sin, cos, tanh, exp, log"),
        ("y[t] = sin(2*u[t])", "of one lagged signal"),
        ("y[t] = u[t]^0.5", "is not a polynomial term"),
        ("y[t] = True", "is not a polynomial term"),
        ("y[t] = 1/(u[t] + y[t-1])", "not by lagged signals"),
        ("y[t] = u[t]/0", "or a number other than 0"),
        ("y[t] = 1e999*u[t]", "infinite coefficient"),
        ("y[t] = 1e999*u[t] - 1e999*u[t]", "infinite coefficient"),
        ("y[t] = (u[t] == 1)", "does not compare with <, <=, > or >="),
        ("y[t] = (u[t] > u[t-1])", "does not compare one signal, or t, with a number"),
        ("y[t] = (u[t]^2 > 1)", "does not compare one signal"),
        ("y[t] = (t > 1e999)", "does not compare one signal"),
        ("y[t] = y[t-1] > 0 + e[t]", "does not compare one signal"),
        ("y[t] = u[t]^20*u[t]", "a degree over 20"),
        ("y[t] = (u[t] + u[t-1] + u[t-2] + u[t-3] + 1)^20", "over 500 terms"),
        pytest.param("y[t] = " + "u[t] + " * 2000, "longer than 10,000", id="long"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(TermsiftError, match=message):
        parse_equations((text,), ("u",))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "y[t] = open(PATH, 'w')",
        "y[t] = u[t]; open(PATH, 'w')",
        "open(PATH, 'w')[t] = u[t]",
        "y[t] = u[t - len(open(PATH, 'w').name)]",
        "y[t] = (u[t] > __import__('pathlib').Path(PATH).touch())",
        "y[t] = u[t]/(lambda: open(PATH, 'w'))()",
        "y[t] = [open(PATH, 'w') for _ in 'a'][0]",
        "y[t] = f\"{open(PATH, 'w')}\"",
        "y[t] = 9^9^9^9",
        "y[t] = 1if u[t] else '\\d'",
        "y[t] = u[t]\0",
        "y[t] = u[t]\ud800",
        "y[t] = " + "9" * 400,
        "y[t] = " + "9" * 5000,
        "y[t] = " + "-" * 9000 + "1",
        "y[t] = " + "(" * 4000 + "1" + ")" * 4000,
    ],
    ids=range(16),
)
def test_hostile_text_is_refused_and_never_run(text, tmp_path):
    with pytest.raises(TermsiftError):
        parse_equations((text.replace("PATH", repr(str(tmp_path / "made"))),), ("u",))
    assert not list(tmp_path.iterdir())


TOKENS = ["y[t-1]", "u[t]", "t", "2", "0", "1e308", *"+-*/^()<>[],.", ">=", "=="]


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(TOKENS), max_size=9))
def test_any_text_gives_finite_terms_or_a_clear_error(tokens):
    try:
        terms = terms_of(" ".join(tokens))
    except TermsiftError:
        return
    assert all(np.isfinite(weight) and weight for weight in terms.values())


class Signal(dict):
    def __missing__(self, time):
        return 0.0


@pytest.mark.parametrize(
    ("right_side", "u"),
    [
        ("0.5*y[t-1] + 0.3*y[t-2]*u[t-1] - 0.2*u[t]**2*e[t-1] + e[t]", None),
        ("0.6*y[t-1] - 1.1*(y[t-1] > 0.2)*y[t-1] + e[t]", None),
        ("(-0.3 < y[t-70] <= 0.4)*(u[t] < 0)*u[t-1] + (1 + (y[t-2] > 0))*e[t]", None),
        ("2*(t >= 40) + 0.01*(t > 99.5)*(t - 100) + 0.5*(t < 70)*y[t-1] + e[t]", None),
        ("(u[t] >= 1) + 2*(u[t] > 1) + 4*(u[t-1] <= -1) + 8*(u[t] < -1) + t/100", Binary()),
    ],
)
def test_a_system_follows_its_equation_as_python_reads_it(right_side, u):
    recordings, diverged = system(right_side, u).record(BATCH)
    assert not diverged.any()
    code = compile(right_side, "equation", "eval")
    for recording in recordings[[0, 31, 34]].tolist():
        y, u, e = Signal(), Signal(enumerate(recording[1])), Signal(enumerate(recording[-1]))
        for t in range(150):
            y[t] = eval(code, {"y": y, "u": u, "e": e, "t": t})
        np.testing.assert_allclose(recording[0], list(y.values()), atol=1e-12)


def test_time_starts_after_the_burn_in():
    recordings, _ = system("0.5*y[t-1] + (t < 0) + 8*(t >= 3)", burn_in=100).record(BATCH)
    np.testing.assert_allclose(recordings[0, 0, :4], [1, 0.5, 0.25, 8.125])


@pytest.mark.parametrize(
    ("right_side", "diverges"),
    [
        ("1e9*(t >= 149) + 1e-9*e[t]", False),
        ("y[t-1] + t^4", False),
        ("1e9*(y[t-1] <= 0)", False),
        ("0.5*y[t-1] + (t >= 50)*y[t-1] + e[t]", True),
        ("(y[t-1] > 0)*y[t-1]^2 + 2 + e[t]", True),
    ],
)
def test_only_a_runaway_counts_as_diverged(right_side, diverges):
    assert (system(right_side).record(BATCH).diverged == diverges).all()


def test_only_a_polynomial_has_polynomial_true_terms():
    assert system("2*u[t-1] + u[t]*e[t-1] + (1 + (t > 9))*e[t]").truth() == {"u[t-1]": 2}
    assert system("2*u[t-1] + (u[t] > 0)").truth() is None
    assert system("2*u[t-1] + t").truth() is None


def test_the_noise_and_the_equation_must_agree():
    with pytest.raises(TermsiftError, match="there is no noise"):
        System(equation="y[t] = (e[t] > 0)", samples=9)
    with pytest.raises(TermsiftError, match="the equation has none"):
        System(equation="y[t] = t", samples=9, noise=Normal())


def test_a_term_of_a_differential_equation_is_read_as_its_equations_are():
    [equation] = parse_rates(("d2x/dt2 = sin(x)*x'^2/u",), ("u",))[1]
    assert equation == {parse_rate_term("sin(x)*x'^2/u", ("x", "x'", "u")): 1}
    assert parse_rate_term("flow rate*t", ("t", "flow rate")) == parse_rate_term("a*b", ("a", "b"))
    for text, message in {
        "x[t-1]": "has a time",
        "x*w": "'w' is none of the signals x, u",
        "sin(x*u)": r"'sin\(x \* u\)' is not",
        "x*t": "has a comparison or t",
    }.items():
        with pytest.raises(TermsiftError, match=message):
            parse_rate_term(text, ("x", "u"))
