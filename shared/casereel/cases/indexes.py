"""Recordings' indexes, as the store keeps them."""

from casereel.store import keys
from casereel.store.objects import Objects
from casereel.video.index import VideoIndex


def index_of(objects: Objects, recording_id: str) -> VideoIndex:
    return VideoIndex.from_bytes(objects.get(keys.index(recording_id)))
