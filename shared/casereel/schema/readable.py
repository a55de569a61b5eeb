"""Something that can be read like a file: a path, or a recording among a store's objects."""

from typing import BinaryIO, Literal, Protocol


class Readable(Protocol):
    """As text, it is the name that messages use."""

    def open(self, mode: Literal["rb"], /) -> BinaryIO: ...
