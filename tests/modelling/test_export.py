"""The exported functions, run by Python, gcc and Octave, against `simulate`."""

import ctypes
import shutil
import subprocess
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import termsift
from dynamic_data import record, saturating
from termsift.modelling.narx.model import NarxModel
from termsift.modelling.narx.saving import save_model
from termsift.modelling.training_ranges import Ranges
from termsift_tasks.models.model import Equation, Model
from termsift_tasks.terms import RADIAL, TIME, Factor, Function, term_name

AWKWARD = ['a"""\nraise SystemExit #\\', "*/ ??/\r#error\n%}\nexit(3) \\end{align*}$%_^é"]
START = 7


def every_function(path):
    """Two coupled outputs, with each function of an input, of an output and of time."""
    plain = [function for function in Function if function not in RADIAL]
    first = [(Factor(2, f % 3, f, 0.6 * (0 < f < 7)), Factor(3, 0)) for f in plain]
    second = [(Factor(0, 2, f, -0.1 * (0 < f < 7)),) for f in plain if f != Function.LOG]
    second += [
        (Factor(1, 1), Factor(TIME, 0, f, 30.0)) for f in (Function.AT_LEAST, Function.BELOW)
    ]
    first += [(Factor(1, 1, f, 0.3, 1.5), Factor(3, 3, f, -0.2, 1.5)) for f in RADIAL]
    first += [(), (Factor(TIME, 0, Function.RAMP_AFTER, 40.0),)]
    rng, names = np.random.default_rng(0), ("y", AWKWARD[0], "u", AWKWARD[1])
    equations = [Equation(tuple(t), rng.uniform(-0.1, 0.1, len(t))) for t in (first, second)]
    ranges = Ranges(np.full(4, -9.0), np.zeros(4), np.full(4, 9.0), 60)
    terms = [[term_name(term, names) for term in equation] for equation in (first, second)]
    covariances = [np.eye(len(equation)) for equation in terms]
    save_model(path, {}, NarxModel(names, False, terms, Model(equations), ranges, covariances))
    u = np.column_stack([rng.choice([0.2, 0.6, 0.9], 60), rng.normal(size=60)])
    return termsift.NARX.load(path), u, rng.normal(size=(4, 2))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """By name: the model, its inputs, its start and its free run."""
    u, y = record(sd=0.05, samples=120)
    plain = {"output_lags": 2, "input_lags": 2, "algorithm": "ols", "n_terms": 5}
    models = {"every": every_function(tmp_path_factory.mktemp("export") / "every.json")}
    with warnings.catch_warnings(action="ignore"):
        for family, options in {
            "polynomial": {},
            "rbf": {"centres": 8},
            "piecewise": {},
            "segments": {},
        }.items():
            narx = termsift.NARX(**plain, family=family, options=options)
            models[family] = narx.fit(u, y), u, y[:2]
        models["no_input"] = termsift.NARX(2, 0, 1, "ols", n_terms=3).fit(None, y), None, y[:5]
        static = termsift.NARX(0, [0], 2, "ols", n_terms=2).fit(pd.DataFrame({"sin": u}), u**2 + y)
        models["static_map"] = static, u, y[:0]
        (u, y), (fresh, start) = saturating(0), saturating(1, 60)
        models["committee"] = termsift.NARX().fit(u, y), 2 * fresh, start[:40]
        both = termsift.NARX(3, 3, 2).fit(u, np.column_stack([y, y**2]))
        models["committees"] = both, fresh, np.column_stack([start, start**2])[:5]
        slow = lfilter([0, 0.001], np.poly([0.97, 0.97]), np.repeat(u, 10))
        slow += np.random.default_rng(0).normal(0, 0.05, len(slow))
        smooth = termsift.NARX(2, 1, 1, noise="sensor", choose_by="criterion")
        models["estimated_start"] = smooth.fit(np.repeat(u, 10), slow), fresh, slow[500:502]
        assert min(len(models[name][0].members_) for name in ("committee", "committees")) > 1
        assert smooth._model.core.equations[0].noise.start_map.size
        return {
            name: (narx, u, first, narx.simulate(u, first, 60 if u is None else None, start=START))
            for name, (narx, u, first) in models.items()
        }


