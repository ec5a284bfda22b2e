"""Stop a process, and the programs that it started, however the process that started it ends."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Callable

EXTENDED_LIMITS, KILL_ON_CLOSE = 9, 0x2000  # of a job object


def kill_group(leader: int) -> None:
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)


def tie_group(leader: int) -> Callable[[], object]:
    """Have the group killed when this process ends, or when the result is called.

    The leader cannot see to that, since compiled code may keep its threads from running.
    """
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        limits = (ctypes.c_uint32 * 36)(0, 0, 0, 0, KILL_ON_CLOSE)
        kernel.SetInformationJobObject(job, EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        process = ctypes.c_void_p(kernel.OpenProcess(0x101, False, leader))  # to limit and end it
        kernel.AssignProcessToJobObject(job, process)
        kernel.CloseHandle(process)
        return lambda: kernel.CloseHandle(job)
    watch = subprocess.Popen(
        ["/bin/sh", "-c", f"read line; kill -s KILL -- -{leader}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # so that it outlives a signal to this process's group
    )
    return lambda: watch.communicate(b"\n")
