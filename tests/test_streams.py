"""The compiled generator against NumPy's, and how streams are addressed."""

import numba
import numpy as np
from scipy import stats

from termsift_tasks.streams import Streams, as_generator, draw_without_replacement, next_uniform


@numba.njit
def uniforms(state, count):
    return [next_uniform(state) for _ in range(count)]


def test_draws_equal_those_of_numpys_sfc64():
    bits = np.random.SFC64(42)
    state = bits.state["state"]["state"].copy()
    continued = as_generator(state)
    expected = np.random.Generator(bits).random(1000).tolist()
    assert uniforms(state, 1000) == expected == continued.random(1000).tolist()


def test_a_replications_stream_does_not_depend_on_the_others():
    of_all = Streams(1, np.arange(10)).states("noise")
    assert np.array_equal(Streams(1, np.array([7, 2])).states("noise"), of_all[[7, 2]])


def test_streams_at_neighbouring_addresses_are_uniform_and_unrelated():
    streams = Streams(1, np.arange(2000))
    neighbours = [
        streams.states("noise"),
        streams.states("search"),
        streams.within("ga").states("noise"),
        Streams(2, streams.replications).states("noise"),
        Streams(1, streams.replications + 1).states("noise"),
    ]
    first_draws = [[uniforms(state, 1)[0] for state in states] for states in neighbours]
    assert min(stats.kstest(draws, "uniform").pvalue for draws in first_draws) > 1e-4
    assert abs(np.corrcoef(first_draws) - np.eye(5)).max() < 4 / np.sqrt(2000)


def test_draws_without_replacement_are_even_and_more_only_adds_to_fewer():
    streams = Streams(1, np.arange(3000))
    few, every = (draw_without_replacement(streams.states("centres"), 6, k) for k in (2, 6))
    assert np.array_equal(few, every[:, :2])
    assert (np.sort(every) == np.arange(6)).all()
    assert min(stats.chisquare(np.bincount(column)).pvalue for column in every.T) > 1e-4
