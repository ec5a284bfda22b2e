"""Both routes on a real Slurm, against a run on this machine's threads."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import psutil
import pytest

import termsift
from batch_systems import AWKWARD
from forked import Forked, command_line, finished, until
from gated import GatedStudy
from listening import assert_closed_to_strangers
from small_studies import assert_same_bits, narx
from termsift.clusters.systems import JobState
from termsift.running.plan import missing_work
from termsift.store.store import open_store

pytestmark = pytest.mark.usefixtures("small_chunks")

HIDING = {"SQUEUE_PARTITION": "closed", "SQUEUE_NAMES": "other", "SQUEUE_ACCOUNT": "other"}
HIDING |= {"SQUEUE_STATES": "CD", "SQUEUE_FORMAT2": "name", "SCANCEL_PARTITION": "closed"}
HIDING |= {"USER": "nobody", "LOGNAME": "nobody"}


def export(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def test_an_array_is_cancelled_and_submitted_again(slurm, tmp_path, no_sample):
    gated, out = GatedStudy(tmp_path), tmp_path / AWKWARD / "out.zarr"
    submit = ("submit", gated.file, "--out", out, "--cluster", "slurm", "--jobs", 2)
    gated.hold_after(170)
    assert finished(*submit, "--time", "10m", "--queue", "main", "--memory", "1GB")[0] == 0
    until(lambda: termsift.status(out).done)
    gated.held()
    code, output = finished(*submit)
    assert code == 1 and "is still at work" in output
    slurm.cancel_all()
    gated.release(), gated.calls()

    status = json.loads(finished("status", out, "--json")[1])
    assert 0 < status["missing"] < 300 and status["in_queue"] is False
    assert "Submit again" in "".join(
        path.read_text() for path in Path(status["submissions"][0]["logs"]).glob("task-*.log")
    )
    code, output = finished(*submit, "--wait")
    assert code == 0, output
    assert gated.calls() == status["missing"]
    assert_same_bits(termsift.open_results(out), gated.clean)
    assert "nothing to submit" in finished(*submit)[1]
    assert not [*tmp_path.rglob("[ef]"), *Path.cwd().glob("[ef]")]


def test_a_study_grows_through_killed_arrays(slurm, tmp_path, no_sample):
    """A method and a sweep value are added, and then a function is mended and run again."""
    gated, out = GatedStudy(tmp_path, replications=100), tmp_path / "out"
    submit = ("submit", gated.file, "--out", out, "--cluster", "slurm", "--jobs", 2)

    def times():
        """Of each finished run. Computing it again would change its time."""
        results = termsift.open_results(out)
        seconds = results.seconds.where(results.status == 1).transpose("selector", ...)
        return seconds.to_series().dropna()

    def calls_left():
        """By the records, since a kill can leave rows that show but do not yet count."""
        pieces = (piece for plan in missing_work(open_store(out), 100) for piece in plan.pieces)
        return sum(len(piece.replications) for piece in pieces if 0 in piece.methods)

    def submit_kill_and_finish(*options, kept, calls):
        gated.calls(), gated.hold_after(80)
        code, output = finished(*submit, *options)
        assert code == 0, output
        gated.held()
        until(lambda: calls_left() < calls)
        slurm.call("scancel", "--signal=KILL", "--full", "--user=root")
        slurm.cancel_all()
        gated.release(), gated.calls()
        for path in gated.gate.glob("held-*"):
            path.unlink()
        left = calls_left()
        code, output = finished(*submit, "--wait")
        assert code == 0, output
        assert gated.calls() == left > 0
        assert times()[kept.index].equals(kept)
        assert_same_bits(termsift.open_results(out), termsift.run(gated.file, workers=1))
        assert termsift.verify(out) == []

    text = gated.file.read_text().replace("samples = 60", 'samples = "$n"') + "[methods.fsp]\n"
    gated.file.write_text(text + "[sweep]\nn = [60]\n")
    termsift.run(gated.file, out, workers=1)
    gated.file.write_text(text + "[methods.ols]\n[sweep]\nn = [60, 70]\n")
    submit_kill_and_finish(kept=times(), calls=100)

    (module,) = tmp_path.glob("method_*.py")
    module.write_text(module.read_text().replace("argmax())]", "argmin())]  # mended"))
    code, output = finished(*submit)
    assert code == 1 and "--recompute largest" in output
    submit_kill_and_finish("--recompute", "largest", kept=times().drop("largest"), calls=200)


def test_an_array_runs_to_a_precision_on_several_cores(slurm, tmp_path):
    study = narx(
        replications=200,
        sweep={"sd": [0.01, 0.3]},
        system__noise__sd="$sd",
        precision={"standard_error": 0.06, "at_least": 20},
    )
    submission = termsift.submit(study, tmp_path / "out", cluster="slurm", cores=2, wait=True)
    assert submission.tasks == 2
    assert_same_bits(termsift.open_results(tmp_path / "out"), termsift.run(study))


def test_an_array_outlives_a_function_that_crashes_or_hangs(slurm, tmp_path):
    def unreliable(X, y, rng):
        luck = rng.random()
        return os.abort() if luck > 0.7 else time.sleep(600) if luck < 0.25 else [1]

    study = narx(replications=12, methods__mine={"function": unreliable, "time_limit": 2})
    termsift.submit(study, tmp_path / "out", cluster="slurm", jobs=1, wait=True)
    results = termsift.open_results(tmp_path / "out")
    errors = " ".join(results.error.values.ravel().tolist())
    assert "Crash" in errors and "Timeout" in errors
    assert_same_bits(results, termsift.run(study, workers=1))


def test_failures_are_explained(slurm, tmp_path):
    with pytest.raises(termsift.TermsiftError, match=r"(?s)sbatch refused.*partition"):
        termsift.submit(narx(), tmp_path / "out", cluster="slurm", queue="absent")
    setup = "echo no such module; exit 1"
    with pytest.raises(
        termsift.TermsiftError, match=r"(?s)60 replications missing.*no such module"
    ):
        termsift.submit(narx(), tmp_path / "out", cluster="slurm", jobs=1, setup=setup, wait=True)


def test_a_wait_outlasts_tasks_that_are_requeued_and_held(slurm, tmp_path, monkeypatch):
    export(monkeypatch, HIDING)
    gated, out = GatedStudy(tmp_path), tmp_path / "out"
    submit = ("submit", gated.file, "--out", out, "--cluster", "slurm", "--jobs", 2)
    gated.hold_after(1)
    with Forked(command_line, *submit, "--wait") as waiting:
        gated.held(2)
        assert sorted(slurm.jobs("%N")) == ["one", "two"]
        (submission,) = until(lambda: termsift.status(out).submissions)
        slurm.call("scontrol", "requeuehold", submission.job_id)
        until(lambda: f"Job {submission.job_id} is held" in waiting.output())
        requeued_at = time.time()
        code, output = finished(*submit)
        assert code == 1 and f"scancel {submission.job_id}" in output
        gated.release()
        until(lambda: time.time() > requeued_at + 1)  # or the nodes take the start for the old one
        slurm.call("scontrol", "update", f"job={submission.job_id}", "StartTime=now")
        slurm.call("scontrol", "release", submission.job_id)
        assert waiting.wait() == 0, waiting.output()
    assert "Interrupted" in Path(submission.logs, "task-1.log").read_text()
    assert_same_bits(termsift.open_results(out), gated.clean)


def test_a_job_is_alive_until_it_has_ended(slurm, tmp_path, monkeypatch):
    export(monkeypatch, HIDING)
    started = tmp_path / "started"
    options = {"jobs": 1, "setup": f"touch {started}; exec sleep 1000", "directives": "--hold"}
    submission = termsift.submit(narx(), tmp_path / "out", cluster="slurm", **options)
    assert submission.state() is JobState.HELD
    slurm.call("scontrol", "release", submission.job_id)
    until(started.exists)
    for command, listed, state in [
        ("scancel --signal=STOP", "STOPPED", JobState.ACTIVE),
        ("scancel --signal=CONT", "RUNNING", JobState.ACTIVE),
        ("scontrol requeuehold State=SpecialExit", "SPECIAL_EXIT", JobState.HELD),
        ("scontrol release", "PENDING", JobState.ACTIVE),
        ("scancel", "CANCELLED", JobState.ENDED),
    ]:
        slurm.call(*command.split(), submission.job_id)
        shown = ("scontrol", "show", "job", submission.job_id)
        until(lambda: f"JobState={listed}" in slurm.call(*shown))  # noqa: B023
        assert submission.state() is state, command


def test_inherited_variables_override_no_directive(slurm, tmp_path, monkeypatch):
    inherited = {"ACCOUNT": "theirs", "PARTITION": "main", "TIMELIMIT": "7", "MEM_PER_CPU": "300"}
    inherited |= {"OUTPUT": "/dev/null", "ERROR": "/dev/null", "ARRAY_INX": "5-9", "WAIT": "1"}
    export(monkeypatch, {f"SBATCH_{name}": value for name, value in inherited.items()})

    def request(out, **options):
        submission = termsift.submit(narx(), tmp_path / out, cluster="slurm", jobs=1, **options)
        shown = slurm.call("scontrol", "show", "job", submission.job_id)
        assert "/dev/null" not in shown.replace("StdIn=/dev/null", "") and "Array" not in shown
        return set(shown.split())

    options = {"account": "mine", "queue": "closed", "time": "20m", "memory": "2GiB"}
    expected = {"Account=mine", "Partition=closed", "TimeLimit=00:20:00", "MinMemoryNode=2G"}
    assert expected <= request("given", **options, directives="--comment='a b' # c")
    expected = {"Account=theirs", "Partition=main", "TimeLimit=00:07:00", "MinMemoryCPU=300M"}
    assert expected <= request("left out", directives="--hold")
    assert "MinMemoryCPU=1G" in request("by core", directives=["--hold", "--mem-per-cpu=1G"])


def test_live_workers_outlast_an_outage_of_the_controller(slurm, tmp_path, commands):
    """It goes down just as a replacement is submitted."""
    pause, paused = tmp_path / "pause", tmp_path / "paused"
    wait = f"while [ -e {pause} ]; do touch {paused}; sleep 0.05; done"
    commands(sbatch=f'{wait}; exec {shutil.which("sbatch")} "$@"')
    gated, out = GatedStudy(tmp_path), tmp_path / "out"
    run = ("run", gated.file, "--out", out, "--cluster", "slurm", "--jobs", 2, "--interface", "lo")
    gated.hold_after(20)
    with Forked(command_line, *run) as process:
        first = psutil.Process(gated.held()[0]).environ()["SLURM_JOB_ID"]
        until(lambda: len(slurm.jobs()) == 2)
        (healthy,) = set(slurm.jobs()) - {first}
        pause.touch()
        slurm.call("scancel", "--signal=KILL", "--full", first)
        until(paused.exists)
        with slurm.outage():
            pause.unlink()
            until(lambda: "Unable to contact slurm controller" in process.output())
        until(lambda: len(slurm.jobs()) == 2)
        assert healthy in slurm.jobs() and first not in slurm.jobs()
        gated.release()
        assert process.wait() == 0, process.output()
    assert_same_bits(termsift.open_results(out), gated.clean)


def test_live_workers_are_replaced_and_a_cancelled_run_resumes(slurm, tmp_path, monkeypatch):
    export(monkeypatch, HIDING)
    gated, out = GatedStudy(tmp_path), tmp_path / AWKWARD / "out.zarr"
    run = ("run", gated.file, "--out", out, "--cluster", "slurm", "--jobs", 1)
    gated.hold_after(120)
    with Forked(command_line, *run, *slurm.interface) as process:
        assert_closed_to_strangers(process.process.pid, *gated.held())
        (key,) = tmp_path.rglob("key.pem")
        assert key.stat().st_mode & 0o077 == key.parent.stat().st_mode & 0o077 == 0
        (first,) = slurm.jobs()
        slurm.call("scancel", "--signal=KILL", "--full", first)
        gated.held(2)
        assert first not in slurm.jobs()
        process.signal(signal.SIGINT)
        assert process.wait() == 130, process.output()
        assert "Traceback" not in process.output()
    until(lambda: not slurm.jobs())
    gated.release()
    assert termsift.status(out).missing

    code, output = finished(*run, "--interface", "lo")
    assert code == 0, output
    assert_same_bits(termsift.open_results(out), gated.clean)
    assert not list(tmp_path.rglob("*.pem"))
    until(lambda: not slurm.jobs())


def test_live_workers_that_never_connect_are_explained(slurm, tmp_path):
    run = ("run", "dma-vs-fsp", "--out", tmp_path / "out", "--cluster", "slurm", "--jobs", 2)
    code, output = finished(*run, "--interface", "lo", "--setup", "echo no such module; exit 1")
    assert code == 1
    assert "ended without connecting" in output and "no such module" in output
    assert not list(tmp_path.rglob("*.pem"))
