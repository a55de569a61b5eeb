"""A decoded frame as a player shows it: upright, with square pixels, one field, and SDR colour."""

from functools import cache
from typing import Any, cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc, VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

from casereel.schema.boxes import Floats, Picture
from casereel.video.index import Display

HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
# Red's and blue's share of luma, by H.273's matrix number. Untagged video is BT.601, as for FFmpeg, OpenCV and CVAT,
# which made the pictures that the model was trained on.
BT601, BT709 = (0.299, 0.114), (0.2126, 0.0722)
_LUMA_WEIGHTS = {1: BT709, 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}


def display_of(frame: av.VideoFrame, stream: VideoStream) -> Display:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    (a, b), (c, d) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2] / 65536 if matrix else np.eye(2)
    transpose = bool(abs(b) > abs(a))
    aspect = float(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1)
    size = (max(round(frame.width * aspect), 1), frame.height)
    return Display(
        width=size[transpose],
        height=size[not transpose],
        transpose=transpose,
        flip_x=bool((c if transpose else a) < 0),
        flip_y=bool((b if transpose else d) < 0),
        colorspace=frame.colorspace,
        color_range=ColorRange.JPEG if frame.format.name.startswith("yuvj") else frame.color_range,
        color_trc=frame.color_trc,
        color_primaries=frame.color_primaries,
    )


class Painter:
    """Makes pictures of one size.

    Ordinary 8-bit frames get exactly the pixels that Ultralytics' reader gives: a level's difference moves 2% of boxes.
    Others are scaled first, so that their slower conversion is spent only on the pixels that remain.
    """

    def __init__(self, display: Display, width: int, height: int, *, is_exact: bool = True) -> None:
        self._display, self._is_exact = display, is_exact
        self._size = (height, width) if display.transpose else (width, height)
        self._reformatter = VideoReformatter()

    def paint(self, frame: av.VideoFrame) -> Picture:
        picture, display = self._scaled(frame), self._display
        if display.transpose:
            picture = cast(Picture, cv2.transpose(picture))
        return picture[:: -1 if display.flip_y else 1, :: -1 if display.flip_x else 1]

    def _scaled(self, frame: av.VideoFrame) -> NDArray[Any]:
        name = frame.format.name
        bits, is_hdr = frame.format.components[0].bits, self._display.color_trc in HDR_TRANSFERS
        is_planar = name.startswith("yuv") and len(frame.planes) == 3 and not name.endswith("be")
        if is_planar and (bits > 8 or is_hdr or frame.interlaced_frame):
            planes = [self._scale(_samples(plane, bits), frame) for plane in frame.planes]
            return self._tone_map(planes, bits) if is_hdr else self._rgb(planes, bits)
        if not self._is_exact and not frame.interlaced_frame:
            return self._reformatter.reformat(frame, *self._size, "rgb24", threads=1).to_ndarray()
        needed = _rows_read(frame, self._size[1])
        return self._scale(self._reformatter.reformat(needed, format="rgb24", threads=1).to_ndarray(), frame)

    def _scale(self, samples: NDArray[Any], frame: av.VideoFrame) -> NDArray[Any]:
        # One field has no combing and needs no neighbouring frame. Bilinear is what Ultralytics trains with.
        field = samples[::2] if frame.interlaced_frame else samples
        return cv2.resize(field, self._size, interpolation=cv2.INTER_LINEAR)

    def _rgb(self, planes: list[NDArray[Any]], bits: int) -> NDArray[Any]:
        rgb = cv2.transform(cv2.merge(planes), rgb_matrix(self._display, bits))
        return rgb if bits <= 8 else cv2.convertScaleAbs(rgb)

    def _tone_map(self, planes: list[NDArray[Any]], bits: int) -> NDArray[Any]:
        frame = av.VideoFrame(*self._size, "yuv444p" if bits <= 8 else f"yuv444p{bits}le")
        for plane, samples in zip(frame.planes, planes, strict=True):
            _samples(plane, bits)[:] = samples
        for tag in ("colorspace", "color_range", "color_trc", "color_primaries"):
            setattr(frame, tag, getattr(self._display, tag))
        return self._reformatter.reformat(
            frame, format="rgb24", dst_color_trc=ColorTrc.BT709, dst_color_primaries=ColorPrimaries.BT709, threads=1
        ).to_ndarray()


class Relay(Painter):
    """For an encoder: ordinary frames stay in planar YUV, as one 2-dimensional array. Others become RGB as usual."""

    def paint(self, frame: av.VideoFrame) -> Picture:
        display = self._display
        is_special = display.transpose or display.flip_x or display.flip_y or display.color_trc in HDR_TRANSFERS
        if (
            is_special
            or display.color_range == ColorRange.JPEG
            or frame.interlaced_frame
            or frame.format.name != "yuv420p"
        ):
            return super().paint(frame)
        return cast(Picture, self._reformatter.reformat(frame, *self._size, threads=1).to_ndarray())


def luma_weights(display: Display) -> tuple[float, float]:
    return _LUMA_WEIGHTS.get(display.colorspace, BT601)


def _rows_read(frame: av.VideoFrame, height: int) -> av.VideoFrame:
    """Bilinear scaling by a whole factor reads only the middle of each run of rows, so no others need converting."""
    factor, rest = divmod(frame.height, height)
    if rest or factor < 3 or (height | frame.width) % 2 or frame.format.name not in ("yuv420p", "yuvj420p"):
        return frame
    rows = (factor * np.arange(height)[:, None] + np.unique([(factor - 1) // 2, factor // 2])).ravel()
    kept = av.VideoFrame(frame.width, len(rows), frame.format.name.replace("420", "422"))
    for source, plane, own in zip(frame.planes, kept.planes, (rows, rows // 2, rows // 2), strict=True):
        _samples(plane, 8)[:] = _samples(source, 8)[own]
    kept.colorspace, kept.color_range = frame.colorspace, frame.color_range
    return kept


def _samples(plane: av.video.plane.VideoPlane, bits: int) -> NDArray[Any]:
    rows = np.frombuffer(plane, np.uint8 if bits <= 8 else np.uint16).reshape(plane.height, -1)
    return rows[:, : plane.width]


@cache
def rgb_matrix(display: Display, bits: int) -> Floats:
    """The affine map from stored Y, U and V to 8-bit R, G and B."""
    (red, blue), full_range = luma_weights(display), display.color_range == ColorRange.JPEG
    to_yuv = np.array([[red, 1 - red - blue, blue]] * 3)
    to_yuv[1] = (np.array([0, 0, 1]) - to_yuv[0]) / (2 - 2 * blue)
    to_yuv[2] = (np.array([1, 0, 0]) - to_yuv[0]) / (2 - 2 * red)
    step = 1 << (bits - 8)
    spans = np.full(3, (1 << bits) - 1) if full_range else np.array([219, 224, 224]) * step
    zero = np.array([0 if full_range else 16, 128, 128]) * step
    linear = np.linalg.inv(to_yuv) * 255 / spans
    return np.column_stack([linear, -linear @ zero])
