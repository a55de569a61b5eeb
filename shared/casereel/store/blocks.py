"""An uploaded recording lies in objects of 16 MiB. Here they read as one file, a small range at a time."""

import io
import threading
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePath
from typing import BinaryIO, Literal, cast

from casereel.schema.defaults import BLOCK_BYTES
from casereel.schema.errors import Fault
from casereel.store import keys
from casereel.store.objects import Objects

_PAGE_BYTES = 1 << 20
_thread = threading.local()


@dataclass(frozen=True, kw_only=True)
class Blocks:
    objects: Objects
    upload: str
    size: int
    name: str

    def __str__(self) -> str:
        return self.name

    def open(self, mode: Literal["rb"] = "rb", /) -> BinaryIO:
        return cast(BinaryIO, _File(self))

    @contextmanager
    def watching_reads(self) -> Iterator[None]:
        """A demuxer may take a failed read for damage in the file. So that failure replaces whatever came of it."""
        _thread.fault = None
        try:
            yield
        finally:
            if fault := _thread.fault:
                _thread.fault = None
                raise fault


class _File(io.RawIOBase):
    def __init__(self, blocks: Blocks) -> None:
        self._blocks, self._position = blocks, 0
        self.name = "recording" + PurePath(blocks.name).suffix.encode("ascii", "ignore").decode()  # a hint for FFmpeg

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max((0, self._position, self._blocks.size)[whence] + offset, 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        """At most to the end of a page."""
        if size < 0:
            return self.readall()
        if self._position >= self._blocks.size:
            return b""
        number, within = divmod(self._position, _PAGE_BYTES)
        try:
            data = _page(self._blocks, number)[within : within + size]
        except Fault as fault:
            _thread.fault = fault
            raise
        self._position += len(data)
        return data

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)


@lru_cache(16)
def _page(blocks: Blocks, number: int) -> bytes:
    block, offset = divmod(number * _PAGE_BYTES, BLOCK_BYTES)
    length = min(_PAGE_BYTES, blocks.size - number * _PAGE_BYTES)
    key = keys.block(blocks.upload, block)
    if len(data := blocks.objects.get(key, offset, length)) != length:
        raise Fault(f"the store's object {key} is damaged. Restore it from a backup.")
    return data
