"""Builds a recording's index. Timestamps are trusted once a short decode has agreed with them."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import PictureType
from av.video.stream import VideoStream
from numpy.typing import NDArray

from casereel.schema.boxes import Flags, Floats, Ints
from casereel.schema.errors import CasereelError
from casereel.schema.readable import Readable
from casereel.video import ending, timing
from casereel.video.container import BYTE_STREAMS, best_stream, open_recording
from casereel.video.index import GROUP, Display, VideoIndex
from casereel.video.packets import Packets, demux, read_packets
from casereel.video.picture import display_of

_TRIAL_FRAMES = 6


def probe(path: Readable) -> VideoIndex:
    try:
        with open_recording(path) as container:
            return _index(path, container, best_stream(container, path))
    except av.FFmpegError as error:
        raise CasereelError(f"{path}: the video cannot be read ({error.strerror}).") from None


def _index(path: Readable, container: InputContainer, stream: VideoStream) -> VideoIndex:
    packets = read_packets(container, stream)
    sound_keyframes = np.flatnonzero(packets.keyframe & ~packets.ruined)
    first_packet = int(sound_keyframes[0]) if len(sound_keyframes) else 0
    trial, display = _decode(path, first_packet, _TRIAL_FRAMES)

    tick_s = float(stream.time_base or 1)
    declared_s = ending.declared_duration_s(container, stream, packets)
    damaged = timing.near(np.append(packets.suspect[:-1], declared_s is not None))
    # AVI has no display times, only a count of packets.
    is_avi = container.format.name == "avi"
    ticks = packets.dts if is_avi else packets.pts
    times_s = ticks * tick_s
    interval_s = timing.usual_interval_s(times_s, float(1 / (stream.guessed_rate or 25)))
    if container.format.name in BYTE_STREAMS:
        damaged |= timing.near(packets.after_skipped_bytes())
        times_s = timing.spliced(times_s, packets.dts * tick_s, damaged, interval_s)
        damaged |= timing.near(timing.after_dropout(times_s, interval_s))

    order = _order_by_time(packets, times_s)
    readable = ~packets.ruined[order] & (order >= first_packet)
    expected = order[readable][:_TRIAL_FRAMES]
    disagrees = not np.array_equal(expected, trial) and not damaged[expected].any()
    if disagrees or np.isnan(times_s[first_packet:]).any() or (is_avi and stream.codec_context.has_b_frames):
        order, _ = _decode(path, first_packet, None)
        readable = np.ones(len(order), bool)
        known = np.flatnonzero(~np.isnan(times_s[order]))
        if 1 < len(known) < len(order):
            interval_s = float(np.median(np.diff(times_s[order][known]) / np.diff(known)))
        start_s = timing.filled(times_s[order], interval_s)
        interval_s = timing.usual_interval_s(start_s, interval_s)
    else:
        start_s = times_s[order]

    start_s = (start_s - start_s[0]).round(6)
    last_s = packets.duration[order[-1]] * tick_s
    end_s = timing.ends_s(start_s, order, damaged, interval_s, last_s if last_s > interval_s / 2 + 1e-3 else interval_s)
    end_s = end_s.round(6)
    share = ending.readable_share(path, container, stream, packets)
    duration_s, damage = ending.judge(container, float(end_s[-1]), interval_s, declared_s, share)
    groups = _groups(packets, order[readable], times_s, ticks, first_packet)
    if stream.codec_context.name == "h264" and _refreshes_gradually(path, groups):
        for name in ("packet", "position", "size", "timestamp"):
            groups[name] = groups[name][np.maximum(np.arange(len(groups)) - 2, 0)]
    return VideoIndex(
        stream=stream.index,
        display=display,
        duration_s=duration_s,
        damage=damage,
        started_at=_started_at(container),
        start_s=start_s[readable],
        end_s=end_s[readable],
        packet_of_frame=order[readable],
        groups=groups,
    )


def _order_by_time(packets: Packets, times_s: Floats) -> Ints:
    """The packets that stand for frames, in display order. What precedes the first keyframe is not shown."""
    first = int(packets.keyframe.argmax())
    shown = np.flatnonzero(~packets.hidden & (times_s >= times_s[first]))
    shown = shown[shown >= first]
    return shown[np.argsort(times_s[shown], kind="stable")]


def _decode(path: Readable, first_packet: int, frame_limit: int | None) -> tuple[Ints, Display]:
    """Which packet each decoded frame came from, and how the first is displayed."""
    with open_recording(path) as container:
        stream = best_stream(container, path)
        stream.codec_context.options = {"skip_loop_filter": "all"}
        stream.codec_context.thread_type = "SLICE" if frame_limit else "AUTO"
        frames = islice(_numbered_frames(container, stream, first_packet), frame_limit)
        if (first := next(frames, None)) is None:
            raise CasereelError(f"{path}: no frame of its video can be decoded. Copy it from the camera again.")
        numbers = dict.fromkeys([first.pts, *(frame.pts for frame in frames)])
        return np.array([number for number in numbers if number is not None]), display_of(first, stream)


def _numbered_frames(container: InputContainer, stream: VideoStream, first_packet: int) -> Iterator[av.VideoFrame]:
    for number, packet in islice(enumerate(demux(container, stream)), first_packet, None):
        packet.pts = packet.dts = number
        with suppress(av.FFmpegError):
            yield from stream.decode(packet)
    with suppress(av.FFmpegError):
        yield from stream.decode(None)


def _groups(packets: Packets, order: Ints, times_s: Floats, ticks: Floats, first_packet: int) -> NDArray[np.void]:
    findable: Flags = packets.keyframe & ~packets.ruined & ~np.isnan(packets.position)
    findable[: first_packet + 1] = False
    keys = np.flatnonzero(findable)
    frame_of = np.full(len(findable), len(order))
    frame_of[order] = np.arange(len(order))
    # A keyframe that an edit list hides starts the frames after it, unless some of them are shown before it.
    next_shown = np.minimum.accumulate(frame_of[::-1])[::-1][keys]
    leads = (next_shown < len(order)) & (times_s[order[np.minimum(next_shown, len(order) - 1)]] >= times_s[keys])
    firsts = np.where(packets.hidden[keys] & leads, next_shown, frame_of[keys])
    keys, firsts = np.append(first_packet, keys[firsts < len(order)]), np.append(0, firsts[firsts < len(order)])
    last_of_equals = firsts < np.append(np.minimum.accumulate(firsts[::-1])[::-1][1:], len(order))
    keys, firsts = keys[last_of_equals], firsts[last_of_equals]

    groups = np.zeros(len(keys), GROUP)
    groups["first_frame"], groups["packet"], groups["size"] = firsts, keys, packets.size[keys]
    groups["position"] = np.nan_to_num(packets.position[keys])
    groups["timestamp"] = np.nan_to_num(ticks[keys])
    return groups


def _refreshes_gradually(path: Readable, groups: NDArray[np.void]) -> bool:
    """Live encoders mark P frames as keyframes. A picture is whole only when decoded from two of them earlier."""
    if len(groups) < 2:
        return False
    with open_recording(path) as container:
        stream = best_stream(container, path)
        stream.codec_context.options = {"flags2": "+showall", "skip_loop_filter": "all"}
        stream.codec_context.thread_count = 1
        frames = []
        for packet in (*islice(demux(container, stream), groups["packet"][1], groups["packet"][1] + 1), None):
            with suppress(av.FFmpegError):
                frames += stream.decode(packet)
    return not frames or frames[0].pict_type != PictureType.I


def _started_at(container: InputContainer) -> float | None:
    try:
        moment = datetime.fromisoformat(container.metadata.get("creation_time", ""))
    except ValueError:
        return None
    # A recorder whose clock was never set writes 1904 or 1970.
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment.year > 1980 else None
