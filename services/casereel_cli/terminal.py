"""Progress and messages on standard error: a live bar on a terminal, and a line now and then in a log."""

import sys
import threading
import time
from typing import TYPE_CHECKING, Self

from casereel.pipeline.listener import Listener
from casereel.query.formats import printable
from casereel.schema.errors import clock_text

if TYPE_CHECKING:
    from rich.progress import Progress

_FIRST_LINE_S, _LINE_EVERY_S = 2, 15


class Terminal(Listener):
    def __init__(self) -> None:
        super().__init__()
        self._bar: Progress | None = None
        self._counting = threading.Lock()
        self._activity, self._total, self._done, self._began, self._next_line = "", 0.0, 0.0, 0.0, 0.0

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            columns = (
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TextColumn("{task.fields[left]}"),
            )
            self._bar = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None

    def note(self, text: str) -> None:
        if self._bar:
            self._bar.console.print(printable(text), markup=False, emoji=False, highlight=False, soft_wrap=True)
        else:
            print(printable(text), file=sys.stderr, flush=True)

    def problem(self, text: str) -> None:
        super().problem(text)
        self.note(text)

    def begin(self, activity: str, total: float | None = None) -> None:
        with self._counting:
            self._activity, self._total, self._done, self._began = activity, total or 0, 0, time.monotonic()
            self._next_line = self._began + _FIRST_LINE_S
            if self._bar:
                for task in self._bar.task_ids:
                    self._bar.remove_task(task)
                self._bar.add_task(printable(activity), total=total, left="")
            elif total is None:
                self.note(f"{activity}.")

    def advance(self, amount: float) -> None:
        with self._counting:
            self._done, now = self._done + amount, time.monotonic()
            if not self._total or not self._done:
                return
            share = min(self._done / self._total, 1)
            left = f"{clock_text((now - self._began) * (1 - share) / share)} left"
            if self._bar:
                self._bar.update(self._bar.task_ids[0], completed=self._done, left=left)
            elif now >= self._next_line and share < 0.999:
                self._next_line = now + _LINE_EVERY_S
                self.note(f"{self._activity}: {share:.0%}, {left}.")
