"""Errors that users see. Their text is the whole message: which file, what is wrong, and what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike


class CasereelError(Exception):
    """One input failed. The others can go on."""


class UsageError(CasereelError):
    """The call itself is wrong, so nothing can be done."""


class Fault(CasereelError):
    """The store or a worker failed. Its text lacks the input, which the caller adds with `about`."""


def about(name: str | PathLike[str], error: CasereelError) -> str:
    return f"{name}: {error}" if isinstance(error, Fault) else str(error)


@contextmanager
def naming(path: str | PathLike[str], kind: type[CasereelError] = CasereelError) -> Iterator[None]:
    """Report what the operating system refuses as an error that names `path`."""
    try:
        yield
    except OSError as error:
        raise kind(f"{path}: {error.strerror or error}.") from error


def clock_text(seconds: float) -> str:
    """4:10, 1:04:10, or 0:04.2 where tenths matter."""
    if seconds < 9.95:
        return f"0:{seconds:04.1f}"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
