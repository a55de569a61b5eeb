"""Choosing the device and the precision, before any work is fanned out."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from casereel.detect import nvidia
from casereel.pipeline.executor import Executor, remote
from casereel.pipeline.listener import Listener
from casereel.pipeline.local import LocalPool
from casereel.pipeline.method import Backend, GpuTrial, Method
from casereel.pipeline.samples import Sample, Seen, spread
from casereel.pipeline.source import Source
from casereel.schema import defaults
from casereel.schema.errors import CasereelError, UsageError
from casereel.store import keys
from casereel.store.store import Store

_CALIBRATION_FRAMES = 100
_TRIAL_FRAMES = 8


@dataclass(frozen=True, kw_only=True)
class Wish:
    """What the user asked for."""

    device: str = "auto"
    precision: str = "auto"
    gpu: str = "cuda"  # torch's name for the GPU. With "cpu", the GPU's code runs on the CPU.

    def allows(self, backend: Backend) -> bool:
        device = "cuda" if backend.uses_torch else "cpu"
        return self.device in ("auto", device) and self.precision in ("auto", backend.precision)


@dataclass(kw_only=True)
class Chooser:
    """Each question is asked only when its answer is needed, and once."""

    store: Store
    executor: Executor
    listener: Listener
    wish: Wish
    method: Method
    footage_s: Mapping[Source, float]  # the recordings that wait, and their durations

    def choose(self, begun: Backend | None) -> tuple[Backend, str | None]:
        """The back end for a case, and the check behind its precision. A case already begun keeps its own."""
        if begun and self.wish.allows(begun) and self._can_run(begun):
            settled = self._stored(begun)
            return begun, settled["precision_check"] if settled and settled["precision"] == begun.precision else None
        return self._fresh

    def as_settled(self) -> Backend:
        """What a run would use without checking anything more."""
        backend = self._gpu if self._uses_gpu else Backend()
        settled = replace(backend, precision=row["precision"]) if (row := self._stored(backend)) else backend
        return settled if self._can_run(settled) else backend

    @cached_property
    def _fresh(self) -> tuple[Backend, str | None]:
        backend = self._gpu if self._uses_gpu else Backend()
        if self.wish.precision == "auto":
            return self._settle(backend)
        backend = replace(backend, precision=self.wish.precision)
        if not self._can_run(backend):
            offered = ", ".join(self._cpu_precisions) if backend.engine == "openvino" else "fp32, bf16, fp16"
            raise UsageError(f"--precision {backend.precision}: this {backend.device} offers {offered}.")
        if backend.precision == "int8":
            with self.store.lock(self.method.model_id):
                self._quantise()
        return backend, None

    @property
    def _gpu(self) -> Backend:
        return Backend(engine="nvdec" if nvidia.nvdec_share() else "torch", device=self.wish.gpu)

    def _can_run(self, backend: Backend) -> bool:
        if backend.uses_torch:
            return self._uses_gpu and backend.precision != "int8"
        return backend.precision == "fp32" or backend.precision in self._cpu_precisions

    @cached_property
    def _cpu_precisions(self) -> list[str]:
        precisions: list[str] = self.executor.call(remote("casereel.detect.cpu", "precisions"))
        return precisions

    @cached_property
    def _uses_gpu(self) -> bool:
        if self.wish.device == "cpu" or (self.wish.device, self.wish.precision) == ("auto", "int8"):
            return False
        if self.wish.gpu != "cpu" and not has_gpu(self.executor, self.wish.device):
            return False
        obstacle = self._gpu_trial.obstacle
        if obstacle and self.wish.device == "cuda":
            raise UsageError(f"--device cuda: {obstacle}")
        if obstacle:
            self.listener.note(f"Using the CPU: {obstacle}")
        return not obstacle

    @cached_property
    def _gpu_trial(self) -> GpuTrial:
        self.listener.begin("Trying the GPU")
        sample = max(spread(self.footage_s, _TRIAL_FRAMES), key=lambda sample: len(sample.frames))
        try:
            task = _trial("try_gpu", sample, replace(self.method, backend=self._gpu))
            trial: GpuTrial = self.executor.call(task, gpu=True)
        except CasereelError as error:
            return GpuTrial(obstacle=f"a trial batch on the GPU failed: {error}")
        return trial

    def _stored(self, backend: Backend) -> sqlite3.Row | None:
        query = "SELECT * FROM precisions WHERE model_id = ? AND device = ?"
        return self.store.row(query, self.method.model_id, f"{backend.engine} {backend.device}")

    def _settle(self, backend: Backend) -> tuple[Backend, str | None]:
        with self.store.lock(self.method.model_id):
            if row := self._stored(backend):
                settled = replace(backend, precision=row["precision"])
                return (settled, row["precision_check"]) if self._can_run(settled) else (backend, None)
            if not (candidate := self._candidate(backend)):
                return backend, None
            check = self._check(backend, candidate)
            chosen = replace(backend, precision=candidate if check["passed"] else "fp32")
            if check["passed"] is not None:
                settled_for = {"model_id": self.method.model_id, "device": f"{backend.engine} {backend.device}"}
                outcome = {"precision": chosen.precision, "precision_check": json.dumps(check)}
                self.store.insert("precisions", settled_for | outcome)
            return chosen, json.dumps(check)

    def _candidate(self, backend: Backend) -> str | None:
        if backend.uses_torch:
            return "fp16" if self._gpu_trial.fp16_is_faster else None
        # Beside BF16, INT8 would save a tenth of a run and change more labels.
        return next((name for name in ("bf16", "int8") if name in self._cpu_precisions), None)

    def _check(self, backend: Backend, candidate: str) -> dict[str, Any]:
        """Whether `candidate` finds the same classes as FP32 in enough frames. `passed` is None if too few tell."""
        reference = self._seen(spread(self.footage_s, defaults.CHECK_FRAMES), backend)
        frames = [classes for seen in reference.values() for classes in seen]
        boxes, name, needed = sum(map(len, frames)), candidate.upper(), defaults.CHECK_AGREEMENT[candidate]
        check = {"candidate": candidate, "frames": len(frames), "boxes": boxes}
        if boxes < defaults.CHECK_MIN_BOXES:
            self.listener.note(
                f"Precision: FP32 for now. Checking {name} takes {defaults.CHECK_MIN_BOXES} boxes, "
                f"and the sample of this footage has {boxes}."
            )
            return check | {"agreement": None, "passed": None}

        if candidate == "int8":
            self._quantise()
        found = self._seen(list(reference), replace(backend, precision=candidate))
        pairs = (pair for sample, seen in found.items() for pair in zip(reference[sample], seen, strict=True))
        share = sum(set(expected) == set(actual) for expected, actual in pairs) / len(frames)
        self.listener.note(
            f"Precision: {name if share >= needed else 'FP32'}. {name} found the same classes as FP32 in "
            f"{share:.1%} of {len(frames)} frames, and needs {needed:.0%}."
        )
        return check | {"agreement": round(share, 4), "passed": share >= needed}

    def _seen(self, samples: Sequence[Sample], backend: Backend) -> dict[Sample, Seen]:
        """A sample that fails is left out. If its file is at fault, the analysis will say so."""
        self.listener.begin(f"Checking precision ({backend.precision.upper()})", len(samples))
        tasks = ((sample, _trial("classes_seen", sample, replace(self.method, backend=backend))) for sample in samples)
        found = {}
        for sample, outcome in self.executor.stream(tasks, gpu=backend.uses_torch):
            self.listener.advance(1)
            if not isinstance(outcome, CasereelError):
                found[sample] = outcome
        return found

    def _quantise(self) -> None:
        if not self.store.objects.exists(keys.converted(self.method.model_id, "int8")):
            self.listener.begin("Calibrating INT8, once for this store")
            samples = spread(self.footage_s, _CALIBRATION_FRAMES, phase=0.31)  # other moments than the check's
            with LocalPool(1) as pool:  # a process of its own, so that NNCF does not stay in memory
                pool.call(_trial("make_int8", samples, self.method))


_trial = partial(remote, "casereel.pipeline.trials")


def has_gpu(executor: Executor, device: str) -> bool:
    """Whether there is one that `device` allows. Raises if it demands one in vain."""
    found = device != "cpu" and bool(executor.gpu_decoders())
    if device == "cuda" and not found:
        raise UsageError("--device cuda: no NVIDIA card was found. `nvidia-smi` must list one.")
    return found


def backbone_device(executor: Executor, wish: Wish) -> str:
    """A backbone sees a frame a second, which cores keep up with. So it goes to a card only if it is told to."""
    return "cuda" if wish.device == "cuda" and has_gpu(executor, "cuda") else "cpu"
