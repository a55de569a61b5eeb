"""Errors that users see. Their text is the whole message: which file, what is wrong, and what to do."""

from collections.abc import Iterator
from contextlib import contextmanager


class CasereelError(Exception):
    """One input failed. The others can go on."""


class UsageError(CasereelError):
    """The call itself is wrong, so nothing can be done."""


class Fault(CasereelError):
    """The store or a worker failed. Its text lacks the input, which the caller adds with `about`."""


class Outage(Fault):
    """The store or the cluster is out of order. The same work can succeed later."""


class NoSpace(Outage):
    """A disk is full, or would be."""


class NotFound(UsageError):
    """Nothing has the name that was given."""


def about(name: object, error: CasereelError) -> str:
    return f"{name}: {error}" if isinstance(error, Fault) else str(error)


@contextmanager
def naming(path: object, kind: type[CasereelError] = CasereelError) -> Iterator[None]:
    """Report what the operating system refuses as an error that names `path`."""
    try:
        yield
    except OSError as error:
        raise kind(f"{path}: {error.strerror or error}.") from error


def size_text(count: float) -> str:
    unit, scale = next(((name, size) for name, size in (("TB", 1e12), ("GB", 1e9)) if count >= size), ("MB", 1e6))
    return f"{count / scale:.1f} {unit}"


def clock_text(seconds: float) -> str:
    """4:10, 1:04:10, or 0:04.2 where tenths matter."""
    if seconds < 9.95:
        return f"0:{seconds:04.1f}"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
