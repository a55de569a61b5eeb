"""A multi-stage temporal convolutional network. The same lines run on NumPy to predict, and on torch to learn.

Each stage is a trunk of dilated convolutions with a head for each level. A later stage reads the heads before it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from casereel.schema.boxes import Singles

STAGES, CHANNELS = 2, 32
_REACH_S = 1000  # a stage sees at least twice this much


def layer_count(step_s: float) -> int:
    return max(math.ceil(math.log2(_REACH_S / step_s)), 1)


@dataclass(frozen=True, kw_only=True)
class Network:
    weights: Mapping[str, Any]
    is_causal: bool

    @classmethod
    def fresh(cls, width: int, sizes: Sequence[int], step_s: float, *, is_causal: bool, seed: int) -> Network:
        shapes: dict[str, tuple[int, int]] = {}
        for stage in range(STAGES):
            shapes[f"{stage}.in"] = sum(sizes) if stage else width, CHANNELS
            shapes |= {f"{stage}.taps{at}": (3 * CHANNELS, CHANNELS) for at in range(layer_count(step_s))}
            shapes |= {f"{stage}.mix{at}": (CHANNELS, CHANNELS) for at in range(layer_count(step_s))}
            shapes |= {f"{stage}.head{at}": (CHANNELS, size) for at, size in enumerate(sizes)}
        random, weights = np.random.default_rng(seed), dict[str, Singles]()
        for name, (rows, columns) in shapes.items():
            gain = 0.1 if "mix" in name else 1  # it begins as a judge of single samples, and learns to look around
            weights[name] = (gain * random.normal(0, rows**-0.5, (rows, columns))).astype(np.float32)
            weights[f"{name}+"] = np.zeros(columns, np.float32)
        return cls(weights=weights, is_causal=is_causal)

    def __call__(self, values: Any, xp: ModuleType = np, drop: Callable[[Any], Any] = lambda x: x) -> list[list[Any]]:
        """Samples × features in. For each stage and head, samples × classes of log probabilities out."""
        stages: list[list[Any]] = []
        for stage in range(STAGES):
            if stages:
                values = xp.exp(xp.concat(stages[-1], axis=1))
            trunk = self._linear(f"{stage}.in", values)
            for layer in self._numbers(f"{stage}.taps"):
                seen = self._linear(f"{stage}.taps{layer}", self._taps(trunk, 2**layer, xp))
                trunk = trunk + self._linear(f"{stage}.mix{layer}", drop(seen.clip(0, None)))
            heads = (self._linear(f"{stage}.head{at}", trunk) for at in self._numbers(f"{stage}.head"))
            stages.append([log_softmax(logits, xp) for logits in heads])
        return stages

    def _numbers(self, stem: str) -> range:
        return range(sum(name.startswith(stem) for name in self.weights) // 2)

    def _linear(self, name: str, values: Any) -> Any:
        return values @ self.weights[name] + self.weights[f"{name}+"]

    def _taps(self, values: Any, gap: int, xp: ModuleType) -> Any:
        """Each sample beside two others: both earlier, or one on each side."""
        zeros, count = xp.zeros((gap, CHANNELS), dtype=values.dtype), len(values)
        padded = xp.concat([zeros, zeros, values] if self.is_causal else [zeros, values, zeros])
        return xp.concat([padded[at : at + count] for at in (0, gap, 2 * gap)], axis=1)


def log_softmax(logits: Any, xp: ModuleType = np) -> Any:
    logits = logits - xp.amax(logits, axis=1, keepdims=True)
    return logits - xp.log(xp.exp(logits).sum(axis=1, keepdims=True))
