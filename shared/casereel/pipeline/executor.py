"""What a local pool and a Ray cluster have in common."""

import os
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from importlib import import_module
from typing import Any, Self

from casereel.cases.files import File
from casereel.schema.errors import CasereelError, Fault
from casereel.store.objects import Objects

type Task[T] = Callable[[], T]  # a `functools.partial` of a module's function, so that it can be pickled
type Outcome[T] = T | CasereelError

CRASHED = "its worker keeps crashing. The file may be damaged, or the machine short of memory."


class Executor(ABC):
    cores: int

    @abstractmethod
    def submit[T](self, task: Task[T], *, gpu: bool = False) -> Future[Outcome[T]]: ...

    def submit_wide[T](self, task: Callable[[int], T], *, gpu: bool) -> Future[Outcome[T]]:
        """A task that uses a whole machine, or a GPU's share of one. It is told how many cores that is."""
        return self.submit(partial(task, self.cores), gpu=gpu)

    @abstractmethod
    def gpu_decoders(self) -> int:
        """How many cores can feed each worker of a GPU. 0 if there is none."""

    def cores_each(self, task_count: int) -> int:
        """How many cores each of so many tasks can have to itself."""
        return 1

    @abstractmethod
    def close(self) -> None:
        """Stop at once. Tasks in flight are lost."""

    def cancel(self, future: Future[Any]) -> None:
        """Hasten a task's end. Its future is done only once it can write no more."""
        future.cancel()

    def refresh(self) -> None:  # noqa: B027
        """Take note of workers that have come or gone."""

    def unreachable(self, objects: Objects, files: Sequence[File]) -> dict[File, str]:
        """The files that some worker cannot read, and why. Raises if one cannot use the store."""
        return {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call[T](self, task: Task[T], *, gpu: bool = False) -> T:
        ((_, outcome),) = self.stream([(None, task)], gpu=gpu)
        if isinstance(outcome, CasereelError):
            raise outcome
        return outcome

    def stream[K, T](self, tasks: Iterable[tuple[K, Task[T]]], *, gpu: bool = False) -> Iterator[tuple[K, Outcome[T]]]:
        """Outcomes as they come. `tasks` is read only a little ahead, so it can take earlier outcomes into account."""
        waiting = iter(tasks)
        running: dict[Future[Outcome[T]], K] = {}
        while True:
            while len(running) < 3 * self.cores and (item := next(waiting, None)):
                running[self.submit(item[1], gpu=gpu)] = item[0]
            if not running:
                return
            # Without a timeout, Windows would not deliver Ctrl-C.
            for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()


def remote(module: str, function: str, *arguments: object) -> partial[Any]:
    """A task whose module only the worker imports. OpenVINO, OpenCV and torch are slow to load, and large."""
    return partial(_call, module, function, *arguments)


def _call(module: str, function: str, *arguments: object) -> object:
    return getattr(import_module(module), function)(*arguments)


def attempt[T](task: Task[T]) -> Outcome[T]:
    """Run a task in a worker. Whatever goes wrong fails that input alone."""
    try:
        return task()
    except CasereelError as error:
        return type(error)(str(error))
    except Exception as error:
        if os.environ.get("CASEREEL_DEBUG"):
            traceback.print_exc()
        return Fault(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")
