"""Analysts' SQL runs in processes of its own. One that passes a limit is ended, and the service goes on."""

import asyncio
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import BinaryIO, Self

from fastapi import HTTPException

from casereel.pipeline.executor import CRASHED
from casereel.pipeline.local import LocalPool
from casereel.query import sandbox
from casereel.query.pseudonyms import Scope
from casereel.query.sandbox import Limits
from casereel.schema.errors import CasereelError, Fault, UsageError
from casereel_api.scratch import Scratch, kept

_AT_ONCE, _MOST_WAITING = 3, 32


class Queries:
    def __init__(self, folder: Path, limits: Limits, scratch: Scratch) -> None:
        self._folder, self._limits, self._scratch = folder, limits, scratch
        self._idle: asyncio.LifoQueue[LocalPool] = asyncio.LifoQueue()  # the one last used is warm
        self._waiting = 0

    def __enter__(self) -> Self:
        for _ in range(_AT_ONCE):
            self._idle.put_nowait(pool := self._pool())
        pool.submit(int)
        return self

    def __exit__(self, *_: object) -> None:
        while not self._idle.empty():
            self._idle.get_nowait().close()

    async def answer(self, text: str, form: str, scope: Scope) -> BinaryIO:
        """The whole result, in a file that is gone once it is closed."""
        if self._waiting >= _MOST_WAITING:
            raise HTTPException(429, f"{_MOST_WAITING} queries are waiting already.", {"Retry-After": "5"})
        self._waiting += 1
        try:
            pool = await self._idle.get()
        finally:
            self._waiting -= 1
        is_sound = False
        try:
            with self._scratch.place() as out:
                try:
                    await asyncio.wrap_future(pool.submit(int))  # starting the process is not the query's time
                    work = partial(sandbox.answer, self._folder, text, form, scope, out, self._limits)
                    task: Future[object] = pool.submit(work)
                    outcome = await asyncio.wait_for(asyncio.wrap_future(task), self._limits.seconds)
                    is_sound = outcome is None or isinstance(outcome, UsageError)
                except TimeoutError:
                    outcome = self._limits.passed("time")
                finally:
                    if not is_sound:
                        pool.close()
                if type(outcome) is Fault:  # the process crashed, or Python could not represent a value
                    raise self._limits.passed("memory") if str(outcome) == CRASHED else UsageError(outcome)
                if isinstance(outcome, CasereelError):
                    raise outcome
                return kept(out)
        finally:
            if not is_sound:
                pool.close()
            self._idle.put_nowait(pool if is_sound else self._pool())

    def _pool(self) -> LocalPool:
        return LocalPool(1, setup=partial(sandbox.confine, self._limits))
