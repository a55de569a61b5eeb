"""A recording as a task names it."""

from dataclasses import dataclass

from casereel.cases.files import AnyFile
from casereel.store import keys
from casereel.store.objects import Objects
from casereel.video.index import VideoIndex


@dataclass(frozen=True, kw_only=True)
class Source:
    objects: Objects
    recording_id: str
    file: AnyFile

    def load_index(self) -> VideoIndex:
        return VideoIndex.from_bytes(self.objects.get(keys.index(self.recording_id)))
