"""Workers' tasks that learn phases. Only workers import this."""

import io
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from casereel.phases import shipping
from casereel.phases.model import Video
from casereel.phases.recipe import Recipe
from casereel.schema.workflow import Workflow
from casereel.store.objects import Objects

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # threads that spin are ten times slower on a busy machine


def learn(objects: Objects, videos_key: str, workflow: Workflow, recipe: Recipe, cores: int) -> bytes:
    return _fit(shipping.unpack(objects.get(videos_key)), workflow, recipe, cores).to_bytes()


def try_out(
    objects: Objects,
    videos_key: str,
    workflow: Workflow,
    recipe: Recipe,
    sides: tuple[Sequence[int], Sequence[int]],
    is_shuffled: bool,
    key: str,
) -> None:
    """Learn from some of the videos, and write the labels that it proposes for others."""
    videos, (learned, tested) = _videos(objects, videos_key), sides
    random = np.random.default_rng(recipe.seed)
    lessons = [_shuffled(videos[at], random) if is_shuffled else videos[at] for at in learned]
    model = _fit(lessons, workflow, recipe, 1)
    found: dict[str, Any] = {
        f"{at}.{level}": own.labels.astype(np.int16)
        for at in tested
        for level, own in model.propose(videos[at]).items()
    }
    np.savez_compressed(content := io.BytesIO(), **found)
    objects.put(key, content.getvalue())


def _fit(videos: Sequence[Video], workflow: Workflow, recipe: Recipe, cores: int) -> Any:
    import torch

    from casereel.phases.fitting import fit

    torch.set_num_threads(min(cores, 4))  # its matrices are too small for more
    return fit(videos, workflow, recipe)


@lru_cache(1)
def _videos(objects: Objects, key: str) -> list[Video]:
    return shipping.unpack(objects.get(key))


def _shuffled(video: Video, random: np.random.Generator) -> Video:
    order = random.permutation(len(video.features))
    return replace(video, labels={level: own[order] for level, own in video.labels.items()})
