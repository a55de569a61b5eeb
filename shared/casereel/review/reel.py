"""A case's video on the case's clock, across its recordings."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from casereel.cases import catalog, register
from casereel.cases.files import AnyFile
from casereel.cases.indexes import index_of
from casereel.schema.boxes import Floats, Picture
from casereel.schema.errors import NotFound, UsageError, clock_text
from casereel.store.store import Store
from casereel.video.container import open_recording
from casereel.video.encode import encode
from casereel.video.index import VideoIndex
from casereel.video.picture import BT601, BT709, Painter, Relay, luma_weights
from casereel.video.reader import Reader

_SLOWEST_RATE, _FASTEST_RATE = 10, 60
_EARLY_S = 0.001  # times are rounded, so a frame counts from this long before its own
_index = lru_cache(32)(index_of)


@dataclass(frozen=True, kw_only=True)
class Part:
    position: int
    offset_s: float
    file: AnyFile
    index: VideoIndex

    def plays_in_browsers(self) -> bool:
        """As it is, with the same picture at the same time as the detector saw."""
        display = self.index.display
        if self.index.damage or display.transpose or display.flip_x or display.flip_y:
            return False
        with self.file.reading():
            return _is_plain(self.file)


@dataclass(frozen=True)
class Reel:
    parts: list[Part]

    @classmethod
    def of(cls, store: Store, key: str) -> Reel:
        parts, offset_s = [], 0.0
        for member in catalog.members(store, key):
            if member["width"] and not member["error"]:
                file, index = register.last_seen(store, member), _index(store.objects, member["id"])
                parts.append(Part(position=member["position"] + 1, offset_s=offset_s, file=file, index=index))
                offset_s = round(offset_s + index.duration_s, 6)
        if not parts:
            raise NotFound("The case has no video: its detections were imported, or its files cannot be read.")
        return cls(parts)

    @property
    def duration_s(self) -> float:
        return self.parts[-1].offset_s + self.parts[-1].index.duration_s

    @property
    def rate(self) -> Fraction:
        index = self.parts[0].index
        lengths_s = index.end_s - index.start_s
        usual_s = lengths_s[np.isclose(lengths_s, np.median(lengths_s), rtol=0.1)]
        rate = float(np.clip(1 / (usual_s.mean() if len(usual_s) else 0.04), _SLOWEST_RATE, _FASTEST_RATE))
        return min(Fraction(round(rate)), Fraction(round(rate * 1.001) * 1000, 1001), key=lambda one: abs(one - rate))

    def size(self, most_lines: int) -> tuple[int, int]:
        """The first recording's, with no more lines on its shorter side. H.264 takes even sizes."""
        display = self.parts[0].index.display
        scale = min(most_lines / min(display.width, display.height), 1)
        return max(round(display.width * scale / 2), 1) * 2, max(round(display.height * scale / 2), 1) * 2

    def times_s(self, start_s: float, end_s: float) -> Floats:
        """Evenly spaced. A clip holds every frame of a steady recording once."""
        if start_s >= self.duration_s - _EARLY_S:
            raise UsageError(f"It starts at {clock_text(start_s)}, and the case ends at {clock_text(self.duration_s)}.")
        count = max(round((min(end_s, self.duration_s) - start_s) * self.rate), 1)
        return start_s + np.arange(count) / float(self.rate)

    def encoded(
        self,
        times_s: Floats,
        size: tuple[int, int],
        out: Path | None = None,
        *,
        edit: Callable[[float, Picture], None] | None = None,
        advance: Callable[[], None] = lambda: None,
    ) -> Generator[bytes]:
        """What a player shows at each time, as `encode` gives it. Lost time is black. `edit` draws on RGB pictures."""
        matrix = BT601 if luma_weights(self.parts[0].index.display) == BT601 else BT709
        ends = times_s.searchsorted([part.offset_s - _EARLY_S for part in self.parts[1:]])

        def pictures() -> Generator[Picture]:
            for part, own_s in zip(self.parts, np.split(times_s, ends), strict=True):
                is_relayed = not edit and luma_weights(part.index.display) == matrix
                with closing(_pictures(part, own_s - part.offset_s + _EARLY_S, size, is_relayed=is_relayed)) as source:
                    for time_s, picture in zip(own_s.tolist(), source, strict=False):
                        if edit:
                            edit(time_s, picture)
                        advance()
                        yield picture

        return encode(pictures(), size, self.rate, out, is_bt601=matrix == BT601)


def fitted(width: int, height: int, size: tuple[int, int]) -> tuple[int, int]:
    """The size of a recording's picture in the top left of `size`. One of nearly the same shape fills it."""
    scale = min(size[0] / width, size[1] / height)
    own = max(round(width * scale), 1), max(round(height * scale), 1)
    return size if size[0] - own[0] + size[1] - own[1] <= 4 else own


def _pictures(part: Part, times_s: Floats, size: tuple[int, int], *, is_relayed: bool) -> Generator[Picture]:
    index = part.index
    numbers = (index.start_s.searchsorted(times_s, "right") - 1).clip(0)
    is_lost = (times_s > index.end_s[numbers] + 2 * _EARLY_S) | (times_s < index.start_s[numbers])
    own = fitted(index.display.width, index.display.height, size)
    black = np.zeros((own[1], own[0], 3), np.uint8)
    painter = (Relay if is_relayed and own == size else Painter)(index.display, *own, is_exact=False)
    with part.file.reading(), closing(Reader(part.file.path, index, own, for_people=True, painter=painter)) as reader:
        reader.begin(numbers[~is_lost].tolist(), in_order=True)
        last, picture = -1, None
        for number, lost in zip(numbers.tolist(), is_lost.tolist(), strict=True):
            if number != last and not lost:
                reader.release(number)
                last, picture = number, reader.picture(number)
            shown = black if lost or picture is None else picture
            margins = 0, size[1] - own[1], 0, size[0] - own[0]
            yield shown if shown.ndim == 2 else cast(Picture, cv2.copyMakeBorder(shown, *margins, cv2.BORDER_CONSTANT))


@lru_cache(256)
def _is_plain(file: AnyFile) -> bool:
    with open_recording(file.path) as container:
        stream, *others = container.streams.video
        codec = stream.codec_context
        return (
            "mp4" in container.format.name
            and not others
            and (codec.name, codec.pix_fmt) in (("h264", "yuv420p"), ("h264", "yuvj420p"))
            and all(sound.codec_context and sound.codec_context.name == "aac" for sound in container.streams.audio)
            and not stream.start_time
            and not any(frame.interlaced_frame for frame in next(container.demux(stream)).decode() or codec.decode())
        )
