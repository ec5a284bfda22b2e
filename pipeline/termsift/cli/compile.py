"""`termsift compile`: fill the cache of kernels, by running small examples of everything."""

import contextlib
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

import typer

import termsift
from termsift_tasks.errors import TermsiftError


def compile_all(example: Annotated[str | None, typer.Option(hidden=True)] = None) -> None:
    """Compile all of termsift's numerical code now, so that no later run has to wait for it.

    Otherwise each part is compiled when it is first used. Run this when you build an image, or
    before you submit to a cluster. It uses all cores, and its code serves this kind of processor.
    The code is kept beside the package, or in NUMBA_CACHE_DIR if that is set.
    """
    if example:
        with warnings.catch_warnings(action="ignore"):
            return EXAMPLES[example]()
    from termsift.compiling import start_example, usable_cores
    from termsift_tasks.jit import cache_is_writable

    if not cache_is_writable():
        raise TermsiftError(
            "No folder can hold the kernels. Set NUMBA_CACHE_DIR to a writable one."
        )
    print("Compiling the kernels that are not yet cached.", flush=True)
    with ThreadPoolExecutor(usable_cores()) as pool:
        codes = list(pool.map(lambda name: start_example(name).wait(), EXAMPLES))
    if failed := [name for name, code in zip(EXAMPLES, codes, strict=True) if code]:
        raise TermsiftError(f"Compiling failed for: {', '.join(failed)}. Run the command again.")
    print("Every kernel is cached for this kind of processor.")


def _signals() -> tuple[Any, Any]:
    import numpy as np

    generator = np.random.default_rng(0)
    u, y = generator.uniform(-1, 1, 300), 0.01 * generator.normal(size=300)
    for t in range(1, len(y)):
        y[t] += 0.8 * y[t - 1] + u[t - 1]
    return u, y + 0.2 * generator.normal(size=len(y))


def _tables(*algorithms: str) -> None:
    import numpy as np

    table = np.random.default_rng(0).normal(size=(100, 201))
    for algorithm in algorithms:
        found = termsift.select(table[:, :5], table[:, :2].sum(axis=1) + table[:, 60], algorithm)
        _ = found.by_size, found.runners_up
    if "exact" in algorithms:
        with contextlib.suppress(TermsiftError):  # a proof that is forecast, and found hopeless
            termsift.select(table[:, 1:], table[:, 0], "exact")


def _after_the_search() -> None:
    """What `NARX` needs besides its search. A process that compiles that takes up the rest."""
    import numpy as np

    from termsift_tasks.algebra.least_squares import least_squares
    from termsift_tasks.algebra.problems import predictions, table_problem
    from termsift_tasks.candidates.family import Batch
    from termsift_tasks.catalogue import plain_catalogue
    from termsift_tasks.identification.estimate import Subset
    from termsift_tasks.identification.likelihood.fitter import Fitter
    from termsift_tasks.identification.likelihood.whitening import Orders
    from termsift_tasks.identification.procedure import Procedure
    from termsift_tasks.identification.residual_tests import residual_correlations
    from termsift_tasks.search.exchange import Exchange
    from termsift_tasks.search.results import fit_subsets
    from termsift_tasks.simulation import linear_filter
    from termsift_tasks.streams import Streams

    u, y = _signals()
    batch = Batch(table_problem(u[:, None], y), Streams(0, np.arange(1)), y[None, None])
    task = Procedure(plain_catalogue(["u"], len(y)), Exchange(criterion="mdl")).task(batch, 0, 0)
    fitter = Fitter([task], "inside", Orders(0, 1, 0.0, 0.0))
    trial = fitter.fit(Subset(np.array([1]), np.ones(1)), np.ones(1))
    linear_filter(np.ones(1), np.ones(1), y[None])
    residual_correlations(y, task.recording, {})
    predictions(batch.problems, np.ones((1, 2)))
    fit_subsets(batch.problems, task.rules, np.ones((1, 1), np.int64))
    least_squares(u[None], y)
    fitter.grow(trial, 1, 1)


def _models() -> None:
    u, y = _signals()
    for settings in ({}, {"noise_lags": 1}, {"functions": ["abs"]}):
        model = termsift.NARX(2, 2, 2, **settings).fit(u, y)
        model.predict(u, y, steps=2)
        model.summary()
        online = model.online()
        for sample in zip(u[:5], y[:5], strict=True):
            online.step(*sample)
        online.ahead(u[5:7])
    termsift.NARX(6, 6, 3).fit(u, y)  # more candidates than a noise model keeps


def _committee() -> None:
    """A step test of a plant that is no polynomial."""
    import numpy as np

    u = np.repeat([0, 1, -0.5, 1.5, -1.5, 0.5], 50)
    y = np.arcsinh(np.convolve(u, 2 * 0.8 ** np.arange(50))[: len(u)])
    y += np.random.default_rng(0).normal(0, 0.02, len(u))
    model = termsift.NARX().fit(u, y)
    model.predict_band(u, y)
    model.simulate_band(u, y)


def _differential_equations() -> None:
    import numpy as np

    t = np.arange(100) / 10
    u, y = np.cos(t), np.cos(t) + np.sin(t) + np.exp(-t)
    model = termsift.ODE(1).fit(u, y, t)
    model.simulate(u, y, t)
    model.simulate_band(u, y, t)


def _studies() -> None:
    from termsift.study.study import load_study
    from termsift_studies import bundled_studies
    from termsift_tasks.replication.batches import run_replications

    heavy_tails = {"preset": "samad", "noise": {"distribution": "t", "df": 3, "scale": 0.01}}
    other = {"name": "other", "system": heavy_tails, "methods": {"ols": {}}}
    other["measures"] = {"interval_coverage": {}}
    planted: dict[str, Any] = {
        "data": {"dataset": "hald_cement", "output": "y"},
        "methods": {"oracle": {}},
    }
    planted["system"] = {"coefficients": 2, "snr": 1, "noise": {"distribution": "laplace"}}
    studies: list[Any] = [*bundled_studies(), other, planted]
    for study in studies:
        experiments = load_study(study).experiments
        for experiment in (experiments[0], experiments[-1]):
            run_replications(experiment, 0, range(1))


# The longest come first.
EXAMPLES: dict[str, Callable[[], None]] = {
    "exchange": lambda: _tables("exchange"),
    "after-the-search": _after_the_search,
    "exact": lambda: _tables("exact"),
    "papers": lambda: _tables("ga", "backward", "ols"),
    "studies": _studies,
    "models": _models,
    "committee": _committee,
    "ode": _differential_equations,
}
