"""Decoding forward from a keyframe, skipping the frames that nobody wants and no other frame needs."""

from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, cast

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext

from casereel.schema.errors import CasereelError
from casereel.schema.readable import Readable
from casereel.video.container import BYTE_STREAMS, open_recording
from casereel.video.index import VideoIndex
from casereel.video.packets import demux
from casereel.video.picture import HDR_TRANSFERS

_SKIPS_UNREFERENCED = ("h264", "hevc", "mpeg2video")
_PATIENCE_PACKETS = 32  # no decoder holds a frame back for longer
_DRAINED: av.Packet[Any] = av.Packet()
_END_OF_SEQUENCE = b"\x0a\x80"


class Cursor:
    """A demuxer and a decoder that move forward from a keyframe. A packet's number is passed through as its pts."""

    def __init__(self, path: Readable, index: VideoIndex, threads: int = 1, hardware: HWAccel | None = None) -> None:
        self._path, self._index, self._threads, self.hardware = path, index, threads, hardware
        self._container: InputContainer | None = None
        self.reset()

    def reset(self, *, nudging: bool = False) -> None:
        self._nudging = nudging
        self.first_packet, self.next_packet, self._first_frame, self._nudged = 0, -1, 0, False
        self._decoder: VideoCodecContext | None = None
        self._packets: Iterator[av.Packet[av.VideoStream] | None] = iter(())

    def close(self) -> None:
        self.reset()
        if self._container:
            self._container.close()
        self._container = None

    def seek(self, group: int) -> None:
        self._packets = chain(self._packets_from(group), [None])
        self.first_packet = self.next_packet = int(self._index.groups["packet"][group])
        self._first_frame, self._nudged = int(self._index.group_starts[group]), False
        if self._decoder:
            self._decoder.flush_buffers()

    def can_go_on_from(self, packet: int) -> bool:
        """Whether it has reached a group's first packet in a state fit to decode that group."""
        return self.first_packet <= packet <= self.next_packet and (packet == self.first_packet or not self._nudged)

    def decode_to(self, number: int, wanted: Container[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield wanted frames until frame `number` has come, or cannot come any more."""
        decoder = self._decoder = self._decoder or self._new_decoder()
        target = int(self._index.packet_of_frame[number])
        while self.next_packet <= target + _PATIENCE_PACKETS:
            # A packet without a frame may be a second field. It goes the way of the first, and nothing comes between.
            shows = self._frame_of(self.next_packet)
            frames = self._nudge(decoder) if self.next_packet > target and shows >= 0 else []
            if not frames:
                if (packet := next(self._packets, _DRAINED)) is _DRAINED:
                    return
                if packet is not None:
                    packet.pts = packet.dts = self.next_packet
                if shows >= 0 and decoder.name in _SKIPS_UNREFERENCED:
                    decoder.skip_frame = "DEFAULT" if shows in wanted else "NONREF"
                self.next_packet += 1
                frames = _decode(decoder, packet)
            for frame in frames:
                if (shown := self._frame_of(frame.pts)) >= self._first_frame and shown in wanted:
                    yield shown, frame
            if any(frame.pts == target for frame in frames):
                return

    def _nudge(self, decoder: VideoCodecContext) -> list[av.VideoFrame]:
        """Get a frame that is held for reordering, without decoding the frames after it.

        Given an end-of-sequence unit alone, FFmpeg's H.264 decoder gives up its earliest held frame and keeps its
        references. Draining would drop them, and so cost a second decoding of the keyframe. A decoder that was nudged
        must be flushed before the next group, or it drops that group's frames as out of order.
        """
        if decoder.name != "h264" or not self._nudging:
            return []
        header = decoder.extradata or b"\0"
        prefix = len(_END_OF_SEQUENCE).to_bytes((header[4] & 3) + 1) if header[0] == 1 else b"\0\0\0\1"
        frames = _decode(decoder, av.Packet(prefix + _END_OF_SEQUENCE))
        self._nudged |= bool(frames)
        return frames

    def _frame_of(self, packet: int | None) -> int:
        frames = self._index.frame_of_packet
        return int(frames[packet]) if packet is not None and 0 <= packet < len(frames) else -1

    def _stream(self) -> av.VideoStream:
        self._container = self._container or open_recording(self._path)
        return cast(av.VideoStream, self._container.streams[self._index.stream])

    def _new_decoder(self) -> VideoCodecContext:
        source = self._stream().codec_context
        # The standards fix every sample of these two, so the card's pictures are the CPU's. Damage is hidden otherwise.
        is_plain = source.name in ("h264", "hevc") and source.pix_fmt == "yuv420p"
        if not is_plain or self._index.damage or self._index.display.color_trc in HDR_TRANSFERS:
            self.hardware = None
        decoder = cast(VideoCodecContext, av.CodecContext.create(source.name, "r", self.hardware))
        decoder.extradata, decoder.width, decoder.height = source.extradata, source.width, source.height
        decoder.bits_per_coded_sample = source.bits_per_coded_sample
        with suppress(ValueError):  # not every tag is text
            decoder.codec_tag = source.codec_tag
        if source.pix_fmt:
            decoder.pix_fmt = source.pix_fmt
        decoder.reorder_depth = max(source.reorder_depth, min(self._index.reorder_depth, 15))
        decoder.thread_count, decoder.thread_type = self._threads, "AUTO"
        return decoder

    def _packets_from(self, group: int) -> Iterator[av.Packet[av.VideoStream]]:
        """Seek to a group's keyframe. Demuxers land early or late, so it is recognised, never assumed."""
        groups = self._index.groups
        _, number, position, size, timestamp = groups[group].item()
        stream = self._stream()
        container = cast(InputContainer, stream.container)
        by_bytes = container.format.name in BYTE_STREAMS
        for earlier in range(group, max(group - 3, -1), -1):
            with suppress(av.FFmpegError):
                offset = groups["position" if by_bytes else "timestamp"][earlier]
                container.seek(int(offset), stream=stream, unsupported_byte_offset=by_bytes)
                packets = demux(container, stream)
                for packet in packets:
                    same_time = by_bytes or container.format.name == "avi" or packet.pts == timestamp
                    if packet.pos == position and packet.size == size and same_time:
                        return chain([packet], packets)
                    if (packet.pos or 0) > position and (by_bytes or (packet.dts or 0) > timestamp):
                        break
        container.close()
        self._container = None
        stream = self._stream()
        packets = demux(cast(InputContainer, stream.container), stream)
        for count, packet in enumerate(packets):
            if count == number and packet.size == size:
                return chain([packet], packets)
        raise CasereelError(f"{self._path}: the file changed while it was being read. Run again.")


def _decode(decoder: VideoCodecContext, packet: av.Packet[Any] | None) -> list[av.VideoFrame]:
    try:
        return decoder.decode(packet)
    except av.FFmpegError:
        return []  # damage: the frame does not come, and the caller counts it as lost
