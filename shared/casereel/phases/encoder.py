"""From pictures to features. Any number of threads can call an encoder."""

import io
import threading
import zipfile
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from casereel.schema.boxes import Picture, Singles

if TYPE_CHECKING:
    import openvino as ov

type Encoder = Callable[[Sequence[Picture]], Singles]


def on_cpu(core: ov.Core, converted: bytes) -> Encoder:
    with zipfile.ZipFile(io.BytesIO(converted)) as archive:
        model = core.read_model(archive.read("model.xml"), archive.read("model.bin"))
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
    compiled = core.compile_model(model, "CPU", config)

    def encode(pictures: Sequence[Picture]) -> Singles:
        request = compiled.create_infer_request()
        return np.vstack([request.infer([picture[None].astype(np.float32)])[0] for picture in pictures])

    return encode


def on_device(config: bytes, weights: bytes, device: str) -> Encoder:
    import torch

    from casereel.phases.backbone import Backbone

    backbone, turn = Backbone(config, weights, "the backbone").to(device), threading.Lock()

    def encode(pictures: Sequence[Picture]) -> Singles:
        with turn, torch.inference_mode():
            return backbone(torch.from_numpy(np.stack(pictures)).to(device)).cpu().numpy()

    return encode
