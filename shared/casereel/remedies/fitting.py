"""Training the small networks, and keeping them in the store."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.optimize import minimize

from casereel.schema.boxes import Floats, Singles
from casereel.schema.names import digest_name
from casereel.store import keys
from casereel.store.store import Store
from casereel.timeline.network import Network

_PARTS = ("first", "first_bias", "second", "direct", "bias")


class Trainee:
    """A network with one output, on fixed inputs, as a function of one vector of weights."""

    def __init__(self, inputs: Singles, hidden: int, decay: float, rng: np.random.Generator) -> None:
        self._mean, self._scale, self._decay = inputs.mean(axis=0), inputs.std(axis=0) + np.float32(0.02), decay
        self._inputs, count = ((inputs - self._mean) / self._scale).clip(-6, 6), inputs.shape[1]
        self._shapes = [(count, hidden), (hidden,), (hidden, 1), (count, 1), (1,)]
        spreads = (count**-0.5, 0.1, 0.1, 0, 0)
        self.start = np.concatenate(
            [rng.normal(0, own, shape).ravel() for own, shape in zip(spreads, self._shapes, strict=True)]
        )

    def network(self, weights: Floats) -> Network:
        parts = np.split(weights.astype(np.float32), np.cumsum([np.prod(shape) for shape in self._shapes])[:-1])
        shaped = {name: own.reshape(shape) for name, own, shape in zip(_PARTS, parts, self._shapes, strict=True)}
        return Network(mean=self._mean, scale=self._scale, **shaped)

    def forward(self, weights: Floats) -> Singles:
        self._now = now = self.network(weights)
        self._hidden = np.maximum(self._inputs @ now.first + now.first_bias, 0)
        return (self._hidden @ now.second + self._inputs @ now.direct + now.bias)[:, 0]

    def backward(self, weights: Floats, slopes: Singles) -> tuple[float, Floats]:
        """After `forward`: the cost of the weights' size, and the whole loss's slope along each."""
        inner = np.outer(slopes, self._now.second) * (self._hidden > 0)
        parts = self._inputs.T @ inner, inner.sum(axis=0), slopes @ self._hidden, slopes @ self._inputs, slopes.sum()
        sized = np.append(weights[:-1], 0)
        return self._decay / 2 * float(sized @ sized), np.concatenate(list(map(np.ravel, parts))) + self._decay * sized


def descend(loss: Any, start: Floats, steps: int) -> Floats:
    """`loss` gives its value and its slopes. These networks are too small to be worth torch's start-up."""
    return minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": steps}).x


def keep(store: Store, kind: str, content: bytes, scores: Mapping[str, object]) -> str:
    store.objects.put(keys.fitted(name := digest_name(kind, content)), content)
    store.insert("fitted_models", {"name": name, "kind": kind, "scores": json.dumps(scores)}, on_conflict="REPLACE")
    return name
