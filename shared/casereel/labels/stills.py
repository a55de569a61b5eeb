"""Pictures as a label set keeps them, and the thumbnails that tell near copies."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import cv2
import numpy as np

from casereel.cases.files import AnyFile
from casereel.cases.indexes import index_of
from casereel.labels.formats.tree import picture_size
from casereel.labels.likeness import THUMBNAIL
from casereel.schema.boxes import Picture
from casereel.schema.errors import CasereelError
from casereel.store import keys
from casereel.store.objects import Objects
from casereel.video.reader import Reader


def decode(content: bytes, name: str) -> Picture:
    picture_size(content, name)  # refuses other formats, and one that would fill the memory
    if (picture := cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)) is None:
        raise CasereelError(f"{name}: not an image, or a damaged one.")
    return np.asarray(picture, np.uint8)


def encode(picture: Picture, quality: int = 95) -> bytes:
    """JPEG with no metadata."""
    pixels = cv2.cvtColor(np.ascontiguousarray(picture), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def within(picture: Picture, longest: int) -> Picture:
    ratio = longest / max(picture.shape[:2])
    size = [max(round(side * ratio), 1) for side in picture.shape[1::-1]]
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), np.uint8) if ratio < 1 else picture


def thumbnail(picture: Picture) -> bytes:
    return cv2.resize(np.ascontiguousarray(picture), THUMBNAIL, interpolation=cv2.INTER_AREA).tobytes()


def sharpness(picture: Picture) -> float:
    grey = cv2.cvtColor(np.ascontiguousarray(picture), cv2.COLOR_RGB2GRAY)
    return float(np.abs(cv2.Laplacian(cv2.blur(grey, (3, 3)), cv2.CV_16S)).mean())


def name_of(recording_id: str, frame: int) -> str:
    """It tells nothing of the patient, and sorts by time."""
    return f"{recording_id[:12]}_{frame:07}.jpg"


def keep(objects: Objects, recording_id: str, file: AnyFile, frames: Sequence[int]) -> dict[int, bytes]:
    """Store a recording's frames at their displayed size. Returns the thumbnails of those that can be decoded."""
    kept = {}
    for number, picture in _pictures(objects, recording_id, file, frames):
        objects.put(keys.still(keys.recording(recording_id), name_of(recording_id, number)), encode(picture))
        kept[number] = thumbnail(picture)
    return kept


def _pictures(
    objects: Objects, recording_id: str, file: AnyFile, frames: Sequence[int]
) -> Iterator[tuple[int, Picture]]:
    index = index_of(objects, recording_id)
    with file.reading(), closing(Reader(file.path, index, (index.display.width, index.display.height))) as reader:
        yield from reader.pictures(sorted(frames))
