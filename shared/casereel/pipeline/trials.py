"""Worker tasks that try a back end on the user's own footage before it is trusted."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import cast

import numpy as np

from casereel.detect.decode import unpack
from casereel.pipeline import worker
from casereel.pipeline.method import Backend, GpuTrial, Method
from casereel.pipeline.samples import Sample, Seen
from casereel.schema import defaults
from casereel.schema.boxes import Picture
from casereel.schema.errors import Fault
from casereel.schema.names import content_key
from casereel.store import keys

_FASTER = 0.9  # a lower precision must take at most this share of FP32's time
_CONFIDENCE_TOLERANCE, _BOX_TOLERANCE_PX, _PICTURE_TOLERANCE = 0.01, 1.0, 3


def classes_seen(sample: Sample, method: Method) -> Seen:
    with worker.footage(sample.source, method) as footage:
        detector = worker.detector(sample.source.objects, method, footage.letterbox)
        found = [detector.detect(picture) for _, picture in footage.reader.pictures(sample.frames)]
    return [boxes.class_index[boxes.confidence >= defaults.THRESHOLD].tolist() for boxes in found]


def make_int8(samples: Sequence[Sample], method: Method) -> None:
    from casereel.detect.convert import quantise

    objects = samples[0].source.objects
    canvases = [canvas for sample in samples for canvas in _canvases(sample, method)]
    quantised = quantise(objects.get(keys.converted(method.model_id, "fp32")), canvases)
    objects.put(keys.converted(method.model_id, "int8"), quantised)


def try_gpu(sample: Sample, method: Method) -> GpuTrial:
    """A trial that passed holds for as long as the model, the kind of card, its driver and torch stay the same."""
    try:
        card = None if method.backend.device == "cpu" else asdict(worker.usable_gpu())
    except Fault as obstacle:
        return GpuTrial(obstacle=str(obstacle))
    objects = sample.source.objects
    key = keys.gpu_trial(method.model_id, content_key(card, version("torch"), method.imgsz, method.backend.engine))
    if objects.exists(key):
        return GpuTrial(**json.loads(objects.get(key)))
    trial = _beside_the_cpu(sample, method)
    if not trial.obstacle:
        objects.put(key, json.dumps(asdict(trial)).encode())
    return trial


def _beside_the_cpu(sample: Sample, method: Method) -> GpuTrial:
    """Compare every cell's score and box with the CPU's, so that pictures with no instrument count too."""
    from casereel.detect.gpu import GpuEngine

    with worker.footage(sample.source, method) as footage:
        letterbox = footage.letterbox
    canvases = _canvases(sample, method)
    if method.backend.engine == "nvdec":
        pairs = zip(canvases, _canvases(sample, replace(method, backend=Backend())), strict=True)
        if any(np.abs(found.astype(int) - expected).mean() > _PICTURE_TOLERANCE for found, expected in pairs):
            return GpuTrial(obstacle="the pictures that the GPU makes differ from the CPU's. Unset CASEREEL_NVDEC.")
    cpu, gpu, half = (
        worker.detector(sample.source.objects, replace(method, backend=backend), letterbox)
        for backend in (Backend(), method.backend, replace(method.backend, precision="fp16"))
    )
    for canvas in canvases:
        expected, found = (unpack(side.engine.candidates(canvas, -np.inf), side.card) for side in (cpu, gpu))
        if not (
            np.allclose(found.confidence, expected.confidence, rtol=0, atol=_CONFIDENCE_TOLERANCE)
            and np.allclose(found.xyxy, expected.xyxy, rtol=0, atol=_BOX_TOLERANCE_PX)
        ):
            return GpuTrial(obstacle="the GPU's results on a trial batch differ from the CPU's. Check its driver.")
    full_s, half_s = (cast(GpuEngine, side.engine).batch_time_s(canvases[0]) for side in (gpu, half))
    return GpuTrial(fp16_is_faster=half_s < _FASTER * full_s)


def _canvases(sample: Sample, method: Method) -> list[Picture]:
    with worker.footage(sample.source, method) as footage:
        return [footage.letterbox.pad(picture) for _, picture in footage.reader.pictures(sample.frames)]
