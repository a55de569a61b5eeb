"""A recording's image features, about one a second. Like detections, they are made in chunks and then merged."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from casereel.schema import tables
from casereel.schema.boxes import Floats, Singles
from casereel.schema.errors import Outage
from casereel.store import keys
from casereel.store.objects import Objects
from casereel.store.parquet import get_table, put_table
from casereel.store.store import Store
from casereel.video.index import VideoIndex

_EARLY_S = 0.25  # a frame this long before a whole second stands for it


@dataclass(frozen=True, kw_only=True)
class Extractor:
    """Every device computes in FP32, and the result is kept in 16 bits. So the device is no part of a key."""

    backbone: str
    device: str = "cpu"

    def chunk_key(self, recording_id: str, first: int) -> str:
        return f"{keys.chunks(recording_id, self.backbone)}/{first}.parquet"


def frames_of(index: VideoIndex, grid: Sequence[int]) -> list[int]:
    """The first of the grid in each second. The detector sees these anyway, and most are keyframes."""
    seconds, firsts = np.unique(np.floor(index.start_s[grid] + _EARLY_S), return_index=True)
    return np.array(grid)[firsts[seconds < index.duration_s]].tolist()


def save(objects: Objects, key: str, times_s: Floats, values: Singles) -> None:
    offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    rows = pa.ListArray.from_arrays(offsets, values.astype(np.float16).ravel())
    put_table(objects, key, pa.table([times_s, rows], schema=tables.IMAGE_FEATURES))


def merge(store: Store, recording_id: str, backbone: str, chunk_keys: Sequence[str]) -> None:
    """Another run may have done so already."""
    objects = store.objects
    with store.lock(f"merge-{recording_id[0]}"):
        if not objects.exists(key := keys.features(recording_id, backbone)):
            put_table(objects, key, pa.concat_tables(get_table(objects, own) for own in chunk_keys).combine_chunks())
        with suppress(Outage):
            objects.remove_folder(keys.chunks(recording_id, backbone))


def lacking(objects: Objects, members: Sequence[sqlite3.Row], backbone: str) -> list[sqlite3.Row]:
    return [own for own in members if not own["error"] and not objects.exists(keys.features(own["id"], backbone))]


def read(objects: Objects, members: Sequence[sqlite3.Row], backbone: str) -> tuple[Floats, NDArray[np.float16]]:
    """For each second of a case, the time and the features of the nearest frame that has some."""
    sound = [own for own in members if not own["error"]]
    *offsets_s, whole_s = accumulate((own["duration_s"] for own in sound), initial=0)
    parts = [get_table(objects, keys.features(own["id"], backbone)) for own in sound]
    times_s = np.concatenate([own["time_s"].to_numpy() + at for own, at in zip(parts, offsets_s, strict=True)])
    if not len(times_s):
        return times_s, np.zeros((0, 0), np.float16)
    values = pa.concat_tables(parts)["values"].combine_chunks().flatten().to_numpy().reshape(len(times_s), -1)
    nearest = ((times_s[1:] + times_s[:-1]) / 2).searchsorted(np.arange(0, whole_s - 1e-6) + _EARLY_S)
    return times_s[nearest], values[nearest]
