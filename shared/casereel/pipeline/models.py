"""Bringing a model into the store. It is converted the first time, and known by its content from then on."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from casereel.cases.files import File, content_id
from casereel.detect.card import ModelCard
from casereel.pipeline.listener import Listener
from casereel.pipeline.local import LocalPool
from casereel.pipeline.method import Method
from casereel.schema.defaults import MAX_MODEL_BYTES
from casereel.schema.errors import CasereelError, Fault, UsageError, naming
from casereel.schema.profile import Profile
from casereel.store import keys
from casereel.store.objects import Objects
from casereel.store.store import Store


@dataclass(frozen=True, kw_only=True)
class Model:
    id: str
    name: str
    card: ModelCard

    def method(self, profile: Profile) -> Method:
        imgsz, preprocess = profile.detect.imgsz or self.card.imgsz, profile.preprocess.over(self.card.preprocess)
        return Method(model_id=self.id, imgsz=imgsz, preprocess=preprocess)


def model_file(path: Path) -> File:
    try:
        file = File.at(path)
    except CasereelError as error:
        raise UsageError(f"{error} Give a YOLO .pt file, or a model's name.") from None
    if file.size > MAX_MODEL_BYTES:
        raise UsageError(f"{path}: over {MAX_MODEL_BYTES >> 30} GiB, so it is not a YOLO model.")
    return file


def add_model(store: Store, file: File, listener: Listener) -> Model:
    try:
        model_id = content_id(file.path, file.size)[:32]
        with store.lock(model_id):
            if not store.objects.exists(keys.card(model_id)):
                listener.begin(f"Converting {file.name}, which a store does once")
                with LocalPool(1) as pool:  # a process of its own, so that torch does not stay in memory
                    pool.call(partial(_convert, store.objects, model_id, file))
    except Fault as error:
        raise type(error)(f"{file.path}: {error}") from None
    except CasereelError as error:
        raise UsageError(error) from None
    return stored_model(store, model_id, Path(file.name).stem)


def stored_model(store: Store, model_id: str, name: str) -> Model:
    return Model(id=model_id, name=name, card=ModelCard.from_json(store.objects.get(keys.card(model_id))))


def _convert(objects: Objects, model_id: str, file: File) -> None:
    from casereel.detect.convert import convert

    with naming(file.path):
        checkpoint = file.path.read_bytes()
    file.require_unchanged()
    card, converted = convert(checkpoint, str(file.path))
    objects.put(keys.checkpoint(model_id), checkpoint)
    objects.put(keys.converted(model_id, "fp32"), converted)
    objects.put(keys.card(model_id), card.to_json().encode())  # last: it says that the rest is there
