"""The same tasks on Ray: a private cluster on this machine, or one that this machine is a node of."""

import logging
import os
import secrets
import signal
import socket
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from casereel import OFFLINE_ENVIRONMENT, __version__
from casereel.cases.files import File
from casereel.detect import nvidia
from casereel.pipeline.cores import usable_cores
from casereel.pipeline.executor import CRASHED, Executor, Outcome, Task, attempt
from casereel.pipeline.reaper import reaped_folder
from casereel.schema.errors import CasereelError, Fault, Outage, UsageError, naming
from casereel.store.objects import Objects

OBJECT_STORE_BYTES = 100 << 20  # results go to the store, so almost nothing passes through Ray's
_TOKEN = secrets.token_hex(32)  # Ray reads it once in a process


class RayCluster(Executor):
    def __init__(self, address: str, cores: int | None = None, *, may_be_empty: bool = False) -> None:
        os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
        os.environ["RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO"] = "0"
        with ExitStack() as stack:
            options = stack.enter_context(private_cluster(cores)) if address == "local" else _existing(address)
            import ray

            stack.callback(ray.shutdown)
            on_termination = signal.getsignal(signal.SIGTERM)
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
            except Exception as error:  # Ray has no one class for a failure to connect
                reason = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
                raise UsageError(f"{address}: cannot use Ray. Run this on a node of the cluster. {reason}") from None
            signal.signal(signal.SIGTERM, on_termination)  # Ray's own handler prints a stack trace
            self._ray = ray
            self._references: WeakKeyDictionary[Future[Any], Any] = WeakKeyDictionary()
            self.refresh()
            if not self.cores and not may_be_empty:
                raise UsageError(f"{address}: the Ray cluster has no node with a CPU to spare.")
            # max_calls=0 keeps a worker, and so its model, even after a task that used a GPU.
            self._attempt: Any = ray.remote(max_retries=3, max_calls=0)(attempt)
            self._stack = stack.pop_all()

    def submit[T](self, task: Task[T], *, gpu: bool = False) -> Future[Outcome[T]]:
        return self._submit(task, num_cpus=self.gpu_decoders() if gpu else 1, num_gpus=gpu / nvidia.workers_per_card())

    def submit_wide[T](self, task: Callable[[int], T], *, gpu: bool) -> Future[Outcome[T]]:
        cores = self.gpu_decoders() if gpu else int(max(node["Resources"]["CPU"] for node in self._nodes))
        return self._submit(partial(task, cores), num_cpus=cores, num_gpus=int(gpu))

    def gpu_decoders(self) -> int:
        with_gpus = (node["Resources"] for node in self._nodes if node["Resources"].get("GPU"))
        return min((max(int(has["CPU"] / has["GPU"] / nvidia.workers_per_card()), 1) for has in with_gpus), default=0)

    def refresh(self) -> None:
        self._nodes = [node for node in self._ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        self.cores = int(sum(node["Resources"]["CPU"] for node in self._nodes))

    def cancel(self, future: Future[Any]) -> None:
        self._ray.cancel(self._references[future], force=True)

    def close(self) -> None:
        self._stack.close()

    def unreachable(self, objects: Objects, files: Sequence[File]) -> dict[File, str]:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        folder = f"reach/{uuid.uuid4().hex}"
        objects.put(f"{folder}/driver", __version__.encode())
        try:
            checks = [
                self._submit(
                    partial(_check_node, objects, folder, files),
                    num_cpus=0,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
                )
                for node in self._nodes
            ]
            reasons: dict[File, str] = {}
            for node, check in zip(self._nodes, checks, strict=True):
                where = f"Ray node {node['NodeManagerAddress']}"
                if isinstance(outcome := check.result(), CasereelError):
                    raise UsageError(f"{where}: {outcome} Every node needs casereel, and the store at the same path.")
                advice = f"{where} cannot read this file. Put it where every node has it at the same path."
                reasons |= {file: f"{file.path}: {advice}" for file in outcome}
            return reasons
        finally:
            objects.remove_folder(folder)

    def _submit[T](self, task: Task[T], **options: Any) -> Future[Outcome[T]]:
        outcome: Future[Outcome[T]] = Future()
        reference = self._references[outcome] = self._attempt.options(**options).remote(task)

        def deliver(done: Future[Outcome[T]]) -> None:
            if (error := done.exception()) is None:
                outcome.set_result(done.result())
            elif isinstance(error, self._ray.exceptions.WorkerCrashedError | self._ray.exceptions.OutOfMemoryError):
                outcome.set_result(Fault(CRASHED))
            else:
                outcome.set_result(Outage(f"Ray could not run the task: {_last_line(error)}."))

        reference.future().add_done_callback(deliver)
        return outcome


def _last_line(error: BaseException) -> str:
    return str(error).strip().rpartition("\n")[2] or type(error).__name__


def _check_node(objects: Objects, folder: str, files: Sequence[File]) -> list[File]:
    if (theirs := objects.get(f"{folder}/driver").decode()) != __version__:
        raise Fault(f"it has casereel {__version__}, and this machine has {theirs}.")
    objects.put(f"{folder}/{uuid.uuid4().hex}", b"")
    unreadable = []
    for file in files:
        try:
            file.require_unchanged()
            with naming(file.path):
                file.path.open("rb").close()
        except CasereelError:
            unreadable.append(file)
    return unreadable


def _existing(address: str) -> dict[str, Any]:
    if "://" in address:
        raise UsageError(f"{address}: give the head's HOST:PORT, or `auto`, from one of the cluster's nodes.")
    if address != "auto":  # Ray would blame authentication, or keep trying for minutes
        host, _, port = address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        except OSError, ValueError, OverflowError:
            raise UsageError(
                f"{address}: nothing listens there. Give a Ray head's HOST:PORT, `auto` or `local`."
            ) from None
    os.environ.setdefault("RAY_gcs_server_request_timeout_seconds", "3")
    os.environ.setdefault("RAY_py_gcs_connect_timeout_s", "3")
    return {}


@contextmanager
def private_cluster(cores: int | None) -> Iterator[dict[str, Any]]:
    """Options and an environment for a Ray on this machine alone."""
    with quiet_ray(_TOKEN, on_loopback=True) as home:
        yield {
            "num_cpus": cores or usable_cores(),
            "include_dashboard": False,
            "object_store_memory": OBJECT_STORE_BYTES,
            "_temp_dir": home,
        }


@contextmanager
def quiet_ray(token: str, *, on_loopback: bool) -> Iterator[str]:
    """An environment in which Ray asks for a token, calls nobody and leaves nothing behind. Yields its folder."""
    with reaped_folder() as home:
        # Unless it finds this file in its home, Ray's head asks the clouds' metadata addresses where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        private = OFFLINE_ENVIRONMENT | {
            "HOME": home,
            "USERPROFILE": home,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": token,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0" if on_loopback else "1",
        }
        before = dict(os.environ)
        os.environ.update(private)
        try:
            yield home
        finally:
            for name in private:
                del os.environ[name]
            os.environ.update(before)
