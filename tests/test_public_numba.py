"""The real kernels give the same results through Numba's public interface as through its internals.

Every Numba that is not in `TESTED_NUMBA` takes the public path, so users meet it before we do.
Run as a script, this file computes each example on that path.
"""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

import termsift


def sensor_noise():
    generator = np.random.default_rng(0)
    u, y = generator.uniform(-1, 1, 300), np.zeros(300)
    for t in range(1, len(y)):
        y[t] = 0.8 * y[t - 1] + u[t - 1] - 0.4 * u[t - 1] ** 2
    y += generator.normal(0, 0.2, len(y))
    model = termsift.NARX().fit(u, y)
    assert model.terms_ == ["y[t-1]", "u[t-1]", "u[t-1]^2"]
    return model.terms_, np.append(model.simulate(u, y), model.predict(u, y))


def committee():
    """A step test of a plant that is no polynomial."""
    u = np.repeat([0, 1, -0.5, 1.5, -1.5, 0.5], 50)
    y = np.arcsinh(np.convolve(u, 2 * 0.8 ** np.arange(50))[: len(u)])
    y += np.random.default_rng(0).normal(0, 0.02, len(u))
    model = termsift.NARX().fit(u, y)
    assert len(model.members_) > 1
    return [member.terms_ for member in model.members_], model.simulate(u, y)


def differential_equation():
    t = np.arange(200) / 10
    u, y = np.cos(t), np.cos(t) + np.sin(t) + np.exp(-t)
    y += np.random.default_rng(0).normal(0, 0.01, len(t))
    model = termsift.ODE(2).fit(u, y, t)
    return model.terms_, model.simulate(u, y, t)


def searches():
    from termsift_tasks.search.algorithms import ALGORITHMS

    table = np.random.default_rng(0).normal(size=(100, 13))
    X, y = table[:, 1:], table[:, :4].sum(axis=1)
    found = {algorithm: termsift.select(X, y, algorithm) for algorithm in ALGORITHMS}
    return {name: one.terms for name, one in found.items()}, [one.rss for one in found.values()]


def study():
    tables = {"preset": "samad", "methods": {"fsp": {}, "exchange": {}}}
    results = termsift.run(tables | {"validation": {"samples": 100}}, replications=5, workers=1)
    numbers = [results[name].values for name in ("rss", "f1", "free_run_rmse")]
    return (results.selected == 1).values.tolist(), numbers


# Each gives what it chose, and numbers that follow from that.
EXAMPLES = (sensor_noise, committee, differential_equation, searches, study)


def on_public_path(folder):
    """Return each example's results, from a process with one core and an empty cache."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder), "LOKY_MAX_CPU_COUNT": "1"}
    command = [sys.executable, "-P", __file__, folder / "results.pickle"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert any(folder.rglob("*.nbi")), "Only Numba's own cache has index files."
    return pickle.loads((folder / "results.pickle").read_bytes())


def test_real_kernels_give_the_same_results_on_the_public_path(tmp_path, subtests):
    """It is one test, so that parallel workers do not each compile everything."""
    public = on_public_path(tmp_path)
    for example in EXAMPLES:
        with subtests.test(example.__name__):
            chosen, numbers = example()
            public_chosen, public_numbers = public[example.__name__]
            assert public_chosen == chosen
            np.testing.assert_allclose(public_numbers, numbers, rtol=1e-6, atol=1e-9)


if __name__ == "__main__":
    from termsift_tasks import jit

    jit.TESTED_NUMBA = ()
    results = {example.__name__: example() for example in EXAMPLES}
    assert "termsift_tasks.jit.compiler" not in sys.modules
    Path(sys.argv[1]).write_bytes(pickle.dumps(results))
