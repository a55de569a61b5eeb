"""Pictures into H.264. FFmpeg is given nothing but pixels, so nothing else of a recording can reach its output."""

import io
import subprocess
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import ffmpeg
import imageio_ffmpeg
from av.video.reformatter import VideoReformatter

from casereel.schema.boxes import Picture
from casereel.schema.errors import CasereelError

_PLAIN = {
    "format": "mp4",
    "vcodec": "libx264",
    "map_metadata": -1,
    "fflags": "+bitexact",
    "flags:v": "+bitexact",
    "bsf:v": "filter_units=remove_types=6",  # x264 signs its work
}
_TAGS = "setsar=1,setparams=range=tv:color_primaries=bt709:color_trc=bt709:colorspace={}"
_FILE = {"preset": "veryfast", "crf": 21, "movflags": "+faststart"}
_STREAM = {  # each frame leaves as soon as it is encoded
    "preset": "ultrafast",
    "tune": "zerolatency",
    "crf": 26,
    "g": 30,
    "movflags": "empty_moov+default_base_moof+frag_every_frame",
    "flush_packets": 1,
}


def encode(
    pictures: Generator[Picture],
    size: tuple[int, int],
    rate: Fraction,
    out: Path | None = None,
    *,
    is_bt601: bool = False,
) -> Generator[bytes]:
    """Into the file `out` as it is iterated, or else as a fragmented stream. Closing it stops the work.

    Pictures are RGB or, from a `Relay`, YUV in the output's own matrix: BT.709, unless `is_bt601`.
    """
    reformatter, (matrix, tag) = VideoReformatter(), ("ITU601", "smpte170m") if is_bt601 else ("ITU709", "bt709")

    def planar(picture: Picture) -> Picture:
        if picture.ndim == 2:
            return picture
        frame = av.VideoFrame.from_numpy_buffer(picture, "rgb24")
        converted = reformatter.reformat(frame, format="yuv420p", dst_colorspace=matrix, dst_color_range="MPEG")
        return cast(Picture, converted.to_ndarray())

    source = ffmpeg.input("pipe:", format="rawvideo", pix_fmt="yuv420p", s="{}x{}".format(*size), r=rate, probesize=32)
    job = source.output(
        f"file:{out}" if out else "pipe:", vf=_TAGS.format(tag), **_PLAIN, **(_FILE if out else _STREAM)
    )
    process: subprocess.Popen[bytes] = job.global_args("-loglevel", "fatal", "-nostdin").run_async(
        imageio_ffmpeg.get_ffmpeg_exe(), pipe_stdin=True, pipe_stdout=True, pipe_stderr=True, overwrite_output=True
    )
    failures: list[BaseException] = []

    def feed() -> None:
        try:
            with suppress(BrokenPipeError), closing(pictures), cast(io.BufferedWriter, process.stdin) as pipe:
                for picture in pictures:
                    pipe.write(planar(picture).data)
                    pipe.flush()
        except BaseException as error:
            failures.append(error)

    feeder = threading.Thread(target=feed, daemon=True)
    with process:
        try:
            feeder.start()
            while data := cast(io.BufferedReader, process.stdout).read1(1 << 18):
                yield data
            process.wait()
        finally:
            process.kill()
            feeder.join()
        if failures:
            raise failures[0]
        if process.returncode:
            raise CasereelError("FFmpeg could not write the video. The disk may be full.")
