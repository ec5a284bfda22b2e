"""Call a user's function in a process of its own, so that a crash or a hang costs one call.

Each thread keeps one such process. A pool from multiprocessing or loky will not do, since a Dask
worker is a daemon, to which they refuse children.
"""

import contextlib
import ctypes
import faulthandler
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import cloudpickle
import numpy as np

from termsift.study.process_groups import kill_group, tie_group
from termsift_tasks.errors import FunctionFailed
from termsift_tasks.user_code import CannotCall, recording_failure

ONE_BLAS_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
CRASHES = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP")
IDLE_SECONDS = 60  # after which a process frees its memory
PR_SET_PDEATHSIG = 1

_this_thread = threading.local()


class Reply(NamedTuple):
    result: Any = None
    seconds: float = 0.0  # of CPU time
    error: str = ""
    traceback: str = ""


class ProcessEnded(FunctionFailed):
    """The function crashed, or was stopped at its time limit."""


class Unsendable(CannotCall):
    """The function or one of its options cannot be pickled."""


def call_isolated(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Reply:
    """Call a `UserFunction` in this thread's child process.

    A process that is killed from outside gets a second try.
    """
    for _ in range(2):
        # A new study gets a new process, which imports the user's modules as they are now.
        owner = (function.session, os.getpid(), os.getcwd())  # noqa: PTH109
        child = getattr(_this_thread, "child", None)
        if child is None or child.owner != owner or child.process.poll() is not None:
            child = _this_thread.child = _Child(owner)
        began = None
        try:
            child.load(function, options)
            began = time.monotonic()
            return child.ask(("call", function.name, pickle.dumps((arguments, np.geterr()))))
        except EOFError, OSError, pickle.UnpicklingError:
            waited = 0 if began is None else time.monotonic() - began
            cause = child.cause_of_death()
        except KeyboardInterrupt:
            child.stop()
            raise
        if began and function.guard.time_limit and waited >= function.guard.time_limit:
            limit = f"time_limit of {function.guard.time_limit:g} s"
            raise ProcessEnded(f"Timeout: {function.name} was stopped at its {limit}")
        if began and (cause in CRASHES or not cause.startswith("SIG")):
            break
    if began is None:
        raise CannotCall(
            f"The process for {function.name} ended before the function was called ({cause}). "
            "Free some memory, or set isolated = false beside the function."
        )
    raise ProcessEnded(f"Crash: {function.name} ended its process ({cause})")


class _Child:
    def __init__(self, owner: object) -> None:
        self.owner = owner
        self.loaded: dict[str, list[Any]] = {}
        paths = {"PYTHONPATH": os.pathsep.join(str(path) or "." for path in sys.path)}
        try:
            self.process: Any = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as m; m.serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | ONE_BLAS_THREAD | paths,
                start_new_session=True,  # so that whatever it starts can be stopped with it
            )
            end_group = tie_group(self.process.pid)
        except OSError as error:
            raise CannotCall(f"No process can be started ({error}). Use fewer workers.") from None
        self.stop = weakref.finalize(self, _stop, self.process, end_group, os.getpid())

    def load(self, function: Any, options: dict[str, Any]) -> None:
        """Send a function and its options, which may be large, unless they are there."""
        parts = [function, *options, *options.values()]
        if list(map(id, parts)) == list(map(id, self.loaded.get(function.name, ()))):
            return
        try:
            content = cloudpickle.dumps((function, options))
        except Exception as error:
            fault = str(error)
        else:
            fault = self.ask(("load", function.name, content)).error
        if fault:
            raise Unsendable(
                f"{function.name} uses something that cannot be sent to another process ({fault}), "
                "so it cannot have a time_limit. Make that inside the function."
            )
        self.loaded[function.name] = parts

    def ask(self, request: tuple[str, str, bytes]) -> Reply:
        pickle.dump(request, self.process.stdin)
        self.process.stdin.flush()
        content = pickle.load(self.process.stdout)
        return pickle.loads(content)

    def cause_of_death(self) -> str:
        self.stop()
        status = self.process.returncode
        with contextlib.suppress(ValueError):
            return signal.Signals(-status).name
        return f"exit status {status}"


def _stop(process: Any, end_group: Callable[[], object], parent: int) -> None:
    if os.getpid() != parent:  # a fork of the parent
        return
    if process.returncode is None:
        kill_group(process.pid)
    end_group()
    for pipe in (process.stdin, process.stdout):
        with contextlib.suppress(OSError):
            pipe.close()
    process.wait()


def serve() -> None:
    """Answer requests in the child process, until the parent is gone or has no more."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(2, 1)  # what the function prints
    if sys.platform == "linux":  # a compiled loop would keep the listener from running
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if sys.platform != "win32":  # or the function's own forks would hide its crash
        os.register_at_fork(after_in_child=replies.close)
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    loaded: dict[str, Any] = {}
    with contextlib.suppress(queue.Empty, OSError):
        while True:
            verb, name, content = inbox.get(timeout=IDLE_SECONDS)
            try:
                with recording_failure():
                    if verb == "load":
                        loaded[name] = pickle.loads(content)
                        reply = Reply(error=loaded[name][0].loading_error)
                    else:
                        function, options = loaded[name]
                        reply = _call(function, options, content, nowhere)
                    content = cloudpickle.dumps(reply)
            except FunctionFailed as failure:
                lines = traceback.format_exception(failure.__cause__)
                content = pickle.dumps(Reply(error=str(failure), traceback="".join(lines)))
            sys.stdout.flush()
            pickle.dump(content, replies)
            replies.flush()
    kill_group(os.getpid())


def _listen(requests: IO[bytes], inbox: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        kill_group(os.getpid())


def _call(function: Any, options: dict[str, Any], request: bytes, nowhere: int) -> Reply:
    arguments, errstate = pickle.loads(request)
    if function.guard.time_limit:  # this timer needs no GIL, so it also stops compiled code
        faulthandler.dump_traceback_later(function.guard.time_limit, file=nowhere, exit=True)
    try:
        began = time.process_time()
        with np.errstate(**errstate):
            return Reply(function.call_here(*arguments, **options), time.process_time() - began)
    finally:
        faulthandler.cancel_dump_traceback_later()
