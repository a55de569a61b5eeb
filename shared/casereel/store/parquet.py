"""Tables as objects."""

import pyarrow as pa
import pyarrow.parquet as pq

from casereel.schema.errors import Fault
from casereel.store.objects import Objects


def put_table(objects: Objects, key: str, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    names = [field.name for field in table.schema if pa.types.is_dictionary(field.type)]
    counters = {"frame_index": "DELTA_BINARY_PACKED"} if "frame_index" in table.column_names else None
    pq.write_table(
        table, sink, compression="zstd", use_dictionary=names, column_encoding=counters, write_page_checksum=True
    )
    objects.put(key, memoryview(sink.getvalue()))


def get_table(objects: Objects, key: str, columns: list[str] | None = None) -> pa.Table:
    # Arrow's threads get a copy. If one let go of Python's bytes while the process was ending, it would never end.
    (sink := pa.BufferOutputStream()).write(objects.get(key))
    try:
        with pq.ParquetFile(pa.BufferReader(sink.getvalue()), page_checksum_verification=True) as file:
            return file.read(columns)
    except (OSError, pa.ArrowInvalid) as error:
        raise Fault(f"the store's object {key} is damaged. Restore it from a backup.") from error
