"""What a probe learns of a recording: enough to find any frame without reading the rest."""

import io
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from casereel.schema.boxes import Flags, Floats, Ints

# A group is the frames from one keyframe to the next, in display order. The other fields find where to decode from.
GROUP = np.dtype([(name, np.int64) for name in ("first_frame", "packet", "position", "size", "timestamp")])


@dataclass(frozen=True, kw_only=True)
class Display:
    """How a player turns a decoded frame into the picture it shows."""

    width: int
    height: int
    transpose: bool
    flip_x: bool
    flip_y: bool
    colorspace: int
    color_range: int
    color_trc: int
    color_primaries: int


@dataclass(frozen=True, kw_only=True)
class VideoIndex:
    stream: int
    display: Display
    duration_s: float  # with lost time
    damage: str | None
    started_at: float | None  # the recorder's clock, in seconds since 1970
    start_s: Floats  # for each frame, in display order
    end_s: Floats
    packet_of_frame: Ints  # packets are numbered in file order
    groups: NDArray[np.void]

    def __len__(self) -> int:
        return len(self.start_s)

    @cached_property
    def frame_of_packet(self) -> Ints:
        """-1 for a packet that shows no frame."""
        frames = np.full(self.packet_of_frame.max() + 1, -1)
        frames[self.packet_of_frame] = np.arange(len(self))
        return frames

    @cached_property
    def reorder_depth(self) -> int:
        """How many frames a decoder must hold back. One that has to guess drops frames until it knows."""
        in_file_order = self.frame_of_packet[self.frame_of_packet >= 0]
        return int((np.arange(len(self)) - in_file_order).max())

    @cached_property
    def group_starts(self) -> Ints:
        return np.ascontiguousarray(self.groups["first_frame"])

    def group_of(self, frame: int) -> int:
        return int(self.group_starts.searchsorted(frame, "right")) - 1

    def is_keyframe(self, frame: int) -> bool:
        return bool(self.group_starts[self.group_of(frame)] == frame)

    def anchors(self, first: int, stop: int) -> Flags:
        """Which of these frames are I or P frames: those decoded before every frame that is shown later."""
        packets = self.packet_of_frame[first : stop + 32]
        return (packets == np.minimum.accumulate(packets[::-1])[::-1])[: stop - first]

    def to_bytes(self) -> bytes:
        facts = {name: getattr(self, name) for name in ("stream", "duration_s", "damage", "started_at")}
        arrays = {name: getattr(self, name) for name in ("start_s", "end_s", "packet_of_frame", "groups")}
        buffer = io.BytesIO()
        np.savez(buffer, facts=json.dumps(facts | {"display": asdict(self.display)}), **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        fields: dict[str, Any] = dict(np.load(io.BytesIO(content)))
        fields |= json.loads(str(fields.pop("facts")))
        return cls(display=Display(**fields.pop("display")), **fields)
