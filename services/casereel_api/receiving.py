"""The body of a PATCH, from the network into the store. It is never held whole."""

import asyncio
import hashlib
import sqlite3
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from fastapi import HTTPException
from starlette.requests import ClientDisconnect

from casereel.cases import uploads
from casereel.cases.uploads import Mismatch
from casereel.schema.defaults import BLOCK_BYTES

type Call = Callable[..., Awaitable[Any]]  # runs a function of the store on a thread

_AT_ONCE = 16  # bodies; each holds up to three blocks
_BLOCKS_IN_FLIGHT = 2
_SILENCE_S = 60


@dataclass(frozen=True, kw_only=True)
class Checks:
    whole: tuple[str, bytes] | None  # tus's checksum of the body: an algorithm and a digest
    blocks: Sequence[bytes]  # ours: the SHA-256 of each block that the body touches


@dataclass
class _Turn:
    """One request's hold on an upload."""

    patience: asyncio.Timeout | None = None
    is_displaced: bool = False
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Receiver:
    def __init__(self, call: Call) -> None:
        self._call, self._turns, self._room = call, dict[str, _Turn](), asyncio.Semaphore(_AT_ONCE)

    @asynccontextmanager
    async def turn(self, upload_id: str) -> AsyncIterator[_Turn]:
        """A connection that dropped can look open for minutes. So a new request ends the old one, keeping its bytes."""
        while earlier := self._turns.get(upload_id):
            earlier.is_displaced = True
            if earlier.patience and not earlier.patience.expired():
                earlier.patience.reschedule(0)
            await earlier.over.wait()
        turn = self._turns[upload_id] = _Turn()
        try:
            yield turn
        finally:
            del self._turns[upload_id]
            turn.over.set()

    async def receive(self, upload_id: str, offset: int, body: AsyncIterator[bytes], checks: Checks) -> sqlite3.Row:
        async with self.turn(upload_id) as turn, self._room:
            upload = await self._call(uploads.get, upload_id)
            if offset != upload["received"]:
                raise HTTPException(409, f"The upload is at offset {upload['received']}, not {offset}.")
            writer = _Writer(self._call, upload, checks)
            try:
                with suppress(ClientDisconnect, TimeoutError):
                    while data := await _next(body, turn):
                        await writer.write(data)
                await writer.finish()
            finally:
                await writer.drain()
            row: sqlite3.Row = await self._call(uploads.get, upload_id)
            return row


async def _next(body: AsyncIterator[bytes], turn: _Turn) -> bytes:
    if turn.is_displaced:
        raise TimeoutError
    try:
        async with asyncio.timeout(_SILENCE_S) as turn.patience:
            return await anext(body, b"")
    finally:
        turn.patience = None


class _Writer:
    """Blocks are stored while the next arrives, and counted in order. With a checksum, only once it has matched."""

    def __init__(self, call: Call, upload: sqlite3.Row, checks: Checks) -> None:
        self._call, self._id, self._size, self._checks = call, upload["id"], upload["size"], checks
        self._first = self._start = self._end = self._counted = upload["received"]
        self._pieces: list[bytes] = []  # from `_start` to `_end`
        self._in_flight: deque[tuple[int, asyncio.Future[bytes]]] = deque()
        self._digests: list[bytes] = []
        self._hash = hashlib.new(checks.whole[0]) if checks.whole else None

    async def write(self, data: bytes) -> None:
        if self._end + len(data) > self._size:
            raise HTTPException(413, f"The upload is {self._size} bytes long, and more were sent.")
        if self._hash:
            self._hash.update(data)
        while data:
            room = BLOCK_BYTES - self._end % BLOCK_BYTES
            piece, data = data[:room], data[room:]
            self._pieces.append(piece)
            self._end += len(piece)
            if len(piece) == room or self._end == self._size:
                await self._settle(_BLOCKS_IN_FLIGHT - 1)
                number = self._start // BLOCK_BYTES - self._first // BLOCK_BYTES
                expected = self._checks.blocks[number] if number < len(self._checks.blocks) else None
                storing = self._call(uploads.put_block, self._id, self._start, self._pieces, expected)
                self._in_flight.append((self._end, asyncio.ensure_future(storing)))
                self._start, self._pieces = self._end, []

    async def finish(self) -> None:
        await self._settle(0)
        if self._hash and self._checks.whole and self._hash.digest() != self._checks.whole[1]:
            raise Mismatch("The body does not match its Upload-Checksum. Send it again.")
        if self._pieces:
            await self._call(uploads.put_tail, self._id, self._start, self._pieces)
        await self._count(self._end)

    async def drain(self) -> None:
        await asyncio.gather(*(storing for _, storing in self._in_flight), return_exceptions=True)

    async def _settle(self, leave: int) -> None:
        while len(self._in_flight) > leave:
            end, storing = self._in_flight.popleft()
            try:
                self._digests.append(await storing)
            except Mismatch:
                await self._call(uploads.forget_tail, self._id)
                raise
            if not self._hash:
                await self._count(end)

    async def _count(self, received: int) -> None:
        if received > self._counted:
            await self._call(uploads.advance, self._id, received, self._digests)
            self._counted, self._digests = received, []
