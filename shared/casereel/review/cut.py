"""What a clip is to show. It stands apart from the making of clips, which takes a while to import."""

from typing import Annotated

from pydantic import Field

from casereel.schema import defaults
from casereel.schema.requests import Strict

Seconds = Annotated[float, Field(ge=0, le=1e7)]


class Cut(Strict):
    """A time range, a bout or a swap. With none of them, the whole case."""

    start_s: Seconds | None = None
    end_s: Seconds | None = None
    bout: int | None = Field(default=None, ge=1, description="Its number in the case, from 1")
    swap: int | None = Field(
        default=None, ge=1, description=f"Its number, from 1. It gets {defaults.SWAP_CLIP_MARGIN_S:g} s on each side."
    )
    overlay: bool = False
    masks: list[tuple[float, float, float, float]] = Field(
        default=[], max_length=100, description="x1, y1, x2, y2 in displayed pixels"
    )
    blanks: list[tuple[Seconds, Seconds | None]] = Field(
        default=[], max_length=1000, description="Stretches of the case to black out"
    )
    blank_outside: bool = Field(
        default=False, description="Black out what lies outside the body. A person must have reviewed that."
    )
    lines: int = Field(default=defaults.CLIP_HEIGHT, ge=64, le=4320, description="The most that its shorter side has")
