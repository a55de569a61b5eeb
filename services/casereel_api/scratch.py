"""Answers that are written whole before they are sent, so that an error never comes halfway through one."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fastapi.responses import StreamingResponse

from casereel.schema.errors import Outage, naming


class Scratch:
    def __init__(self, folder: Path) -> None:
        self._root = folder / "answers"

    def clear(self) -> None:
        """Of what a killed service left."""
        shutil.rmtree(self._root, ignore_errors=True)

    @contextmanager
    def place(self) -> Iterator[Path]:
        """A file's path, alone in a folder. Open it with `kept` before the block ends."""
        folder = self._root / uuid.uuid4().hex
        with naming("a result", Outage):
            self._root.mkdir(mode=0o700, exist_ok=True)
            folder.mkdir()
        try:
            yield folder / "answer"
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def kept(path: Path) -> BinaryIO:
    """It lasts until it is closed."""
    if sys.platform == "win32":
        return open(path, "rb", opener=lambda path, flags: os.open(path, flags | os.O_TEMPORARY))
    return path.open("rb")


def sending(file: BinaryIO, media_type: str) -> StreamingResponse:
    def contents() -> Iterator[bytes]:
        with file:
            file.seek(0)
            while data := file.read(1 << 20):
                yield data

    return StreamingResponse(contents(), media_type=media_type, headers={"Content-Length": str(file.seek(0, 2))})
