"""Whether a recording was cut off, and how long it should have been."""

import numpy as np
from av import time_base
from av.container import InputContainer
from av.video.stream import VideoStream

from casereel.schema.errors import clock_text
from casereel.schema.readable import Readable
from casereel.video.container import BYTE_STREAMS, open_recording
from casereel.video.packets import Packets, demux

_UNREAD_SHARE, _UNREAD_BYTES = 0.01, 1 << 16  # a trailing index is smaller
_TRANSPORT_PACKET_BYTES = (188, 192, 204)
_AVI_SLACK_FRAMES = 6  # its last frames may be empty repeats


def declared_duration_s(container: InputContainer, stream: VideoStream, packets: Packets) -> float | None:
    """What the header says, if the file shows signs of holding less."""
    if container.format.name in BYTE_STREAMS:
        return None
    if container.format.name == "avi":
        is_cut = stream.frames > np.nanmax(packets.dts) + 1 + _AVI_SLACK_FRAMES
        return float(stream.frames * (stream.time_base or 0)) if is_cut else None
    if not (packets.ends_badly or packets.suspect[-1] or len(stream.index_entries) > len(packets.size)):
        return None
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / time_base


def readable_share(path: Readable, container: InputContainer, stream: VideoStream, packets: Packets) -> float:
    """How far into the file its packets reach. Without a table of frames, a demuxer may just stop at damage."""
    size = container.size or 0

    def reaches_end(position: float) -> bool:
        return not size - position > max(_UNREAD_BYTES, _UNREAD_SHARE * size)

    if stream.frames or reaches_end(np.fmax.reduce(packets.position + packets.size)):
        return 1.0
    with open_recording(path) as again:  # the rest may be sound
        reached = max((packet.pos or 0) + packet.size for packet in demux(again))
    return 1.0 if reaches_end(reached) else reached / size


def judge(
    container: InputContainer, end_s: float, interval_s: float, declared_s: float | None, share: float
) -> tuple[float, str | None]:
    """The recording's duration, and what is wrong with its end."""
    if share < 1 and (declared_s or 0) < (1 + 1 / share) / 2 * end_s:
        estimate_s = round(end_s / share, 6)
        return estimate_s, f"the file cannot be read past {clock_text(end_s)} of about {clock_text(estimate_s)}"
    if declared_s and declared_s > end_s + interval_s / 2:
        whole = f"of {clock_text(declared_s)}" if declared_s > end_s + 1 else "and lacks its last frames"
        return declared_s, f"the file ends at {clock_text(end_s)} {whole}"
    if container.format.name == "mpegts" and all((container.size or 0) % size for size in _TRANSPORT_PACKET_BYTES):
        return end_s, f"the file breaks off at {clock_text(end_s)}, and does not say how long it was"
    return end_s, None
