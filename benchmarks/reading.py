"""What a large CSV file adds to `termsift select`, in CPU time."""

import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import same_answer, within
from termsift.cli import app
from termsift.tables.options import TableOptions
from termsift.tables.reader import read_data

ROWS, ROUNDS = 1_000_000, 3


def measure():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(ROWS, 5)), columns=["a", "b", "c", "d", "y"]).round(6)
    table["y"] = (table["y"] + table["a"]).round(6)
    dated = table.drop(columns="d").set_axis(pd.date_range("2024", periods=ROWS, freq="s"))
    with tempfile.TemporaryDirectory() as folder:
        plain, arrays, log = (Path(folder, name) for name in ("t.csv", "t.npz", "log.csv"))
        table.to_csv(plain, index=False)
        np.savez(arrays, **table)
        dated.to_csv(log, index_label="time")
        same_answer(_select(plain) == _select(arrays), "the model of a CSV file and of its arrays")
        from_csv, from_arrays, reading, peer, reading_log, peer_log = _cpu_seconds(
            lambda: _select(plain),
            lambda: _select(arrays),
            lambda: read_data(plain, "y", None, TableOptions(), is_series=False),
            lambda: pd.read_csv(plain),
            lambda: read_data(log, "y", None, TableOptions()),
            lambda: pd.read_csv(log),
        )
    work = f"what a CSV of {ROWS:,} × 5 adds to `termsift select`, beside `.npz`"
    yield within(work, from_csv - from_arrays, "`pandas.read_csv`", peer, 4)
    yield within("reading and checking that file", reading, "the same", peer, 4)
    work = "a series of that size, with its dates and their clock"
    yield within(work, reading_log, "`pandas.read_csv`, dates left as text", peer_log, 4)


def _select(path):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        app(["select", str(path), "--output", "y", "--noise", "white"], standalone_mode=False)
    return printed.getvalue()


def _cpu_seconds(*functions):
    """Each function's least time, taking turns."""

    def timed(function):
        began = time.process_time()
        function()
        return time.process_time() - began

    return np.min([list(map(timed, functions)) for _ in range(ROUNDS)], axis=0)
