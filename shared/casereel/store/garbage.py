"""Removing objects. A transaction first lists their folders, so that a crash or an outage only delays it."""

from casereel.store.store import Store


def add(store: Store, folder: str) -> None:
    store.insert("garbage", {"folder": folder}, on_conflict="IGNORE")


def is_listed(store: Store, folder: str) -> bool:
    return store.row("SELECT 1 FROM garbage WHERE folder = ?", folder) is not None


def sweep(store: Store, *, timeout_s: float = 0) -> None:
    """Video goes first, so that no task can write a result from it afterwards."""
    query = "SELECT folder FROM garbage ORDER BY folder DESC"
    if store.rows(query):
        with store.lock("removal", timeout_s=timeout_s, busy="a backup is running."):
            for (folder,) in store.rows(query):
                store.objects.remove_folder(folder)
                store.rows("DELETE FROM garbage WHERE folder = ?", folder)
