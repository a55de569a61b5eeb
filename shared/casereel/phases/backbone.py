"""A DINO backbone in torch: for converting it, for fine-tuning it, and for a GPU."""

import io
import json
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from casereel.schema import defaults
from casereel.schema.errors import UsageError

_KINDS = ("dinov2", "dinov2_with_registers", "dinov3_vit", "dinov3_convnext")
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, as all of these were trained with


class Backbone(nn.Module):
    """Pictures in, channels-last and from 0 to 255; a vector for each out."""

    mean: Tensor
    spread: Tensor

    def __init__(self, config: bytes, weights: bytes, name: str) -> None:
        super().__init__()
        self.model = _loaded(config, weights, name)
        self.register_buffer("mean", 255 * torch.tensor(_MEAN))
        self.register_buffer("spread", 255 * torch.tensor(_SPREAD))
        self.eval().requires_grad_(False)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.model(pixel_values=((pictures - self.mean) / self.spread).permute(0, 3, 1, 2)).pooler_output

    def width(self) -> int:
        return self(_blank()).shape[1]

    def blocks(self) -> nn.ModuleList:
        """Its outermost run of layers, which fine-tuning thaws from the end."""
        return next(own for own in self.model.modules() if isinstance(own, nn.ModuleList))

    def weights(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            self.model.save_pretrained(folder)
            return Path(folder, "model.safetensors").read_bytes()

    def converted(self) -> bytes:
        """For OpenVINO."""
        import openvino as ov

        example = _blank()
        with warnings.catch_warnings(action="ignore"):
            model = ov.convert_model(torch.export.export(self, (example,)), input=[list(example.shape)])
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            ov.save_model(model, Path(folder, "model.xml"), compress_to_fp16=False)
            for path in Path(folder).iterdir():
                archive.write(path, path.name)
        return content.getvalue()


def _blank() -> Tensor:
    return torch.zeros(1, defaults.BACKBONE_PX, defaults.BACKBONE_PX, 3)


def _loaded(config: bytes, weights: bytes, name: str) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.safetensors").write_bytes(weights)
        try:
            fields = json.loads(config)
            if (kind := fields.pop("model_type")) not in _KINDS:
                raise UsageError(f"{name}: this is a {str(kind)[:40]} model. Give a DINOv2 or a DINOv3.")
            # Other keys can name code to fetch and run.
            usual = transformers.AutoConfig.for_model(kind).to_dict()
            own = {key: value for key, value in fields.items() if key in usual and not key.startswith("_")}
            model, report = transformers.AutoModel.from_pretrained(
                folder,
                config=transformers.AutoConfig.for_model(kind, **own),
                dtype=torch.float32,
                output_loading_info=True,
                disable_mmap=True,
            )
        except UsageError:
            raise
        except Exception:  # a foreign file can raise anything
            raise UsageError(
                f"{name}: its config.json or model.safetensors is damaged, or they do not match."
            ) from None
    if report["missing_keys"]:
        raise UsageError(f"{name}: model.safetensors lacks {min(report['missing_keys'])}, which config.json needs.")
    return model
