"""Suppression on the device, so that one candidate for each object crosses to the CPU."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from casereel.detect.card import ModelCard
from casereel.detect.decode import OVERLAP


def survivors(hits: Tensor, card: ModelCard) -> Tensor:
    """Rows of picture, level, row, column, logits and geometry, in their order."""
    class_count = len(card.classes)
    place, logits, geometry = hits.double().tensor_split([4, 4 + class_count], dim=1)
    sides = geometry[:, : 4 * card.side_bins].unflatten(1, (4, card.side_bins))
    distance = sides.softmax(2) @ torch.arange(card.side_bins).to(sides) if card.side_bins > 1 else sides[..., 0]
    centre, stride = place[:, 2:].flip(1) + 0.5, sides.new_tensor(card.strides)[place[:, 1].long(), None]
    xyxy = torch.cat([centre - distance[:, :2], centre + distance[:, 2:]], dim=1) * stride
    best, class_index = logits.max(dim=1)
    kept: Tensor = batched_nms(xyxy, best, place[:, 0].long() * class_count + class_index, OVERLAP)
    return hits[kept.sort().values]
