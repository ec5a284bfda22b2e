"""A real Slurm of one node, on loopback. It reads and writes nothing under /etc."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from forked import until

CONFIGURATION = """
ClusterName=termsift
SlurmctldHost={host}({address})
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=2
NodeName={host} NodeAddr={address} CPUs=8 RealMemory=64000
PartitionName=main Nodes=ALL Default=YES State=UP
"""


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


class Slurm:
    def jobs(self):
        return output_of("squeue", "--noheader", "--format=%i").split()

    def cancel_all(self):
        output_of("scancel", "--partition=main")
        until(lambda: not self.jobs())


@pytest.fixture(scope="session")
def slurm_configuration():
    path = f"{os.environ['PATH']}:/usr/sbin"
    programs = {name: shutil.which(name, path=path) for name in ("munged", "slurmctld", "slurmd")}
    if not all(programs.values()) or not shutil.which("sbatch") or os.geteuid():
        pytest.skip("needs root, and the packages slurmctld, slurmd, slurm-client and munge")
    address = socket.gethostbyname(socket.gethostname())
    if not address.startswith("127."):
        pytest.skip("Slurm listens at the address of the host's name, which here is not loopback")
    with socket.create_server((address, 0)) as one, socket.create_server((address, 0)) as other:
        ports = {"controller_port": one.getsockname()[1], "node_port": other.getsockname()[1]}

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        folder.chmod(0o755)
        configuration, host = folder / "slurm.conf", socket.gethostname().partition(".")[0]
        values = {"folder": folder, "host": host, "address": address, **ports}
        configuration.write_text(CONFIGURATION.format(**values))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        log = stack.enter_context((folder / "daemons.log").open("w"))

        def start(name, *options):
            daemon = subprocess.Popen([programs[name], *options], stdout=log, stderr=log)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        until((folder / "munge.socket").exists)
        start("slurmctld", "-D", "-c", "-f", configuration)
        start("slurmd", "-D", "-c", "-f", configuration)
        yield configuration


@pytest.fixture
def slurm(slurm_configuration, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(slurm_configuration))
    until(lambda: output_of("sinfo", "--noheader", "--format=%t") == "idle")
    yield Slurm()
    Slurm().cancel_all()


@pytest.fixture(autouse=True)
def no_site(monkeypatch, tmp_path):
    """The user's own Dask configuration is neither read nor written."""
    monkeypatch.setenv("DASK_CONFIG", str(tmp_path / "dask"))
