"""What is labelled: classes, their keypoints, and the skeleton that joins those."""

from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Self

import tomli_w
from pydantic import Field, model_validator

from casereel.schema import defaults
from casereel.schema.errors import UsageError
from casereel.schema.names import mirrored, plain
from casereel.schema.profile import Label
from casereel.schema.settings import Section, parse_toml

SHIPPED = Path(__file__).with_name("schemas")


class Kind(Section):
    """One class."""

    keypoints: list[str] = Field(default=[], max_length=defaults.MAX_KEYPOINTS)
    skeleton: list[list[str]] = []
    mirror: Label | None = None  # the class that it is in a mirror, where the names do not tell
    was: list[Label] = []  # its earlier names, whose labels it keeps


class Schema(Section):
    classes: dict[str, Kind] = Field(max_length=defaults.MAX_CLASSES)

    @property
    def keypoint_count(self) -> int:
        return max((len(kind.keypoints) for kind in self.classes.values()), default=0)

    def mirrors(self) -> dict[str, str]:
        """Each class as it is seen in a mirror."""
        named = {name: kind.mirror for name, kind in self.classes.items() if kind.mirror}
        return mirrored(self.classes) | {other: name for name, other in named.items()} | named

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(exclude_defaults=True))


class _Written(Schema):
    """A user's own must make sense. One from a dataset is taken as it is."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.classes:
            raise ValueError("it has no class. Add one, such as [classes.forceps]")
        _require_distinct(self.classes, "class")
        for name, kind in self.classes.items():
            _require_distinct(kind.keypoints, f"keypoint of {name}")
            if wrong := [edge for edge in kind.skeleton if len(edge) != 2 or not set(edge) <= set(kind.keypoints)]:
                raise ValueError(f"the skeleton of {name} has {wrong[0]}, which is not a pair of its keypoints")
            if kind.mirror and kind.mirror not in self.classes:
                raise ValueError(f"the mirror of {name} is {kind.mirror!r}, which is not a class")
        return self


def parse_schema(content: bytes, path: PurePath) -> Schema:
    return Schema(classes=parse_toml(_Written, content, path, "schema").classes)


def require_sound(schema: Schema, origin: str) -> Schema:
    try:
        return parse_schema(schema.to_toml().encode(errors="replace"), PurePath(origin))
    except UsageError as error:
        raise UsageError(f"{error} Give the label set a schema first.") from None


def _require_distinct(names: Iterable[str], noun: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not name.strip() or not name.isprintable() or len(name) > defaults.MAX_NAME_LENGTH:
            raise ValueError(f"{name[:40]!r} is no name for a {noun}")
        if plain(name) in seen:
            raise ValueError(f"{seen[plain(name)]!r} and {name!r} name one {noun}")
        seen[plain(name)] = name
