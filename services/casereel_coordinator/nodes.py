"""The cluster's two kinds of process. Each ends when any part of it fails, and whatever started it starts it again."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from casereel.access.log import log
from casereel.pipeline.cluster import OBJECT_STORE_BYTES, RayCluster, quiet_ray
from casereel.pipeline.cores import usable_cores
from casereel.schema.errors import UsageError, naming
from casereel.store.store import Store
from casereel_coordinator.coordinator import Coordinator

_LOOPBACK = "127.0.0.1"
_STARTED = "Ray runtime started"


def run_head(store: Store, host: str, port: int) -> None:
    """Ray's head, which runs no tasks, and beside it the coordinator."""
    address = _resolved(host)
    options = ["--head", f"--port={port}", "--no-monitor", "--include-dashboard=false", "--num-cpus=0", "--num-gpus=0"]
    with _node(address, (address, port), options):
        Coordinator(store, RayCluster(f"{address}:{port}", may_be_empty=True)).run(threading.Event())


def run_worker(head_address: str, host: str | None, cores: int | None) -> None:
    name, _, port = head_address.rpartition(":")
    if not name or not port.isdecimal():
        raise UsageError(f"{head_address}: give the coordinator's HOST:PORT.")
    log("waiting for the coordinator")
    while not (own := _reaching((name, int(port)))):
        time.sleep(0.5)
    head = _resolved(name), int(port)
    options = [f"--address={head[0]}:{port}", f"--num-cpus={cores or usable_cores()}"]
    with _node(_resolved(host or own), head, options):
        log("worker started")
        threading.Event().wait()


@contextmanager
def _node(address: str, head: tuple[str, int], options: list[str]) -> Iterator[None]:
    """A Ray node. If it or its head ends, this process ends at once: Ray would block for a minute first."""
    if not (token := os.environ.get("RAY_AUTH_TOKEN")):
        raise UsageError("RAY_AUTH_TOKEN: set it to the same secret for the coordinator and every worker.")
    started, leaving = threading.Event(), threading.Event()

    def give_up(event: str, **facts: object) -> None:
        if not leaving.is_set():
            log(event, **facts)
            os._exit(1)

    def watch_node() -> None:
        last: deque[str] = deque(maxlen=6)
        for line in process.stdout or ():
            last.append(line.strip())
            if _STARTED in line:
                started.set()
        give_up("ray ended", output=list(last))

    def watch_head() -> None:
        while _reaching(head):
            time.sleep(0.5)
        give_up("ray's head is gone")

    with quiet_ray(token, on_loopback=address == _LOOPBACK) as home:
        command = [sys.executable, "-u", "-m", "casereel_coordinator.ray_start", "start", "--block", *options]
        command += [f"--node-ip-address={address}", f"--temp-dir={home}", f"--object-store-memory={OBJECT_STORE_BYTES}"]
        # Any free ports, so that several nodes can share a machine.
        command += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        command += ["--include-log-monitor=false", "--disable-usage-stats"]
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        )
        try:
            threading.Thread(target=watch_node, daemon=True).start()
            if "--head" in options:
                started.wait()
            threading.Thread(target=watch_head, daemon=True).start()
            started.wait()
            yield
        finally:
            leaving.set()


def _reaching(head: tuple[str, int]) -> str | None:
    """This machine's address towards the head, if that answers."""
    try:
        with socket.create_connection(head, timeout=10) as connection:
            return str(connection.getsockname()[0])
    except OSError:
        return None


def _resolved(host: str) -> str:
    with naming(host, UsageError):
        return socket.gethostbyname(host)
