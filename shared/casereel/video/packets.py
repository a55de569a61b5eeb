"""One pass over a recording's packets, without decoding them."""

from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import nan
from typing import Any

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

    def after_skipped_bytes(self) -> Flags:
        """The packets before which lies far more of the file than other streams account for."""
        flags = np.zeros(len(self.size), bool)
        placed = np.flatnonzero(~np.isnan(self.position))
        if len(placed) > 2:
            advance = np.diff(self.position[placed])
            unexplained = advance - np.add.reduceat(self.size, placed)[:-1]
            flags[placed[1:]] = unexplained > 30 * np.median(advance)
        return flags


def demux(container: InputContainer, *streams: VideoStream) -> Iterator[av.Packet[Any]]:
    """The packets that hold data, reading on past damage. Probing and decoding both count packets through this."""
    errors = 0
    while errors < _MAX_ERRORS_IN_A_ROW:
        try:
            for packet in container.demux(*streams):
                if packet.size:
                    errors = 0
                    yield packet
        except BlockingIOError:  # it has searched a stretch of a transport stream in vain, and will go on
            pass
        except av.InvalidDataError, IndexError:  # PyAV raises IndexError when damage makes up a new stream
            errors += 1
        else:
            return


def read_packets(container: InputContainer, stream: VideoStream) -> Packets:
    is_intact = _framing_check(stream)
    rows = array("d")
    # AVI's demuxer counts packets to tell the time, so it loses time with them. The file's index does not.
    avi_index = (
        {entry.pos + 8: entry.timestamp for entry in stream.index_entries} if container.format.name == "avi" else {}
    )
    lag = 0
    with _demuxer_errors() as log:
        for packet in demux(container, stream):
            dts, was_lag = packet.dts, lag
            if dts is not None:
                lag = avi_index.get(packet.pos or 0, dts + lag) - dts
                dts += lag
            numbers = (packet.pts, dts, packet.duration, packet.pos, packet.size)
            rows.extend(nan if number is None else number for number in numbers)
            ruined = not is_intact(memoryview(packet))
            suspect = ruined or packet.is_corrupt or bool(log) or lag > was_lag
            rows.extend((packet.is_keyframe, packet.is_discard, ruined, suspect))
            log.clear()
        ends_badly = bool(log)
    columns = np.frombuffer(rows).reshape(-1, 9).T
    values = dict(zip(("pts", "dts", "duration", "position", "size"), columns[:5], strict=True))
    flags = dict(zip(("keyframe", "hidden", "ruined", "suspect"), columns[5:] > 0, strict=True))
    return Packets(**values, **flags, ends_badly=ends_badly)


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
