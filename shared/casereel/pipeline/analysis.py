"""An analysis is one recording's detections. It is made in chunks, which are merged and then published."""

import json
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import version

import numpy as np
import pyarrow as pa

from casereel import __version__
from casereel.detect.card import ModelCard
from casereel.pipeline.features import Extractor
from casereel.pipeline.method import Method
from casereel.pipeline.source import Source
from casereel.schema import defaults, tables
from casereel.schema.boxes import Boxes, Floats, Ints, Singles
from casereel.schema.errors import Outage
from casereel.schema.names import content_key
from casereel.store import keys
from casereel.store.parquet import get_table, put_table
from casereel.store.store import Store
from casereel.video.index import VideoIndex


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """The parts to compute, of detections and image features, for some frames of a recording."""

    source: Source
    method: Method | None
    extractor: Extractor | None = None
    first: int
    stop: int

    @property
    def key(self) -> str:
        """Of its detections, or empty."""
        own = self.source.recording_id
        return f"{keys.chunks(own, self.method.key(own))}/{self.first}.parquet" if self.method else ""

    @property
    def features_key(self) -> str:
        return self.extractor.chunk_key(self.source.recording_id, self.first) if self.extractor else ""


@dataclass(frozen=True, kw_only=True)
class ChunkResult:
    found: Mapping[int, Boxes]  # for each inferred frame
    described: Mapping[int, Singles]
    grid: list[int]
    lost: list[int]
    seconds: float

    def save(self, chunk: Chunk, card: ModelCard) -> None:
        def joined(field: str, *shape: int) -> Floats:
            return np.concatenate([np.empty((0, *shape)), *(getattr(boxes, field) for boxes in self.found.values())])

        frame = np.repeat(list(self.found), [len(boxes.confidence) for boxes in self.found.values()])
        table = detections_table(
            frame=frame.astype(np.int64),
            time_s=np.zeros(len(frame)),  # set when chunks are merged
            class_index=joined("class_index").astype(np.int64),
            classes=card.classes,
            confidence=joined("confidence").round(4),
            xyxy=joined("xyxy", 4).round(2),
            keypoints=joined("keypoints", card.keypoint_count, 3) if card.keypoint_count else None,
        )
        facts = {"inferred": list(self.found), "on_grid": self.grid, "lost": self.lost, "seconds": self.seconds}
        features = b64encode(np.array(list(self.described.values()), np.float16).tobytes())
        metadata = {"chunk": json.dumps(facts | {"described": list(self.described)}), "features": features}
        put_table(chunk.source.objects, chunk.key, table.replace_schema_metadata(metadata))


def detections_table(
    *,
    frame: Ints,
    time_s: Floats,
    class_index: Ints,
    classes: Sequence[str],
    confidence: Floats,
    xyxy: Floats,
    keypoints: Floats | None = None,
) -> pa.Table:
    points = pa.nulls(len(frame), pa.list_(tables.KEYPOINT))
    if keypoints is not None:
        values = [keypoints[..., axis].ravel().round(digits) for axis, digits in enumerate((2, 2, 4))]
        offsets = np.arange(len(frame) + 1, dtype=np.int32) * keypoints.shape[1]
        points = pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(values, fields=list(tables.KEYPOINT)))
    names = pa.array(classes, pa.string()).take(class_index).dictionary_encode()
    return pa.table([frame, time_s, names, confidence, *np.ascontiguousarray(xyxy.T), points], schema=tables.DETECTIONS)


def is_published(store: Store, key: str) -> bool:
    return store.row("SELECT 1 FROM analyses WHERE key = ?", key) is not None


def publish(store: Store, row: Mapping[str, object], **parts: pa.Table) -> None:
    """Objects first, then the catalog's row, so that no reader meets half an analysis."""
    for name, table in parts.items():
        put_table(store.objects, keys.analysed(str(row["recording"]), str(row["key"]), name), table)
    store.insert("analyses", row, on_conflict="IGNORE")


def publish_bare(store: Store, source: Source) -> str:
    """A recording's frames and no detections, so that its case can have phases without a detector."""
    if not is_published(store, key := content_key(defaults.NO_DETECTOR, source.recording_id)):
        index, nothing = source.load_index(), tables.DETECTIONS.empty_table()
        frames = pa.table([index.start_s, index.end_s, *np.zeros((2, len(index)), bool)], schema=tables.ANALYSED_FRAMES)
        row = {"key": key, "recording": source.recording_id, "model": defaults.NO_DETECTOR, "classes": "[]"}
        facts = {"every_frame": False, "versions": json.dumps({"casereel": __version__}), "damage": index.damage}
        publish(store, row | facts | {"duration_s": index.duration_s}, frames=frames, detections=nothing)
    return key


def merge(
    store: Store, chunks: Sequence[Chunk], method: Method, index: VideoIndex, facts: Mapping[str, object]
) -> None:
    """Publish a recording's chunks as one analysis, and drop them. Another run may have done so already."""
    recording_id = chunks[0].source.recording_id
    key = method.key(recording_id)
    with store.lock(f"merge-{key[0]}"):
        if not is_published(store, key):
            parts, seconds = _merged(store, chunks, index)
            row = {
                "key": key,
                "recording": recording_id,
                "model_id": method.model_id,
                "imgsz": method.imgsz,
                "preprocess": method.preprocess,
                "every_frame": method.every_frame,
                **asdict(method.backend),
                "versions": _versions(method.backend.engine),
                "duration_s": index.duration_s,
                "damage": index.damage,
                "detect_s": round(seconds, 3),
            }
            publish(store, {**row, **facts}, **parts)
        with suppress(Outage):  # another run may be writing one, and will clear it
            store.objects.remove_folder(keys.chunks(recording_id, key))


def _merged(store: Store, chunks: Sequence[Chunk], index: VideoIndex) -> tuple[dict[str, pa.Table], float]:
    flags = {name: np.zeros(len(index), bool) for name in ("inferred", "on_grid", "lost", "described")}
    parts, seconds = [], 0.0
    for chunk in chunks:
        parts.append(get_table(store.objects, chunk.key))
        facts = json.loads(parts[-1].schema.metadata[b"chunk"])
        seconds += facts["seconds"]
        for name, column in flags.items():
            column[facts[name]] = True
    shown = ~flags["lost"]
    columns = [index.start_s, index.end_s, flags["inferred"], flags["on_grid"]]
    frames = pa.table([column[shown] for column in columns], schema=tables.ANALYSED_FRAMES)

    detections = pa.concat_tables(parts).unify_dictionaries()
    frame = detections["frame_index"].to_numpy()
    placed = [(np.cumsum(shown) - 1)[frame], index.start_s[frame], *detections.columns[2:]]
    values = np.frombuffer(b"".join(b64decode(part.schema.metadata[b"features"]) for part in parts), np.float16)
    described = (np.cumsum(shown) - 1)[flags["described"]]
    rows = pa.ListArray.from_arrays(np.linspace(0, len(values), len(described) + 1).round().astype(np.int32), values)
    found = {"detections": pa.table(placed, schema=tables.DETECTIONS)}
    return found | {"frames": frames, "features": pa.table([described, rows], schema=tables.FEATURES)}, seconds


@cache
def _versions(engine: str) -> str:
    engine = engine.replace("nvdec", "torch")
    libraries = {"av": "av", engine: engine, "ultralytics": "ultralytics-opencv-headless"}
    return json.dumps({"casereel": __version__} | {name: version(package) for name, package in libraries.items()})
