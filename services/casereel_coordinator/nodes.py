"""The cluster's two kinds of process. Each ends when any part of it fails, and whatever started it starts it again."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from casereel.access.log import log
from casereel.pipeline.cluster import OBJECT_STORE_BYTES, RayCluster, quiet_ray
from casereel.pipeline.cores import usable_cores
from casereel.schema.errors import Outage, UsageError
from casereel.store.store import Store
from casereel_coordinator.coordinator import Coordinator

_LOOPBACK = "127.0.0.1"
_START_S = 120


def run_head(store: Store, host: str, port: int) -> None:
    """Ray's head, which runs no tasks, and beside it the coordinator."""
    address, stopping = socket.gethostbyname(host), threading.Event()
    options = ["--head", f"--port={port}", "--include-dashboard=false", "--num-cpus=0", "--num-gpus=0"]
    with _node(address, options) as process, _connection(address, port, process) as head:

        def watch() -> None:
            _wait_for_end(process, head)
            os._exit(1)  # a call into Ray can block for a minute once its head is gone

        threading.Thread(target=watch, daemon=True).start()
        Coordinator(store, RayCluster(f"{address}:{port}", may_be_empty=True)).run(stopping)


def run_worker(head_address: str, host: str | None, cores: int | None) -> None:
    name, _, port = head_address.rpartition(":")
    if not name or not port.isdecimal():
        raise UsageError(f"{head_address}: give the coordinator's HOST:PORT.")
    with _connection(name, int(port)) as head:
        own = socket.gethostbyname(host) if host else head.getsockname()[0]
        options = [f"--address={head.getpeername()[0]}:{port}", f"--num-cpus={cores or usable_cores()}"]
        with _node(own, options) as process:
            log("worker started")
            _wait_for_end(process, head)
    raise Outage("Ray has stopped.")


@contextmanager
def _node(address: str, options: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    if not (token := os.environ.get("RAY_AUTH_TOKEN")):
        raise UsageError("RAY_AUTH_TOKEN: set it to the same secret for the coordinator and every worker.")
    with quiet_ray(token, on_loopback=address == _LOOPBACK) as home, Path(home, "start.log").open("w+b") as output:
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats", *options]
        command += [f"--node-ip-address={address}", f"--temp-dir={home}", f"--object-store-memory={OBJECT_STORE_BYTES}"]
        # Any free ports, so that several nodes can share a machine.
        command += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        command += ["--include-log-monitor=false"]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        try:
            yield process
        finally:
            if process.poll():
                output.seek(0)
                log("ray ended", output=output.read().decode(errors="replace").strip().splitlines()[-3:])


def _connection(host: str, port: int, process: subprocess.Popen[bytes] | None = None) -> socket.socket:
    deadline = time.monotonic() + _START_S
    while time.monotonic() < deadline and not (process and process.poll() is not None):
        with suppress(OSError):
            return socket.create_connection((host, port), timeout=1)
        time.sleep(0.2)
    raise Outage(f"{host}:{port}: Ray's head does not answer.")


def _wait_for_end(process: subprocess.Popen[bytes], head: socket.socket) -> None:
    """Until this node or the head ends. Ray itself would wait a minute for a head that cannot come back."""
    peer = head.getpeername()[:2]
    while process.poll() is None:
        try:
            socket.create_connection(peer, timeout=10).close()
        except OSError:
            break
        time.sleep(0.5)
    log("ray ended")
