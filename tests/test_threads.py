"""One fit on several cores."""

import os
import signal
import threading
import time

import numpy as np
import pytest

from termsift import NARX
from termsift_tasks.identification.judging.finalists import Fold
from termsift_tasks.threads import side_by_side, stop_if_abandoned, using_cores


def step_test():
    u = np.repeat([0, 1, -0.5, 1.5, -1.5, 0.5], 50)
    y = np.arcsinh(np.convolve(u, 2 * 0.8 ** np.arange(50))[: len(u)])
    return u, y + np.random.default_rng(0).normal(0, 0.02, len(u))


def test_a_committee_is_the_same_on_one_core_and_on_several(monkeypatch):
    u, y = step_test()
    threads, runs, search = [], [], Fold.search

    def noting_the_thread(*arguments):
        threads[-1].add(threading.get_ident())
        return search(*arguments)

    monkeypatch.setattr(Fold, "search", noting_the_thread)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 4)
    for limit in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", limit)
        threads.append(set())
        narx = NARX().fit(u, y)
        runs.append([narx.simulate(u, y), *narx.predict_band(u, y)])
    assert len(narx.members_) > 1
    assert threads[0] == {threading.get_ident()}
    assert len(threads[1]) > 1
    np.testing.assert_array_equal(*runs)


def test_the_threads_keep_the_callers_order_and_its_handling_of_overflow():
    def work(delay):
        time.sleep(delay)
        return delay, np.geterr()["over"]

    with using_cores(2), np.errstate(over="ignore"):
        assert side_by_side(work, [0.05, 0.02, 0]) == [(d, "ignore") for d in (0.05, 0.02, 0)]


def test_ctrl_c_stops_the_other_threads():
    started, finished = threading.Barrier(2), []

    def work(item):
        if started.wait(60) == 0:
            time.sleep(0.2)  # until the caller waits for the results
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        for _ in range(3000):
            stop_if_abandoned()
            time.sleep(0.01)
        finished.append(item)

    # A shell starts its background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with using_cores(2), pytest.raises(KeyboardInterrupt):
            side_by_side(work, [0, 1])
    finally:
        signal.signal(signal.SIGINT, before)
    assert not finished
    stop_if_abandoned()  # later work is not affected
