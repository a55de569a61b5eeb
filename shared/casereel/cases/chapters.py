"""GoPro's file names. A camera cuts a long video into chapters, and puts the chapter's number before the video's."""

import re
from dataclasses import dataclass

from casereel.schema.names import natural_order

_NAME = re.compile(r"(?:G(?P<kind>[HXP])(?P<chapter>\d\d)|GOPR)(?P<video>\d{4})\.mp4", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Chapter:
    video: str
    number: int  # from 1


def chapter_of(file_name: str) -> Chapter | None:
    if not (match := _NAME.fullmatch(file_name)):
        return None
    kind, number = (match["kind"] or "P").upper(), int(match["chapter"] or 0)
    return Chapter(match["video"] + kind, number + (kind == "P"))  # GOPR0042 comes before GP010042


def recording_order(file_name: str) -> tuple[list[str], int]:
    """A sort key under which a video's chapters stay together."""
    chapter = chapter_of(file_name)
    return (natural_order(f"G{chapter.video}"), chapter.number) if chapter else (natural_order(file_name), 0)
