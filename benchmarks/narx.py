"""The time and memory of `NARX.fit`."""

import tracemalloc
from functools import partial

import numpy as np

import termsift
from benchmarks.harness import (
    faster,
    megabytes,
    python_process,
    same_answer,
    side_by_side,
    within,
)

# Samples, output lags, input lags, degree, terms.
SMALL, MEDIUM = (500, 1, 2, 2, 4), (1000, 4, 4, 3, 10)
SEVERAL_INPUTS, DEGREE_FOUR = (2000, 3, 3, 2, 10), (2000, 4, 4, 4, 10)
LARGE, HUGE = (10_000, 10, 10, 3, 20), (100_000, 19, 19, 3, 20)


def recording(samples, inputs=1):
    """The system of Abd Samad's paper. Any further inputs have no effect."""
    rng = np.random.default_rng(0)
    u, y = rng.uniform(-1, 1, samples), rng.uniform(-0.01, 0.01, samples)
    for t in range(2, samples):
        y[t] += 0.5 * y[t - 1] + 0.3 * u[t - 2] + 0.3 * y[t - 1] * u[t - 1] + 0.5 * u[t - 1] ** 2
    return np.column_stack([u, rng.uniform(-1, 1, (samples, inputs - 1))]), y


def fit_forward(u, y, output_lags, input_lags, degree, terms, **settings):
    narx = termsift.NARX(output_lags, input_lags, degree, "ols", n_terms=terms, **settings)
    return narx.fit(u, y)


def fit_sysidentpy(u, y, output_lags, input_lags, degree, **settings):
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    settings |= {"estimator": LeastSquares(), "basis_function": Polynomial(degree)}
    xlag = input_lags if u.shape[1] == 1 else [list(range(1, input_lags + 1))] * u.shape[1]
    return FROLS(ylag=output_lags, xlag=xlag, **settings).fit(X=u, y=y[:, None])


def fit_fastcan(u, y, lags, degree, terms, **settings):
    from fastcan.narx import make_narx

    return make_narx(u, y, terms, max_delay=lags, poly_degree=degree, verbose=0, **settings)


def measure():
    for (samples, *shape, terms), inputs, note, target in [
        (SMALL, 1, "", 5),
        (MEDIUM, 1, "", 20),
        (SEVERAL_INPUTS, 4, ", 4 inputs", None),
        (DEGREE_FOUR, 1, ", degree 4", None),
    ]:
        data = recording(samples, inputs)
        ours = partial(fit_forward, *data, *shape, terms)
        theirs = partial(fit_sysidentpy, *data, *shape, order_selection=False, n_terms=terms)
        work = f"forward fit, {samples:,} × {len(theirs().regressor_code)}, {terms} terms{note}"
        same_answer(np.allclose(np.sort(ours().coef_), np.sort(theirs().theta[:, 0])), work)
        yield timed(work, ours, "SysIdentPy", theirs, target)
    yield from size_unknown()
    yield from large()
    work = "peak memory of a process, 100,000 × 10,660, 20 terms"
    peak_bytes = python_process("-m", "benchmarks.narx").peak_bytes
    yield within(work, peak_bytes, "limit", 1e9, 1, megabytes)


def timed(work, ours, peer, theirs, target, **timing):
    our_time, their_time = side_by_side(ours, theirs, **timing)
    return faster(work, our_time, peer, their_time, target)


def size_unknown():
    data = recording(500)
    theirs = partial(fit_sysidentpy, *data, 4, 4, 3, info_criteria="bic")
    found = theirs().theta
    for label, choose_by in [("exchange", "criterion"), ("exchange and free runs", None)]:
        ours = partial(termsift.NARX(choose_by=choose_by).fit, *data)
        work = f"{label}, 500 × 165, size unknown"
        # BIC admits spurious terms as well, with tiny coefficients.
        agree = np.allclose(np.sort(ours().coef_), np.sort(found[abs(found) > 0.1]), atol=0.01)
        same_answer(agree, work)
        yield timed(work, ours, "SysIdentPy", theirs, 10)


def large():
    samples, lags, _, degree, terms = LARGE
    u, y = recording(samples)
    # fastcan adds an intercept to its terms.
    ours = partial(fit_forward, u, y, lags, lags, degree, terms + 1, constant="forced")
    theirs = partial(fit_fastcan, u, y, lags, degree, terms, include_zero_delay=[False])
    work = "forward fit, 10,000 × 1,771, 20 terms"
    their_coefficients = theirs().fit(u, y).coef_
    same_answer(
        np.allclose(np.sort(ours().coef_[1:]), np.sort(their_coefficients), atol=1e-4), work
    )
    yield timed(work, ours, "fastcan", theirs, 20, rounds=3)
    yield within("memory that this fit takes", peak(ours), "fastcan", peak(theirs), 0.25, megabytes)


def peak(fit):
    """NumPy's and Numba's arrays are both traced."""
    tracemalloc.start()
    fit()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


if __name__ == "__main__":
    fit_forward(*recording(HUGE[0]), *HUGE[1:])
