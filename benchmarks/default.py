"""The default method's time under noise, in single fits and in a study, beside SysIdentPy's."""

import os
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import tomli_w
from threadpoolctl import threadpool_limits

import termsift
from benchmarks.harness import faster, python_process
from benchmarks.narx import fit_sysidentpy
from benchmarks.recovery import KINDS, noise_study
from termsift.study.study import load_study
from termsift_tasks.streams import Streams

RECORDINGS, REPLICATIONS = 20, 2000  # of each system
STUDIED = ("samad", "S2", "S4")


def measure():
    study = noise_study()
    systems, experiments = list(study["sweep"]["system"]), load_study(study).experiments
    drawn = [
        experiment.source.record(Streams(3, np.arange(RECORDINGS))).recordings
        for experiment in experiments
    ]
    by_kind = dict(
        zip(
            KINDS,
            np.split(np.array([records[:, :2] for records in drawn]), len(KINDS)),
            strict=True,
        )
    )
    for kind, recordings in list(by_kind.items())[:7]:
        ours, theirs = _mean_seconds(np.concatenate(recordings))
        yield faster(f"`NARX(4, 4, 3)`, six systems, {kind}", ours, "SysIdentPy", theirs, 5)
    kind, workers = "sensor, 20 dB", os.cpu_count()
    theirs = _mean_seconds(np.concatenate(by_kind[kind][[systems.index(s) for s in STUDIED]]))[1]
    study["sweep"]["noise"] = {kind: study["sweep"]["noise"][kind]}
    study["sweep"]["system"] = {name: study["sweep"]["system"][name] for name in STUDIED}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s.toml").write_text(tomli_w.dumps(study), "utf-8")
        run = partial(python_process, "-m", "termsift", "run", Path(folder, "s.toml"))
        run("--replications", 5, "--out", Path(folder, "warm.zarr"))
        ours = run(
            "--replications", REPLICATIONS, "--workers", workers, "--out", Path(folder, "s.zarr")
        ).seconds
    count = REPLICATIONS * len(STUDIED)
    work = f"{count:,} replications under 20 dB of sensor noise, on {workers} cores"
    yield faster(work, ours, f"SysIdentPy in a loop, over {workers}", theirs * count / workers, 20)


def _mean_seconds(recordings):
    """Of each side's CPU time, taking turns."""
    fits = [
        lambda y, u: termsift.NARX(4, 4, 3).fit(u, y),
        lambda y, u: fit_sysidentpy(u[:, None], y, 4, 4, 3, info_criteria="bic"),
    ]

    def seconds(fit, recording):
        began = time.process_time()
        fit(*recording)
        return time.process_time() - began

    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        for recording in recordings:  # loads whichever kernels these need
            fits[0](*recording)
        return np.mean(
            [[seconds(fit, recording) for fit in fits] for recording in recordings], axis=0
        )
