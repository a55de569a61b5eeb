"""A trained phase model, and what it proposes for a video. Running it takes only NumPy."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casereel.phases.decoding import Decoder
from casereel.phases.network import Network, log_softmax
from casereel.schema.boxes import Ints, Singles
from casereel.schema.names import plain
from casereel.schema.workflow import Level, Workflow

_TEMPERATURES = (1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 6.0)
_FURTHEST = 6  # standard deviations. A feature that never varied in training must not drown the rest.
_LEAST_LOG, _NEVER = -7, -1e4  # no sample is surer of itself than the first


@dataclass(frozen=True, kw_only=True)
class Video:
    """Even samples of one operation. A label is a place in its workflow's list, or -1."""

    name: str
    features: NDArray[np.float16]
    labels: Mapping[Level, Ints] = field(default_factory=dict)
    centre: str = ""
    procedure: str = ""


@dataclass(frozen=True, kw_only=True)
class Proposal:
    labels: Ints
    confidence: Singles


@dataclass(frozen=True, kw_only=True)
class PhaseModel:
    workflow: Workflow
    levels: Sequence[Level]  # the network's heads
    step_s: float
    shortest_s: float  # of the videos that it learned from
    mean: Singles
    scale: Singles
    network: Network
    decoders: Mapping[Level, Decoder]  # none for a causal model, as they look ahead
    step_models: Mapping[str, PhaseModel] = field(default_factory=dict)  # by procedure
    temperatures: Mapping[Level, float] = field(default_factory=dict)  # they temper its confidence, and change no label

    def standard(self, features: NDArray[np.float16]) -> Singles:
        values = features.astype(np.float32)
        values -= self.mean
        values /= self.scale
        return values.clip(-_FURTHEST, _FURTHEST, out=values)

    def propose(self, video: Video) -> dict[Level, Proposal]:
        found = {}
        for level, logs in self._logs(video).items():
            allowed = np.array(self.workflow.allows(video.procedure) if level == "step" else True)
            logs = np.where(allowed, logs, _NEVER)
            logs = log_softmax(logs) if not allowed.all() else logs
            # The decoder expects a whole operation, and would impose one on a clip.
            if level in self.decoders and len(logs) * self.step_s >= self.shortest_s / 2:
                scores = np.where(allowed, logs.clip(_LEAST_LOG, None), _NEVER).T.astype(float)
                labels = self.decoders[level].decode_scores(scores, self.step_s)
            else:
                labels = logs.argmax(axis=1)
            tempered = log_softmax(logs / self.temperatures.get(level, 1))
            found[level] = Proposal(labels=labels, confidence=np.exp(tempered[np.arange(len(logs)), labels]))
        own = self.step_models.get(plain(video.procedure))
        return found | (own.propose(video) if own else {})

    def calibrated(self, unseen: Sequence[Video]) -> PhaseModel:
        """A network is far too sure of a new operation, and would mark too little of it as doubtful."""
        found, temperatures = [(self._logs(one), one.labels) for one in unseen], {}
        for level in self.levels:
            if pairs := [
                (logs[level][own >= 0], own[own >= 0])
                for logs, labels in found
                if (own := labels.get(level)) is not None
            ]:
                logs, labels = map(np.concatenate, zip(*pairs, strict=True))
                fits = [log_softmax(logs / own)[np.arange(len(logs)), labels].mean() for own in _TEMPERATURES]
                temperatures[level] = _TEMPERATURES[np.argmax(fits)]
        step_models = {name: replace(own, temperatures=temperatures) for name, own in self.step_models.items()}
        return replace(self, temperatures=temperatures, step_models=step_models)

    def _logs(self, video: Video) -> dict[Level, Singles]:
        return dict(zip(self.levels, self.network(self.standard(video.features))[-1], strict=True))

    def to_bytes(self) -> bytes:
        facts = {name: getattr(self, name) for name in ("levels", "step_s", "shortest_s", "temperatures")}
        facts |= {"workflow": self.workflow.model_dump(), "is_causal": self.network.is_causal}
        arrays: dict[str, Any] = {f"network/{name}": values for name, values in self.network.weights.items()}
        for level, decoder in self.decoders.items():
            arrays |= {f"{level}/{name}": values for name, values in vars(decoder).items()}
        for at, model in enumerate(self.step_models.values()):
            arrays[f"procedure/{at}"] = np.frombuffer(model.to_bytes(), np.uint8)
        facts["procedures"] = list(self.step_models)
        np.savez(content := io.BytesIO(), facts=json.dumps(facts), mean=self.mean, scale=self.scale, **arrays)
        return content.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> PhaseModel:
        arrays = dict(np.load(io.BytesIO(content)))
        facts = json.loads(str(arrays["facts"]))

        def part(stem: str) -> dict[str, Any]:
            return {name.partition("/")[2]: own for name, own in arrays.items() if name.startswith(f"{stem}/")}

        return cls(
            **{name: facts[name] for name in ("levels", "step_s", "shortest_s", "temperatures")},
            workflow=Workflow.model_validate(facts["workflow"]),
            mean=arrays["mean"],
            scale=arrays["scale"],
            network=Network(weights=part("network"), is_causal=facts["is_causal"]),
            decoders={level: Decoder(**part(level)) for level in facts["levels"] if part(level)},
            step_models={
                name: cls.from_bytes(arrays[f"procedure/{at}"].tobytes()) for at, name in enumerate(facts["procedures"])
            },
        )
