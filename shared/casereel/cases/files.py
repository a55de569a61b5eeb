"""Finding recordings on disk, and knowing them by their content."""

import hashlib
import io
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, cast

from casereel.schema.defaults import BLOCK_BYTES
from casereel.schema.errors import CasereelError, Fault, naming
from casereel.schema.names import natural_order
from casereel.schema.readable import Readable
from casereel.store import keys
from casereel.store.blocks import Blocks

_HEAD_BYTES = 4096
RECORDING_SUFFIXES = frozenset(
    (
        *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".mkv", ".webm", ".avi", ".mxf", ".wmv", ".asf", ".flv"),
        *(".ts", ".mts", ".m2ts", ".m2t", ".tod", ".mpg", ".mpeg", ".m2p", ".mpe", ".ps", ".vob", ".mod"),
    )
)
_SYSTEM_FOLDERS = ("$recycle.bin", "system volume information", "__macosx", "@eadir")


@dataclass(frozen=True)
class File:
    """A file as it was when we looked."""

    path: Path
    size: int
    mtime_ns: int

    @classmethod
    def at(cls, path: Path) -> Self:
        with naming(path):
            facts = path.stat()
        if not stat.S_ISREG(facts.st_mode):
            raise CasereelError(f"{path}: not an ordinary file.")
        return cls(path.parent.resolve() / path.name, facts.st_size, facts.st_mtime_ns)

    @property
    def name(self) -> str:
        """As text, even if the file system's bytes are not."""
        return os.fsencode(self.path.name).decode(errors="replace")

    @property
    def place(self) -> tuple[bytes, bytes]:
        return os.fsencode(self.path.parent), os.fsencode(self.path.name)

    def require_unchanged(self) -> None:
        if File.at(self.path) != self:
            raise CasereelError(f"{self.path}: the file changed while it was being read. Run again once it is whole.")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """What is read inside is good only if this ends without an error."""
        self.require_unchanged()
        yield
        self.require_unchanged()


@dataclass(frozen=True)
class Uploaded:
    """A file whose bytes are in the store."""

    path: Blocks
    folder: str = ""
    mtime_ns = 0

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def size(self) -> int:
        return self.path.size

    @property
    def place(self) -> tuple[bytes, bytes]:
        return self.folder.encode(), self.name.encode()

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self.path.watching_reads():
            yield
        if self.size and not self.path.objects.exists(keys.block(self.path.upload, 0)):
            raise Fault("its video is no longer in the store. Upload it again.")


type AnyFile = File | Uploaded


@dataclass
class Found:
    files: list[File] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    passed_over: list[Path] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        kinds = ", ".join(sorted({path.suffix.lower() or "no extension" for path in self.passed_over}))
        return [f"Passed over {len(self.passed_over)} that are not recordings: {kinds}."] if kinds else []


def find_files(paths: Iterable[Path], suffixes: frozenset[str]) -> Found:
    """A file that is named is always taken. From folders, at any depth, those with one of `suffixes` are."""
    found = Found()
    for given in paths:
        candidates = _walk(given, suffixes, found) if given.is_dir() else [given]
        if not candidates:
            found.problems.append(f"{given}: the folder holds no file to read ({', '.join(sorted(suffixes))}).")
        for path in candidates:
            try:
                found.files.append(File.at(path))
            except CasereelError as error:
                found.problems.append(str(error))
    found.files = list(dict.fromkeys(found.files))
    return found


def _walk(top: Path, suffixes: frozenset[str], found: Found) -> list[Path]:
    def report(error: OSError) -> None:
        found.problems.append(f"{error.filename}: {error.strerror}.")

    paths: list[Path] = []
    visited: set[Path] = set()
    for folder, subfolders, names in top.walk(on_error=report, follow_symlinks=True):
        if folder.resolve() in visited or "catalog.sqlite" in names:
            subfolders.clear()
            continue
        visited.add(folder.resolve())
        visible = (name for name in subfolders if not name.startswith(".") and name.lower() not in _SYSTEM_FOLDERS)
        subfolders[:] = sorted(visible, key=natural_order)
        for name in sorted(names, key=natural_order):
            if not name.startswith("."):
                (paths if Path(name).suffix.lower() in suffixes else found.passed_over).append(folder / name)
    return paths


def content_id(path: Readable, size: int, advance: Callable[[int], None] = lambda count: None) -> str:
    """The SHA-256 of the SHA-256s of the 16 MiB blocks of a file's first `size` bytes."""
    whole = hashlib.sha256()
    for start, digest in zip(range(0, size, BLOCK_BYTES), block_digests(path, 0, size), strict=True):
        whole.update(digest)
        advance(min(BLOCK_BYTES, size - start))
    return whole.hexdigest()


def block_digests(path: Readable, start: int, stop: int) -> Iterator[bytes]:
    buffer = memoryview(bytearray(1 << 20))
    with naming(path), cast(io.RawIOBase, path.open("rb")) as file:
        file.seek(start)
        for offset in range(start, stop, BLOCK_BYTES):
            block, left = hashlib.sha256(), min(BLOCK_BYTES, stop - offset)
            while left and (count := file.readinto(buffer[:left])):
                block.update(buffer[:count])
                left -= count
            yield block.digest()


def head_id(path: Readable) -> str:
    return content_id(path, _HEAD_BYTES)
