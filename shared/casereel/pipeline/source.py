"""A recording as a task names it."""

import sqlite3
from dataclasses import dataclass

from casereel.cases import register
from casereel.cases.files import AnyFile
from casereel.cases.indexes import index_of
from casereel.store.objects import Objects
from casereel.store.store import Store
from casereel.video.index import VideoIndex


@dataclass(frozen=True, kw_only=True)
class Source:
    objects: Objects
    recording_id: str
    file: AnyFile

    @classmethod
    def of(cls, store: Store, recording: sqlite3.Row) -> Source:
        """Raises if its video has moved, or is gone."""
        return cls(objects=store.objects, recording_id=recording["id"], file=register.last_seen(store, recording))

    def load_index(self) -> VideoIndex:
        return index_of(self.objects, self.recording_id)
