"""Objects that never change, in a folder. Workers touch nothing else."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from casereel.schema.errors import Fault


@dataclass(frozen=True)
class Objects:
    root: Path

    def path(self, key: str) -> Path:
        return self.root / key

    def exists(self, key: str) -> bool:
        return self.path(key).exists()

    def names(self, folder: str) -> set[str]:
        with self._reporting("read"):
            return {path.name for path in self.path(folder).glob("[!.]*")}

    def get(self, key: str) -> bytes:
        with self._reporting("read"):
            return self.path(key).read_bytes()

    def put(self, key: str, content: bytes | memoryview) -> None:
        """The object appears whole or not at all, even if the power fails."""
        path = self.path(key)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        with self._reporting("write to"):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def remove_folder(self, folder: str) -> None:
        shutil.rmtree(self.path(folder), ignore_errors=True)

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Fault(f"cannot {verb} the store {self.root.parent}: {error.strerror or error}.") from error
