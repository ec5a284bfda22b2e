"""Both routes on a real Slurm, against a run on this machine's threads."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

import termsift
from forked import Forked, command_line, finished, until
from gated import GatedStudy
from listening import assert_closed_to_strangers
from small_studies import assert_same_bits, narx

pytestmark = pytest.mark.usefixtures("small_chunks")

AWKWARD = "a b 'c' \"d\" $(touch e) `touch f` $HOME ;#"


def test_an_array_is_cancelled_and_submitted_again(slurm, tmp_path):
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
    assert gated.calls() == status["missing"] + 1  # and one trial of the function
    assert_same_bits(termsift.open_results(out), gated.clean)
    assert "nothing to submit" in finished(*submit)[1]
    assert not [*tmp_path.rglob("[ef]"), *Path.cwd().glob("[ef]")]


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


def test_failures_are_explained(slurm, tmp_path):
    with pytest.raises(termsift.TermsiftError, match=r"(?s)sbatch refused.*partition"):
        termsift.submit(narx(), tmp_path / "out", cluster="slurm", queue="absent")
    setup = "echo no such module; exit 1"
    with pytest.raises(
        termsift.TermsiftError, match=r"(?s)60 replications missing.*no such module"
    ):
        termsift.submit(narx(), tmp_path / "out", cluster="slurm", jobs=1, setup=setup, wait=True)


def test_live_workers_are_replaced_and_a_cancelled_run_resumes(slurm, tmp_path):
    gated, out = GatedStudy(tmp_path), tmp_path / AWKWARD / "out.zarr"
    run = ("run", gated.file, "--out", out, "--cluster", "slurm", "--jobs", 1)
    gated.hold_after(120)
    with Forked(command_line, *run) as process:
        assert_closed_to_strangers(process.process.pid, *gated.held())
        (key,) = tmp_path.rglob("key.pem")
        assert key.stat().st_mode & 0o077 == key.parent.stat().st_mode & 0o077 == 0
        (first,) = slurm.jobs()
        subprocess.run(["scancel", "--signal=KILL", "--full", first], check=True)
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
    code, output = finished(*run, "--setup", "echo no such module; exit 1")
    assert code == 1
    assert "ended without connecting" in output and "no such module" in output
    assert not list(tmp_path.rglob("*.pem"))
