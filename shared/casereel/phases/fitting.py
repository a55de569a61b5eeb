"""Training a phase model on the CPU. The same videos and recipe give the same model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from casereel.phases import recipe as usual
from casereel.phases.decoding import Decoder, Example
from casereel.phases.model import PhaseModel, Video
from casereel.phases.network import Network
from casereel.phases.recipe import Recipe
from casereel.schema.names import plain
from casereel.schema.workflow import Level, Workflow


def fit(videos: Sequence[Video], workflow: Workflow, recipe: Recipe) -> PhaseModel:
    labelled = {level: [one for one in videos if _has(one, level)] for level in recipe.levels}
    levels = [level for level, own in labelled.items() if own]
    videos = [one for one in videos if any(_has(one, level) for level in levels)]
    sizes = [len(workflow.names(level)) for level in levels]
    sample = np.vstack([one.features[:: len(one.features) // 500 + 1] for one in videos], dtype=np.float32)
    scale = sample.std(axis=0)
    model = PhaseModel(
        workflow=workflow,
        levels=levels,
        step_s=recipe.step_s,
        shortest_s=recipe.step_s * min(len(one.features) for one in videos),
        mean=sample.mean(axis=0),
        scale=np.maximum(scale, 0.1 * scale.mean() + 1e-6),  # an instrument that was hardly seen must not shout
        network=Network.fresh(len(scale), sizes, recipe.step_s, is_causal=recipe.is_causal, seed=recipe.seed),
        decoders={
            level: _decoder(labelled[level], level, size, recipe.step_s)
            for level, size in zip(levels, sizes, strict=True)
            if not recipe.is_causal
        },
    )
    torch.set_flush_denormal(True)  # for speed; it stays with the thread, which goes on to other tasks
    try:
        _learn(model, videos, recipe)
    finally:
        torch.set_flush_denormal(False)
    by_procedure: dict[str, list[Video]] = {}
    for one in labelled.get("step", ()) if recipe.steps_by_procedure else ():
        by_procedure.setdefault(plain(one.procedure), []).append(one)
    alone = replace(recipe, levels=("step",), steps_by_procedure=False)
    return replace(model, step_models={name: fit(own, workflow, alone) for name, own in by_procedure.items() if name})


def _has(video: Video, level: Level) -> bool:
    return level in video.labels and bool(video.labels[level].max() >= 0)


def _decoder(videos: Sequence[Video], level: Level, size: int, step_s: float) -> Decoder:
    examples = [Example(true=one.labels[level], found=one.labels[level], step_s=step_s) for one in videos]
    return replace(Decoder.counted(examples, size), weight=usual.DECODER_WEIGHT)


def _learn(model: PhaseModel, videos: Sequence[Video], recipe: Recipe) -> None:
    """In place: the tensors share their memory with the model's arrays."""
    weights = {name: torch.from_numpy(own).requires_grad_() for name, own in model.network.weights.items()}
    network, random = replace(model.network, weights=weights), np.random.default_rng(recipe.seed)
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=usual.WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, usual.LEARNING_RATE, recipe.updates + 2, pct_start=0.11)
    worth = [_worth(videos, level, len(model.workflow.names(level))) for level in model.levels]
    order = np.concatenate([random.permutation(len(videos)) for _ in range(recipe.updates // len(videos) + 1)])
    for video in (videos[at] for at in order[: recipe.updates]):
        video = _reordered(video, random) if random.random() < usual.REORDERED else video
        values = _dropped(torch.from_numpy(model.standard(video.features)), usual.INPUT_DROPOUT, random)
        losses = [
            _loss(logs, torch.from_numpy(video.labels[level]), own)
            for heads in network(values, torch, partial(_dropped, share=usual.DROPOUT, random=random))
            for level, logs, own in zip(model.levels, heads, worth, strict=True)
            if _has(video, level)
        ]
        optimiser.zero_grad()
        torch.stack(losses).sum().backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1, foreach=True)
        optimiser.step()
        schedule.step()


def _reordered(video: Video, random: np.random.Generator) -> Video:
    """Its phases in another order. A network that knows only one hospital's order fails at the next."""
    labels = next(iter(video.labels.values()))
    parts = np.split(np.arange(len(labels)), np.flatnonzero(np.diff(labels)) + 1)
    order = np.concatenate([parts[at] for at in random.permutation(len(parts))])
    return replace(
        video, features=video.features[order], labels={level: own[order] for level, own in video.labels.items()}
    )


def _dropped(values: Tensor, share: float, random: np.random.Generator) -> Tensor:
    """Whole channels. Neighbouring samples are near copies, and would stand in for a single one."""
    return values * torch.from_numpy((random.random(values.shape[1]) >= share) / np.float32(1 - share))


def _worth(videos: Sequence[Video], level: Level, size: int) -> Tensor:
    """A short phase counts as much as a long one in macro F1, so its samples weigh more."""
    labels = np.concatenate([one.labels[level] for one in videos if level in one.labels])
    return torch.tensor((np.bincount(labels[labels >= 0], minlength=size) + 1.0) ** -0.5, dtype=torch.float32)


def _loss(logs: Tensor, labels: Tensor, worth: Tensor) -> Tensor:
    changes = (logs[1:] - logs[:-1].detach()).square().clamp(max=16).sum() / logs.numel()
    return functional.nll_loss(logs, labels, worth, ignore_index=-1) + usual.STEADINESS * changes
