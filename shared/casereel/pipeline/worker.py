"""What a worker keeps between tasks: its model, and the recording it has open. Only workers import this."""

import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import count

import cv2

from casereel.detect import nvidia
from casereel.detect.card import ModelCard
from casereel.detect.decode import Detector, Engine
from casereel.detect.letterbox import Letterbox
from casereel.phases.encoder import Encoder, on_cpu, on_device
from casereel.pipeline.features import Extractor
from casereel.pipeline.method import Backend, Method
from casereel.pipeline.source import Source
from casereel.schema import defaults
from casereel.schema.errors import Fault
from casereel.store import keys
from casereel.store.objects import Objects
from casereel.video.index import VideoIndex
from casereel.video.picture import Painter
from casereel.video.reader import Reader

cv2.setNumThreads(1)
_loading = threading.Lock()
_own = threading.local()
_turns = count()
BACKBONE_SIZE = defaults.BACKBONE_PX, defaults.BACKBONE_PX


@dataclass(frozen=True, kw_only=True)
class Footage:
    """A recording, as pictures of the size that a model takes."""

    reader: Reader
    letterbox: Letterbox


@contextmanager
def footage(source: Source, method: Method | None) -> Iterator[Footage]:
    """Each thread has its own. It stays open, because opening a long MP4 costs as much as a few inferences.

    Without a method, the pictures are for a backbone.
    """
    try:
        with source.file.reading():
            yield _open(source, method)
    except BaseException:
        _own.wanted = None  # its demuxer may be in any state
        raise


def _open(source: Source, method: Method | None) -> Footage:
    wanted = (source, method and (method.model_id, method.imgsz, method.backend.engine))
    if getattr(_own, "wanted", None) != wanted:
        index = _index(source)
        displayed = index.display.width, index.display.height
        letterbox = Letterbox(displayed=displayed, scaled=BACKBONE_SIZE, padded=BACKBONE_SIZE)
        if method:
            stride = max(_card(source.objects, method.model_id).strides)
            letterbox = Letterbox.fit(*displayed, imgsz=method.imgsz, stride=stride)
        if hasattr(_own, "footage"):
            _own.footage.reader.close()
        _own.footage = Footage(reader=_reader(source, index, letterbox, method), letterbox=letterbox)
        _own.wanted = wanted
    result: Footage = _own.footage
    return result


def _reader(source: Source, index: VideoIndex, letterbox: Letterbox, method: Method | None) -> Reader:
    painter, hardware = Painter(index.display, *letterbox.scaled, is_exact=bool(method)), None
    if method and method.backend.engine == "nvdec":
        from casereel.video import nvdec

        with _loading:
            if method.backend.device != "cpu":
                usable_gpu()
                turn, share = next(_turns), nvidia.nvdec_share()
                hardware = nvdec.hardware() if -turn * share % 1 < share else None
        painter = nvdec.DevicePainter(index.display, *letterbox.scaled, method.backend.device)
    return Reader(source.file.path, index, letterbox.scaled, painter=painter, hardware=hardware)


def detector(objects: Objects, method: Method, letterbox: Letterbox) -> Detector:
    with _loading:
        engine = _engine(objects, method.model_id, method.backend)
    return Detector(
        engine=engine, card=_card(objects, method.model_id), letterbox=letterbox, preprocess=method.preprocess
    )


def encoder(objects: Objects, extractor: Extractor) -> Encoder:
    with _loading:
        return _encoder(objects, extractor)


@cache
def usable_gpu() -> nvidia.Card:
    """Raises if there is none. A trial ran on one worker, and another may have an older card or another torch."""
    if not (card := nvidia.first_card()):
        raise Fault(f"the worker on {platform.node()} was given a GPU, but `nvidia-smi` lists none there.")
    if nvidia.nvdec_share():
        from casereel.video import nvdec

        if not nvdec.hardware():
            raise Fault(f"on {platform.node()}, the driver offers no NVDEC. Unset CASEREEL_NVDEC.")
    import torch

    if obstacle := nvidia.obstacle(card, torch.cuda.get_arch_list() if torch.cuda.is_available() else []):
        raise Fault(f"on {platform.node()}, {obstacle}")
    return card


@lru_cache(4)
def _index(source: Source) -> VideoIndex:
    return source.load_index()


@lru_cache(2)
def _card(objects: Objects, model_id: str) -> ModelCard:
    return ModelCard.from_json(objects.get(keys.card(model_id)))


@lru_cache(2)
def _engine(objects: Objects, model_id: str, backend: Backend) -> Engine:
    if backend.uses_torch:
        from casereel.detect.gpu import GpuEngine
        from casereel.detect.network import load_network

        if backend.device != "cpu":
            usable_gpu()
        network = load_network(objects.get(keys.checkpoint(model_id)), "the model")
        return GpuEngine(network, backend.device, backend.precision, suppresses=backend.engine == "nvdec")

    from casereel.detect.cpu import CpuEngine

    converted = objects.get(keys.converted(model_id, backend.precision))
    return CpuEngine(converted, backend.precision, _card(objects, model_id).reach)


@lru_cache(1)
def _encoder(objects: Objects, extractor: Extractor) -> Encoder:
    def part(file: str) -> bytes:
        return objects.get(keys.backbone(extractor.backbone, file))

    if extractor.device == "cpu":
        from casereel.detect.cpu import core

        return on_cpu(core(), part("openvino.zip"))
    usable_gpu()
    return on_device(part("config.json"), part("model.safetensors"), extractor.device)
