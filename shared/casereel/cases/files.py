"""Finding recordings on disk, and knowing them by their content."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from casereel.schema.errors import CasereelError, naming
from casereel.schema.names import natural_order

BLOCK_BYTES = 16 << 20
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


@dataclass
class Found:
    files: list[File] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    passed_over: list[Path] = field(default_factory=list)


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


def content_id(path: Path, size: int, advance: Callable[[int], None] = lambda count: None) -> str:
    """The SHA-256 of the SHA-256s of the 16 MiB blocks of a file's first `size` bytes."""
    whole, buffer = hashlib.sha256(), memoryview(bytearray(1 << 20))
    with naming(path), path.open("rb") as file:
        for start in range(0, size, BLOCK_BYTES):
            block, left = hashlib.sha256(), min(BLOCK_BYTES, size - start)
            while count := file.readinto(buffer[:left]):
                block.update(buffer[:count])
                left -= count
            whole.update(block.digest())
            advance(min(BLOCK_BYTES, size - start))
    return whole.hexdigest()


def head_id(path: Path) -> str:
    return content_id(path, _HEAD_BYTES)
