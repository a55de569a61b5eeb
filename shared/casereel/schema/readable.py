"""Something that can be read like a file: a path, or a recording among a store's objects."""

from pathlib import Path
from typing import BinaryIO, Literal, Protocol

from casereel.schema.errors import CasereelError, naming


class Readable(Protocol):
    """As text, it is the name that messages use."""

    def open(self, mode: Literal["rb"], /) -> BinaryIO: ...


def read_within(path: Path, limit_bytes: int, kind: type[CasereelError] = CasereelError) -> bytes:
    with naming(path, kind), path.open("rb") as file:
        content = file.read(limit_bytes + 1)
    if len(content) > limit_bytes:
        raise kind(f"{path}: past the limit of {limit_bytes >> 20:,} MiB.")
    return content