def assert_same(exported, simulated):
    assert np.isfinite(simulated).all()
    np.testing.assert_allclose(np.reshape(exported, simulated.shape), simulated, 0, 1e-10)


def test_python(cases):
    for name, (narx, u, first, simulated) in cases.items():
        namespace = {}
        exec(narx.export("python", name), namespace)
        assert_same(namespace[name](u, first, len(simulated), START), simulated)
    with pytest.raises(ValueError, match="Give 1"):
        namespace[name](np.ones((5, 2)))


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_c(cases, tmp_path):
    (tmp_path / "all.c").write_text("".join(case[0].export("C", n) for n, case in cases.items()))
    flags = "-std=c99 -Wall -Wextra -pedantic -Werror -O2 -shared -fPIC all.c -o all.so -lm"
    subprocess.run(["gcc", *flags.split()], cwd=tmp_path, check=True)
    library = ctypes.CDLL(str(tmp_path / "all.so"))
    for name, (_, u, first, simulated) in cases.items():
        y = np.zeros(simulated.shape)
        y[: len(first)] = first
        sizes = map(ctypes.c_long, (len(first), len(y), START))
        assert library[name](None if u is None else u.ctypes, y.ctypes, *sizes) == 0
        assert_same(y, simulated)
    assert library.every(None, None, *map(ctypes.c_long, (1, 9, 0))) == -1


@pytest.mark.skipif(not shutil.which("octave"), reason="needs Octave")
def test_matlab(cases, tmp_path):
    def literal(values):
        return "[" + ";".join(" ".join(map(str, np.ravel(row))) for row in values) + "]"

    script = ["warning('error', 'Octave:language-extension');"]
    for name, (narx, u, first, _) in cases.items():
        (tmp_path / f"{name}.m").write_text(narx.export("matlab", name))
        call = f"{name}({'zeros(60, 0)' if u is None else literal(u)}, {literal(first)}, {START})"
        script.append(f"fprintf('%.17g ', {call}'); fprintf('\\n');")
    (tmp_path / "check.m").write_text("\n".join(script))
    command = ["octave", "--no-gui", "--norc", "--quiet", "check.m"]
    done = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)
    for line, case in zip(done.stdout.splitlines(), cases.values(), strict=True):
        assert_same(np.array(line.split(), float), case[-1])


def test_latex_of_a_polynomial():
    u, y = record(sd=0)
    narx = termsift.NARX(2, 2, 2, "ols", n_terms=4).fit(pd.DataFrame({"q_in": u}), 1e-7 * y)
    assert narx.export("latex").replace(r"\text{q\_in}", "q").splitlines() == [
        r"\begin{align*}",
        r"y[t] &= 0.5\,y[t-1] + 3 \times 10^{-8}\,q[t-2] + 0.3\,y[t-1]\,q[t-1] \\",
        r"&\quad + 5 \times 10^{-8}\,q[t-1]^{2} + e[t]",
        r"\end{align*}",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles_whatever_the_names(cases, tmp_path):
    body = "".join(case[0].export("latex") for case in cases.values())
    head = r"\documentclass{article}\usepackage{amsmath}\begin{document}"
    (tmp_path / "all.tex").write_text(head + body + r"\end{document}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "all.tex"]
    subprocess.run(command, cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)


@pytest.mark.parametrize("name", ["two words", "f(){}", "1st", "lambda", "double", "sin", "a\n", 3])
def test_a_name_that_is_no_identifier_is_refused(cases, name):
    with pytest.raises(termsift.TermsiftError, match="cannot name a function"):
        cases["polynomial"][0].export("c", name)
