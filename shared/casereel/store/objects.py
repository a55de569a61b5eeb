"""Objects that never change. Workers touch nothing else."""

import errno
import os
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from casereel.schema.errors import Fault, NoSpace, Outage


class Objects(ABC):
    """It can be pickled and hashed. A missing object is a `Fault`; a failure that may pass is an `Outage`."""

    @abstractmethod
    def exists(self, key: str) -> bool: ...

    @abstractmethod
    def keys(self, folder: str) -> set[str]:
        """At any depth."""

    @abstractmethod
    def get(self, key: str, offset: int = 0, length: int | None = None) -> bytes: ...

    @abstractmethod
    def put(self, key: str, content: bytes | memoryview, sha256: bytes | None = None) -> None:
        """The object appears whole or not at all, even if the power fails. A digest saves computing it again."""

    @abstractmethod
    def remove_folder(self, folder: str) -> None: ...

    @abstractmethod
    def space(self) -> tuple[int, int]:
        """Bytes that can still be written, and in all."""


@dataclass(frozen=True)
class Folder(Objects):
    root: Path

    def exists(self, key: str) -> bool:
        return (self.root / key).exists()

    def keys(self, folder: str) -> set[str]:
        with self._reporting("read"):
            paths = (self.root / folder).rglob("[!.]*")
            return {path.relative_to(self.root).as_posix() for path in paths if path.is_file()}

    def get(self, key: str, offset: int = 0, length: int | None = None) -> bytes:
        with self._reporting("read"), (self.root / key).open("rb") as file:
            file.seek(offset)
            return file.read(length)

    def put(self, key: str, content: bytes | memoryview, sha256: bytes | None = None) -> None:
        path = self.root / key
        draft = path.with_name(f".{uuid.uuid4().hex}")
        with self._reporting("write to"):
            new_folders = [folder for folder in path.parents if not folder.exists()]
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            for entry in (path, *new_folders):
                sync_folder(entry.parent)

    def remove_folder(self, folder: str) -> None:
        def unless_gone(_function: object, _path: str, error: BaseException) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        with self._reporting("write to"):
            shutil.rmtree(self.root / folder, onexc=unless_gone)

    def space(self) -> tuple[int, int]:
        with self._reporting("read"):
            usage = shutil.disk_usage(self.root if self.root.exists() else self.root.parent)
        return usage.free, usage.total

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = Fault if error.errno == errno.ENOENT else NoSpace if error.errno == errno.ENOSPC else Outage
            raise kind(f"cannot {verb} the store {self.root.parent}: {error.strerror or error}.") from error


def sync_folder(folder: Path) -> None:
    """Make a new name in it last through a power cut. Windows and some network disks cannot, and need not."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
