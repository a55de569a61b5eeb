"""Workers' tasks on backbones. Only workers import this."""

import io
import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from casereel.labels import stills
from casereel.pipeline import worker
from casereel.pipeline.source import Source
from casereel.store import keys
from casereel.store.objects import Objects
from casereel.training.progress import epoch_folder

if TYPE_CHECKING:
    from casereel.phases.backbone import Backbone

_BATCH, _RATE, _HEAD_RATE = 16, 5e-5, 1e-3

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def convert(objects: Objects, name: str, shown: str) -> int:
    """Returns how many numbers it makes of a picture."""
    backbone = _backbone(objects, name, shown)
    objects.put(keys.backbone(name, "openvino.zip"), backbone.converted())
    return backbone.width()


def pictures(source: Source, frames: Sequence[int]) -> list[tuple[int, bytes]]:
    with worker.footage(source, None) as footage:
        return [(number, stills.encode(picture, 95)) for number, picture in footage.reader.pictures(frames)]


def learn_epoch(
    objects: Objects, folder: str, start: str, epoch: int, settings: Mapping[str, int], device: str, cores: int
) -> float:
    """From the state that the epoch before it left. Returns its mean loss."""
    import torch
    from torchvision.transforms import v2

    if device != "cpu":
        worker.usable_gpu()
    torch.set_num_threads(cores)
    torch.manual_seed(settings["seed"] * 1000 + epoch)
    frames = np.load(io.BytesIO(objects.get(f"{folder}/frames")))
    jpegs, labels = np.split(frames["jpegs"], frames["ends"][:-1]), torch.from_numpy(frames["labels"])
    backbone = _backbone(objects, start, start)
    head = torch.nn.Linear(backbone.width(), int(labels.max()) + 1)
    thawed = backbone.blocks()[-settings["blocks"] :].requires_grad_()
    parts = torch.nn.ModuleDict({"blocks": thawed, "head": head})
    torch.nn.Sequential(backbone, head).to(device)
    optimiser = torch.optim.AdamW([{"params": thawed.parameters()}, {"params": head.parameters()}])
    if epoch:
        state = _state(objects, f"{epoch_folder(folder, epoch)}/state.pt")
        parts.load_state_dict(state["parts"])
        optimiser.load_state_dict(state["optimiser"])
    # No mirroring: anatomy has sides. Colour varies, since cameras and lights differ most between hospitals.
    vary = v2.Compose([v2.RandomResizedCrop(worker.BACKBONE_SIZE, (0.6, 1)), v2.ColorJitter(0.3, 0.3, 0.3, 0.03)])
    batches, losses = torch.randperm(len(labels)).split(_BATCH), []
    for number, batch in enumerate(batches):
        share = (epoch + (number + 0.5) / len(batches)) / settings["epochs"]
        for group, rate in zip(optimiser.param_groups, (_RATE, _HEAD_RATE), strict=True):
            group["lr"] = rate * min(10 * share, 1) * (1 + math.cos(math.pi * share)) / 2
        shown = (torch.from_numpy(stills.decode(jpegs[at].tobytes(), "a frame").copy()) for at in batch)
        varied = torch.stack([vary(own.permute(2, 0, 1)).permute(1, 2, 0) for own in shown])
        loss = torch.nn.functional.cross_entropy(head(backbone(varied.to(device))), labels[batch].to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    state = {"parts": parts.state_dict(), "optimiser": optimiser.state_dict(), "blocks": settings["blocks"]}
    torch.save(state, content := io.BytesIO())
    objects.put(f"{epoch_folder(folder, epoch + 1)}/state.pt", content.getvalue())
    objects.remove_folder(epoch_folder(folder, epoch))
    return float(np.mean(losses))


def tuned(objects: Objects, start: str, state_key: str) -> bytes:
    backbone, state = _backbone(objects, start, start), _state(objects, state_key)
    own = {
        name.removeprefix("blocks."): values for name, values in state["parts"].items() if name.startswith("blocks.")
    }
    backbone.blocks()[-state["blocks"] :].load_state_dict(own)
    return backbone.weights()


def _state(objects: Objects, key: str) -> Any:
    import torch

    return torch.load(io.BytesIO(objects.get(key)), "cpu", weights_only=True)


def _backbone(objects: Objects, name: str, shown: str) -> Backbone:
    from casereel.phases.backbone import Backbone

    config, weights = (objects.get(keys.backbone(name, file)) for file in ("config.json", "model.safetensors"))
    return Backbone(config, weights, shown)
