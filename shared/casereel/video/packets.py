"""One pass over a recording's packets, without decoding them."""

from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import nan

import av
import av.logging
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from casereel.schema.boxes import Flags, Floats

_MAX_ERRORS_IN_A_ROW = 1000


@dataclass(frozen=True, kw_only=True)
class Packets:
    """In file order. Times are in the stream's own units, and NaN where the file gives none."""

    pts: Floats
    dts: Floats
    duration: Floats
    position: Floats
    size: Floats
    keyframe: Flags
    hidden: Flags  # an edit list leaves it out
    ruined: Flags  # its bytes are not a coded picture
    suspect: Flags  # the demuxer met damage here
    ends_badly: bool


def demux(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet[VideoStream]]:
    """The packets that hold data, reading on past damage. Probing and decoding both count packets through this."""
    errors = 0
    while errors < _MAX_ERRORS_IN_A_ROW:
        try:
            for packet in container.demux(stream):
                if packet.size:
                    errors = 0
                    yield packet
        except av.InvalidDataError, IndexError:  # PyAV raises IndexError when damage makes up a new stream
            errors += 1
        else:
            return


def read_packets(container: InputContainer, stream: VideoStream) -> Packets:
    is_intact = _framing_check(stream)
    rows = array("d")
    with _demuxer_errors() as log:
        for packet in demux(container, stream):
            numbers = (packet.pts, packet.dts, packet.duration, packet.pos, packet.size)
            rows.extend(nan if number is None else number for number in numbers)
            ruined = not is_intact(memoryview(packet))
            rows.extend((packet.is_keyframe, packet.is_discard, ruined, ruined or packet.is_corrupt or bool(log)))
            log.clear()
        ends_badly = bool(log)
    pts, dts, duration, position, size, *flags = np.frombuffer(rows).reshape(-1, 9).T
    keyframe, hidden, ruined_flags, suspect = (column > 0 for column in flags)
    return Packets(
        pts=pts, dts=dts, duration=duration, position=position, size=size,
        keyframe=keyframe, hidden=hidden, ruined=ruined_flags, suspect=suspect, ends_badly=ends_badly,
    )  # fmt: skip


@contextmanager
def _demuxer_errors() -> Iterator[list[tuple[int, str, str]]]:
    """Matroska's demuxer steps over damage and tells only its log."""
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as log:
            yield log
    finally:
        av.logging.set_level(None)


def _framing_check(stream: VideoStream) -> Callable[[memoryview], bool]:
    """A test that finds overwritten packets even where the detector will skip them."""
    codec, header = stream.codec_context.name, stream.codec_context.extradata or b""
    if codec not in ("h264", "hevc", "mpeg2video", "mpeg4"):
        return lambda data: True
    length_at = {"h264": 4, "hevc": 21}.get(codec, len(header))
    if length_at >= len(header) or header[0] != 1:
        return lambda data: len(data) < 16 or b"\0\0\1" in data[:1024].tobytes()
    width = (header[length_at] & 3) + 1

    def units_fit(data: memoryview) -> bool:
        offset = 0
        while offset + width < len(data) and (length := int.from_bytes(data[offset : offset + width])):
            offset += width + length
        return 0 < offset <= len(data)

    return units_fit
