"""All that decides a recording's detections, and so their key."""

from dataclasses import asdict, dataclass
from typing import Literal

from casereel.schema.names import content_key

_VERSION = 2  # raise it when the same method would pick other frames or give other boxes


@dataclass(frozen=True, kw_only=True)
class Backend:
    engine: Literal["openvino", "torch", "nvdec"] = "openvino"  # the last is torch, with pictures made on the device
    device: str = "cpu"
    precision: str = "fp32"

    @property
    def uses_torch(self) -> bool:
        return self.engine != "openvino"


@dataclass(frozen=True, kw_only=True)
class GpuTrial:
    obstacle: str | None = None
    fp16_is_faster: bool = False


@dataclass(frozen=True, kw_only=True)
class Method:
    model_id: str
    imgsz: int
    preprocess: str = ""
    every_frame: bool = False
    backend: Backend = Backend()

    def key(self, recording_id: str) -> str:
        return content_key(_VERSION, recording_id, asdict(self))
