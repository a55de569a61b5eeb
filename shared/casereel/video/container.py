"""Opening a recording safely, and saying why a file is not one."""

from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from casereel.schema import defaults
from casereel.schema.errors import CasereelError, naming
from casereel.schema.readable import Readable

# FFmpeg would follow a playlist to whatever it names, and render a text file as video.
_DEMUXERS = "mov,matroska,avi,mpegts,mpeg,mxf,asf,flv"
BYTE_STREAMS = ("mpegts", "mpeg")  # no index, and a clock that may jump


def open_recording(path: Readable) -> InputContainer:
    with naming(path), path.open("rb") as file:
        head = file.read(64)
    try:
        source = path.absolute() if isinstance(path, Path) else path.open("rb")
        return av.open(source, "r", options={"format_whitelist": _DEMUXERS, "protocol_whitelist": "file"})
    except av.FFmpegError:
        raise CasereelError(f"{path}: {_why_not(head)}") from None


def best_stream(container: InputContainer, path: Readable) -> VideoStream:
    """The stream that a player would show. Cover art is not one."""
    stream = container.streams.best("video")
    if not isinstance(stream, VideoStream) or stream.disposition & Disposition.attached_pic:
        holds = "only sound" if container.streams.audio else "no video stream"
        raise CasereelError(f"{path}: the file holds {holds}.")
    if stream.codec_context is None:
        raise CasereelError(f"{path}: its video is in a format that FFmpeg cannot decode.")
    width, height = stream.codec_context.width, stream.codec_context.height
    if width * height > defaults.MAX_PICTURE_PIXELS:
        raise CasereelError(f"{path}: its pictures are {width}×{height}, past the limit of 8192×8192.")
    return stream


def _why_not(head: bytes) -> str:
    if not head:
        return "the file is empty. Copy it from the camera again."
    if b"#EXTM3U" in head or head.startswith(b"ffconcat"):
        return "this is a playlist, not a recording. Give the video files themselves."
    if head[4:8] in (b"ftyp", b"mdat", b"wide"):
        return "the file is cut off or damaged: its index (moov) cannot be read. Copy it from the camera again."
    if head.startswith((b"\x1a\x45\xdf\xa3", b"RIFF")) and head[8:12] != b"WAVE":
        return "the file's header is cut off or damaged. Copy it from the camera again."
    if head.startswith((b"ID3", b"fLaC")) or head[8:12] == b"WAVE":
        return "the file holds only sound."
    return "not a video recording (MP4, MOV, MKV, AVI, TS, PS, MXF, WMV or FLV)."
