"""An operator's commands: the service's processes, and backups."""

import os
import threading
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack, suppress

from casereel.access.log import log, log_bug
from casereel.schema.errors import UsageError
from casereel.store.store import Store
from casereel_cli.places import show_result, store_of
from casereel_cli.terminal import Terminal


def serve(arguments: Namespace) -> int:
    from casereel.query.sandbox import Limits
    from casereel_api import app

    if bool(arguments.tls_cert) != bool(arguments.tls_key):
        raise UsageError("Give both --tls-cert and --tls-key.")
    limits = Limits(seconds=arguments.sql_seconds, memory_mb=arguments.sql_memory_mb, rows=arguments.sql_rows)
    with (
        app.listen(arguments.host, arguments.port) as listener,
        _service_store(arguments) as store,
        ExitStack() as stack,
    ):
        if not store.row("SELECT 1 FROM tokens"):
            log("no token yet", advice="casereel token create NAME --role admin, with this store")
        if not arguments.api_only:
            _coordinate_beside(store, arguments.workers, stack)
        tls = (arguments.tls_cert, arguments.tls_key) if arguments.tls_cert else None
        return _until_stopped(app.serve, app.create_app(store.folder, limits), listener, tls)


def coordinator(arguments: Namespace) -> int:
    from casereel_coordinator.nodes import run_head

    with _service_store(arguments) as store:
        return _until_stopped(run_head, store, arguments.host, arguments.port)


def worker(arguments: Namespace) -> int:
    from casereel_coordinator.nodes import run_worker

    return _until_stopped(run_worker, arguments.coordinator, arguments.host, arguments.workers)


def copy_store(arguments: Namespace) -> int:
    """Back up or restore."""
    from casereel.store import backup

    if arguments.outer_url or (os.environ.get("CASEREEL_URL") and not (arguments.store or arguments.outer_store)):
        raise UsageError(
            f"`{arguments.action}` does not go through the service's address. On its machine, name its store with "
            f"--store; for a stack, use `make {arguments.action}`."
        )
    is_backup = arguments.action == "backup"
    with ExitStack() as stack:
        if is_backup:
            source = stack.enter_context(store_of(arguments))
            target = stack.enter_context(backup.open_target(arguments.folder))
        else:
            source = stack.enter_context(Store(arguments.folder))
            target = stack.enter_context(store_of(arguments, create=True))
        with Terminal() as terminal:
            result = (backup.back_up if is_backup else backup.restore)(source, target, terminal.begin, terminal.advance)
    return show_result(arguments, result)


def _service_store(arguments: Namespace) -> Store:
    store = store_of(arguments, create=True)
    if os.environ.get("CASEREEL_S3_URL") and store.setting("objects") == "folder":
        raise UsageError(
            f"{store.folder}: its objects are in its folder. To move them to a bucket, back up and restore."
        )
    _ = store.objects  # a wrong setting shows now
    store.serve_many()
    return store


def _coordinate_beside(store: Store, workers: int | None, stack: ExitStack) -> None:
    from casereel.pipeline.local import LocalPool
    from casereel_coordinator.coordinator import Coordinator

    coordinator, stopping = Coordinator(Store(store.folder), stack.enter_context(LocalPool(workers))), threading.Event()

    def run() -> None:
        try:
            coordinator.run(stopping)
        except Exception as error:
            log_bug(error)
            os._exit(1)

    threading.Thread(target=run, daemon=True).start()
    stack.callback(coordinator.call_off)  # first, or its cases would take their workers' end for a crash
    stack.callback(stopping.set)


def _until_stopped[*Values](function: Callable[[*Values], object], *values: *Values) -> int:
    with suppress(KeyboardInterrupt):
        function(*values)
    log("stopped")
    return 0
