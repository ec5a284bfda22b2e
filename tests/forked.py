"""Real termsift processes that start in milliseconds, to be killed, interrupted and raced."""

import contextlib
import functools
import multiprocessing.forkserver
import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import psutil

PATIENCE = 120


class Forked:
    """Calls a function in a process group of its own. As a context, it leaves nothing running."""

    def __init__(self, function, *arguments, **options):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["warm_start"])
        with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
            multiprocessing.forkserver.ensure_running()
        self.log = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        work = (self.log.name, dict(os.environ), functools.partial(function, *arguments, **options))
        self.process = context.Process(target=_start, args=work)
        self.process.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with contextlib.suppress(ProcessLookupError):
            self.signal(signal.SIGKILL)
        self.log.close()

    def signal(self, number):
        """To the whole group, as a terminal does."""
        os.killpg(self.process.pid, number)

    def wait(self):
        """The exit status."""
        self.process.join(PATIENCE)
        assert self.process.exitcode is not None, self.output()
        return self.process.exitcode

    def wait_for_its_children(self):
        def is_member(process):
            with contextlib.suppress(OSError, psutil.Error):
                return os.getsid(process.pid) == self.process.pid and process.status() != "zombie"

        until(lambda: not any(map(is_member, psutil.process_iter())))

    def output(self):
        return Path(self.log.name).read_text()


def command_line(*arguments):
    from termsift.cli import main

    sys.argv = ["termsift", *map(str, arguments)]
    main()


def run_with_a_fixed_parent_id(*arguments):
    """A command whose workers see `os.getppid` as it is on Windows."""
    from termsift.running import schedulers

    def follow(parent, follow=schedulers._follow):
        os.getppid = lambda: parent
        follow(parent)

    with mock.patch.object(schedulers, "_follow", follow):
        command_line(*arguments)


def finished(*arguments):
    """A command's exit status and output."""
    with Forked(command_line, *arguments) as process:
        return process.wait(), process.output()


def until(condition):
    """Wait for it to hold, and return its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.02)
    return value


def killed_at(step, out, function, *arguments, **options):
    """Call one of termsift's functions, and get SIGKILL just before that change to `out`.

    With None, list the changes.
    """
    import termsift

    steps = []

    def watch(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        is_change = is_write or event in ("os.rename", "os.remove", "os.mkdir", "shutil.rmtree")
        if is_change and str(arguments[0]).startswith(str(out)):
            if step is not None and len(steps) >= step:  # two threads may pass it together
                os.kill(os.getpid(), signal.SIGKILL)
            steps.append(str(arguments[0]))

    sys.addaudithook(watch)
    getattr(termsift, function)(*arguments, **options)
    print("\n".join(steps))


def run(study, out):
    import termsift

    termsift.run(study, out, workers=2)


def _start(log, environment, call):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    from termsift.running import drift
    from termsift.store import grid

    drift.CELLS_TRIED = int(os.environ.get("TEST_CELLS_TRIED", drift.CELLS_TRIED))
    grid.CHUNK_BYTES = int(os.environ.get("TEST_CHUNK_BYTES", grid.CHUNK_BYTES))
    call()
