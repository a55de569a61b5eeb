"""Decoding, scaling and converting colour on an NVIDIA card, so that only small pictures cross to the CPU."""

from functools import cache
from typing import Any

import av
import torch
from av.codec.hwaccel import HWAccel
from numpy.typing import NDArray
from torch.nn import functional
from torch.utils.dlpack import from_dlpack

from casereel.video.index import Display
from casereel.video.picture import HDR_TRANSFERS, Painter, rgb_matrix

_kept: list[av.CodecContext] = []


@cache
def hardware() -> HWAccel | None:
    """Call this before torch opens the card. FFmpeg shares a CUDA context only if it has set that context's flags."""
    shared = HWAccel("cuda", options={"primary_ctx": "1"}, is_hw_owned=True)
    try:
        _kept.append(av.CodecContext.create("h264", "r", shared))  # or the context would close again
    except av.FFmpegError, RuntimeError:
        return None
    return shared


class DevicePainter(Painter):
    """The same picture, whether the card decoded its frame or a core did. It is a few levels from the CPU's."""

    def __init__(self, display: Display, width: int, height: int, device: str) -> None:
        super().__init__(display, width, height)
        self._matrix = torch.tensor(rgb_matrix(display, 8), dtype=torch.float32, device=device)

    def _scaled(self, frame: av.VideoFrame) -> NDArray[Any]:
        if frame.format.name not in ("cuda", "nv12", "yuv420p") or self._display.color_trc in HDR_TRANSFERS:
            return super()._scaled(frame)
        if frame.format.name == "cuda":
            torch.cuda.default_stream().synchronize()  # FFmpeg copies on that one
        luma, *chroma = (from_dlpack(own.__dlpack__()).to(self._matrix.device) for own in frame.planes)
        rows = slice(None, None, 2 if frame.interlaced_frame else 1)
        parts = luma[None], torch.stack(chroma) if len(chroma) == 2 else chroma[0].permute(2, 0, 1).contiguous()
        small = [functional.interpolate(own[None, :, rows].float(), self._size[::-1], mode="bilinear") for own in parts]
        rgb = functional.linear(torch.cat(small, 1)[0].permute(1, 2, 0), self._matrix[:, :3], self._matrix[:, 3])
        return rgb.round().clamp(0, 255).byte().cpu().numpy()
