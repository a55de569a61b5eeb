"""Small recordings, written by real encoders."""

import random
from fractions import Fraction
from functools import cache
from itertools import islice

import av
import numpy as np

from casereel.demo import drawing

CODECS = {
    "h264": ("libx264", {"preset": "veryfast", "g": "25", "crf": "18"}),
    "h264 without B": ("libx264", {"preset": "veryfast", "g": "8", "bf": "0", "crf": "18"}),
    "h264 open": ("libx264", {"preset": "veryfast", "x264-params": "open-gop=1:keyint=24:scenecut=0"}),
    "h264 refresh": ("libx264", {"preset": "veryfast", "x264-params": "intra-refresh=1:keyint=30:scenecut=0"}),
    "h264 long": ("libx264", {"preset": "fast", "x264-params": "keyint=400:scenecut=0"}),
    "hevc": ("libx265", {"preset": "ultrafast", "x265-params": "keyint=25:log-level=none"}),
    "mpeg2": ("mpeg2video", {"bf": "2", "g": "15", "b": "3M"}),
    "mpeg4": ("mpeg4", {"bf": "2", "b": "2M"}),
    "mjpeg": ("mjpeg", {"color_range": "pc", "strict": "-1"}),
}


def film(path, pictures, codec="h264", *, rate=25, ticks=None, options=None, muxer=None, metadata=None, prepare=None):
    """`ticks` gives each picture's time, in frames. `prepare` may change the stream before it opens."""
    path.parent.mkdir(parents=True, exist_ok=True)
    encoder, usual = CODECS[codec]
    fast_start = {"movflags": "faststart"} if path.suffix.lower() in (".mp4", ".mov") else {}
    with av.open(path, "w", container_options=fast_start | (muxer or {})) as container:
        container.metadata.update(metadata or {})
        stream = container.add_stream(encoder, rate, usual | (options or {}))
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
                prepare and prepare(stream)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            frame.pts, frame.time_base = number if ticks is None else ticks[number], 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def scene(name, number=0, seed=0):
    tools = [drawing.Tool(name=name, hinge_px=(440 + number % 50, 170), angle_rad=3, length_px=70)] if name else []
    return drawing.draw(drawing.tissue(np.random.default_rng(seed)), tools)


def act(path, script, *, seed=0, **options):
    """A recording of (tool or None, seconds) in turn. Another seed gives other content."""
    names = [name for name, seconds in script for _ in range(round(seconds * 25))]
    background = drawing.tissue(np.random.default_rng(seed))

    @cache
    def picture(name, shift):
        tool = drawing.Tool(name=name, hinge_px=(440 + shift, 170), angle_rad=3, length_px=70)
        return drawing.draw(background, [tool] if name else [])

    return film(path, (picture(name, abs(number % 100 - 50)) for number, name in enumerate(names)), **options)


def numbered(count):
    """Pictures that spell their own number in ten bars, over noise that gives an encoder something to do."""
    noise = np.random.default_rng(0).integers(0, 255, (48, 160 + count, 3), np.uint8)
    for number in range(count):
        bars = np.repeat([255 * (number >> bit & 1) for bit in range(10)], 16).astype(np.uint8)
        yield np.vstack([np.broadcast_to(bars[None, :, None], (48, 160, 3)), noise[:, number : number + 160]])


def number_in(picture):
    return sum(int(picture[20, 8 + 16 * bit, 1] > 128) << bit for bit in range(10))


def overwrite(path, start, stop):
    """Zero a share of a file, as a failing card does."""
    content = bytearray(path.read_bytes())
    low, high = int(start * len(content)), int(stop * len(content))
    content[low:high] = bytes(high - low)
    path.write_bytes(content)
    return path


def cut(path, share, out=None):
    content, out = path.read_bytes(), out or path
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(content[: int(share * len(content))])
    return out


def padded(source, path, rest):
    """The same pictures in another MP4, `rest` bytes longer, whose content depends on its name."""
    content = source.read_bytes()
    path.write_bytes(content + rest.to_bytes(4) + b"free" + random.Random(path.name).randbytes(rest - 8))
    return path


def start_of(source, path, frames):
    """The first frames of a real recording, not encoded again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(source) as whole, av.open(path, "w", "mp4") as part:
        stream = part.add_stream_from_template(whole.streams.video[0])
        for packet in islice((packet for packet in whole.demux(video=0) if packet.size), frames):
            packet.stream = stream
            part.mux(packet)
    return path
