"""Parquet objects as one relation that DuckDB reads through Arrow, so that it needs no access to files or networks."""

from collections.abc import Sequence
from functools import cache, lru_cache

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs

from casereel.schema import tables
from casereel.store.objects import Folder, Objects

_SCHEMAS = {"frames": tables.FRAMES, "bouts": tables.BOUTS, "detections": tables.DETECTIONS}


def schema(table: str) -> pa.Schema:
    return pa.schema([*_SCHEMAS[table], ("case_id", pa.string()), ("part", pa.int64())])


@lru_cache(len(_SCHEMAS))
def dataset(objects: Objects, table: str, parts: Sequence[tuple[str, str]]) -> ds.Dataset:
    """`parts` are (case_id, key). A filter on `case_id` opens only that case's objects. `part` numbers them."""
    filesystem, root = _filesystem(objects)
    return ds.FileSystemDataset.from_paths(
        [f"{root}/{key}" for _, key in parts],
        schema=schema(table),
        format=ds.ParquetFileFormat(page_checksum_verification=True),
        filesystem=filesystem,
        partitions=[
            (ds.field("case_id") == case_id) & (ds.field("part") == number) for number, (case_id, _) in enumerate(parts)
        ],
    )


@cache
def _filesystem(objects: Objects) -> tuple[pyarrow.fs.FileSystem, str]:
    if isinstance(objects, Folder):
        return pyarrow.fs.LocalFileSystem(), objects.root.as_posix()
    from casereel.store.bucket import REGION, Bucket

    assert isinstance(objects, Bucket)
    filesystem = pyarrow.fs.S3FileSystem(
        access_key=objects.access_key,
        secret_key=objects.secret_key,
        region=REGION,
        scheme=objects.scheme,
        endpoint_override=objects.host,
        request_timeout=10,
        connect_timeout=3,
    )
    return filesystem, objects.name
