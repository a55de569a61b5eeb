"""A model's view of labelled images, from the same converted model and arithmetic as in `run`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched

from casereel.detect.card import ModelCard
from casereel.labels.dataset import VISIBLE, Dataset, Image, Shape
from casereel.labels.schema import Kind, Schema
from casereel.pipeline.executor import Executor, Task, remote
from casereel.pipeline.listener import Listener
from casereel.pipeline.models import Model
from casereel.schema import defaults
from casereel.schema.boxes import Boxes
from casereel.schema.errors import CasereelError
from casereel.schema.profile import Profile
from casereel.store.store import Store

_PICTURES_A_TASK = 12


def schema_of(card: ModelCard) -> Schema:
    """Keypoints that the checkpoint does not name are numbered."""
    numbered = [str(place + 1) for place in range(card.keypoint_count)]
    names = card.keypoint_names or [numbered] * len(card.classes)
    return Schema(classes={name: Kind(keypoints=list(own)) for name, own in zip(card.classes, names, strict=True)})


def shapes_of(boxes: Boxes, schema: Schema) -> list[Shape]:
    classes, shapes = list(schema.classes.items()), []
    columns = boxes.class_index, boxes.confidence, boxes.xyxy, boxes.keypoints
    for index, confidence, corners, points in zip(*(column.tolist() for column in columns), strict=True):
        label, kind = classes[index]
        x1, y1, x2, y2 = (round(value, 2) for value in corners)
        named = zip(kind.keypoints, points, strict=False)
        seen = {
            name: (round(x, 2), round(y, 2), VISIBLE) for name, (x, y, own) in named if own >= defaults.SEEN_KEYPOINT
        }
        shapes.append(Shape(label=label, box=(x1, y1, x2, y2), points=seen, confidence=round(confidence, 4)))
    return shapes


def predict(
    store: Store, model: Model, profile: Profile, dataset: Dataset, executor: Executor, listener: Listener
) -> Dataset:
    schema, images, method = schema_of(model.card), list(dataset.images), model.method(profile)

    def tasks() -> Iterator[tuple[Sequence[int], Task[list[tuple[Boxes, int, int]]]]]:
        for places in batched(range(len(images)), _PICTURES_A_TASK, strict=False):
            pictures = [(f"{dataset.origin}: {images[at].name}", _picture(images[at], dataset)) for at in places]
            stride = max(model.card.strides)
            yield places, remote("casereel.training.tasks", "detect", store.objects, method, stride, pictures)

    listener.begin(f"Running {model.name}", len(images))
    for places, outcome in executor.stream(tasks()):
        if isinstance(outcome, CasereelError):
            raise outcome
        for at, (boxes, width, height) in zip(places, outcome, strict=True):
            images[at] = replace(images[at], width=width, height=height, shapes=shapes_of(boxes, schema))
        listener.advance(len(places))
    return Dataset(origin=model.name, schema=schema, images=images)


def _picture(image: Image, dataset: Dataset) -> bytes:
    if not image.picture:
        raise CasereelError(f"{dataset.origin}: the image {image.name} is missing.")
    return image.picture()
