"""Scripts for every batch system. Stand-ins answer as the manuals say, and bash runs the script."""

import os
import subprocess
import sys

import dask
import pytest

import termsift
from forked import finished
from small_studies import narx
from termsift import TermsiftError
from termsift.clusters.array import array_script
from termsift.clusters.options import JobOptions
from termsift.study.study import load_study

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="needs bash"),
    pytest.mark.usefixtures("small_chunks"),
]

AWKWARD = "a b 'c' \"d\" $(touch e) `touch f` $HOME \\;#"


def directives(study=None, out="out", **options):
    script = array_script(load_study(study or narx(replications=500)), out, JobOptions(**options))
    return [line.partition(" ")[2] for line in script.splitlines()[1:] if line.startswith("#")]


@pytest.mark.parametrize(
    ("cluster", "expected"),
    [
        ("slurm", "--array=1-3|--cpus-per-task=4|--mem=8G|-t 26:30:00|-p long|-A lab"),
        ("pbs", "-J 1-3|-l select=1:ncpus=4:mem=8192MB|-l walltime=26:30:00|-q long|-A lab"),
        ("sge", "-t 1-3|-pe smp 4|-l mem_free=2048M|-l h_rt=26:30:00|-q long|-P lab|-cwd"),
        ("lsf", '-J "termsift-narx[1-3]"|-n 4|-R "span[hosts=1]"|-W 26:30|-q long|-P "lab"'),
    ],
)
def test_the_options_become_directives(cluster, expected):
    options = {"jobs": 3, "cores": 4, "memory": "8GiB", "time": "1-2:30:00", "queue": "long"}
    found = directives(cluster=cluster, account="lab", directives=("-x y",), **options)
    assert {*expected.split("|"), "-x y"} <= set(found)


def test_a_sites_values_hold_unless_an_option_is_given():
    site = {"queue": "site", "job-mem": "7G", "cores": 6, "job-extra-directives": ["--qos=a"]}
    with dask.config.set({f"jobqueue.slurm.{key}": value for key, value in site.items()}):
        found = directives(cluster="slurm")
        assert {"-p site", "--mem=7G", "--cpus-per-task=6", "--qos=a"} <= set(found)
        found = directives(cluster="slurm", queue="mine", memory="2GiB", directives=("-N 1",))
        assert {"-p mine", "--mem=2G", "--qos=a", "-N 1"} <= set(found)


@pytest.mark.parametrize(
    ("cluster", "submit", "answer", "job_id", "listing", "line", "index"),
    [
        ("pbs", "qsub", "41[].head", "41[]", "qselect", "41[].head", "PBS_ARRAY_INDEX"),
        ("sge", "qsub", "41.1-2:1", "41", "qstat", "job-ID\n---\n   41 0.5 x", "SGE_TASK_ID"),
        ("lsf", "bsub", "Job <41> is submitted.", "41", "bjobs", "JOBID\n41 me", "LSB_JOBINDEX"),
    ],
)
def test_paths_stay_text(
    tmp_path, monkeypatch, cluster, submit, answer, job_id, listing, line, index
):
    folder, tools = tmp_path / AWKWARD, tmp_path / "bin"
    folder.mkdir(), tools.mkdir()
    for name, body in {
        submit: f"cat > {tmp_path}/script; echo '{answer}'",
        listing: f"echo '{line}'",
        "python": 'printf "%s\\n" "$PWD" "$@"',
    }.items():
        (tools / name).write_text(f"#!/bin/sh\n{body}\n")
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    monkeypatch.setattr(sys, "executable", str((tools / "python").rename(folder / "python")))
    monkeypatch.chdir(folder)

    study = narx(name=f"{AWKWARD}\ntouch g", replications=100)
    submission = termsift.submit(study, f"{AWKWARD}.zarr", cluster=cluster, jobs=2)
    assert submission.job_id == job_id and submission.is_active()
    printed = subprocess.check_output(["bash", tmp_path / "script"], env={index: "2"}, text=True)
    assignment = f"{submission.logs}/assignment.pickle"
    assert printed.splitlines() == [
        str(folder),
        "-P",
        "-m",
        "termsift",
        "array-task",
        assignment,
        "2",
    ]
    assert not list(tmp_path.rglob("[efg]"))


@pytest.mark.parametrize(
    "bad",
    [
        {"out": "a\n#$ -l x/out"},
        {"queue": "a\ntouch b"},
        {"out": "%j/out", "cluster": "slurm"},
        {"queue": "a b"},
        {"account": "$(id)"},
        {"memory": "4"},
        {"time": "30:00"},
        {"directives": ("-x\ntouch b",)},
        {"cluster": "slrum"},
    ],
    ids=str,
)
def test_what_cannot_stay_text_is_refused(bad):
    with pytest.raises(TermsiftError):
        directives(**{"cluster": "sge", **bad})


def test_a_dry_run_writes_nothing(tmp_path):
    out = tmp_path / "out"
    code, output = finished("submit", "hald", "--cluster", "pbs", "--dry-run", "--out", out)
    assert code == 0 and output.startswith("#!")
    assert "#PBS -J" not in output  # PBS takes no array of one
    assert {path.name for path in tmp_path.iterdir()} <= {"dask"}
