"""Converting a checkpoint for OpenVINO, once, for pictures of any shape."""

import contextlib
import io
import logging
import tempfile
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import openvino as ov

from casereel.detect.card import ModelCard
from casereel.detect.cpu import read_parts
from casereel.schema.boxes import Picture


def convert(checkpoint: bytes, name: str) -> tuple[ModelCard, bytes]:
    """The model's card, and its trunk and geometry in one archive."""
    import torch

    from casereel.detect.network import load_network

    network = load_network(checkpoint, name)
    stride = max(network.card.strides)
    pictures = torch.zeros(1, 3 * stride, 5 * stride, 3)
    rows, columns = (torch.export.Dim(axis, min=2, max=1024) for axis in ("rows", "columns"))

    def export(module: torch.nn.Module, example: torch.Tensor, step: int) -> ov.Model:
        shapes = {1: step * rows, 2: step * columns} if step > 1 else {1: rows, 2: columns}
        model = ov.convert_model(torch.export.export(module, (example,), dynamic_shapes=(shapes,)))
        model.reshape([1, -1, -1, example.shape[3]])
        return model

    with warnings.catch_warnings(action="ignore"):
        features = network.trunk(pictures)[len(network.geometry) :]
        geometry = [export(module, level, 1) for module, level in zip(network.geometry, features, strict=True)]
        return network.card, _archive([export(network.trunk, pictures, stride), *geometry])


def quantise(converted: bytes, canvases: Sequence[Picture]) -> bytes:
    """INT8 for the trunk, calibrated on the user's pictures. Geometry stays in floating point."""
    logging.disable(logging.WARNING)  # NNCF, and the torch that it imports, remark on things that do not concern us
    import nncf

    trunk, *geometry = read_parts(converted)
    with contextlib.redirect_stdout(io.StringIO()):  # its progress bars cannot be turned off
        trunk = nncf.quantize(
            trunk,
            nncf.Dataset(canvases, lambda canvas: canvas[None].astype(np.float32)),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(canvases),
        )
    return _archive([trunk, *geometry])


def _archive(parts: list[ov.Model]) -> bytes:
    buffer = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(buffer, "w") as archive:
        for number, part in enumerate(parts):
            ov.save_model(part, Path(folder, f"{number}.xml"), compress_to_fp16=False)
            for name in (f"{number}.xml", f"{number}.bin"):
                archive.write(Path(folder, name), name)
    return buffer.getvalue()
