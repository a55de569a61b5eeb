"""Clearing up after a private Ray cluster. Its agents would outlive a driver that is killed, and so would its logs."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def reaped_folder() -> Iterator[str]:
    """A temporary folder. However this process ends, the folder goes, with every process that was started on it."""
    folder = os.path.realpath(tempfile.mkdtemp(prefix="ray"))
    with subprocess.Popen([sys.executable, "-m", __name__, folder], stdin=subprocess.PIPE, start_new_session=True):
        yield folder


def _reap(folder: str) -> None:
    sys.stdin.read()  # returns when the parent closes the pipe, or dies
    ours = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if any(path.startswith(folder) for path in _paths_of(process)):
                process.kill()
                ours.append(process)
    psutil.wait_procs(ours, timeout=1)
    shutil.rmtree(folder, ignore_errors=True)


def _paths_of(process: psutil.Process) -> list[str]:
    """Ray's programs name the folder in an option. Those that overwrite their command line still log to it."""
    words = process.cmdline()
    if words and words[0].startswith("ray::"):
        return [file.path for file in process.open_files()]
    return [word.partition("=")[2] for word in words if word.startswith("--")]


if __name__ == "__main__":
    _reap(sys.argv[1])
