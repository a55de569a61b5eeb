"""Labels that were made on a video: which recording that is, and which of its frames they vouch for."""

import sqlite3
from collections.abc import Sequence
from pathlib import PureWindowsPath

from casereel.cases import catalog, register
from casereel.cases.indexes import index_of
from casereel.labels.dataset import Image, Video
from casereel.schema.errors import CasereelError
from casereel.store.store import Store
from casereel.video.container import open_recording
from casereel.video.index import VideoIndex


def recording_of(store: Store, video: Video, case: str | None, origin: str) -> sqlite3.Row:
    """By its file's name. In a case that the user names, a file that was renamed is known by its length."""
    source = PureWindowsPath(video.source or "").name
    if case:
        known = [row for row in catalog.members(store, catalog.case_named(store, case)["key"]) if row["width"]]
    else:
        known = store.rows(
            "SELECT * FROM recordings WHERE position NOT NULL AND width AND casefold(name) = ?", source.casefold()
        )
    found = [row for row in known if row["name"].casefold() == source.casefold()]
    if case and not found:
        ending = [
            row for row in known if 0 <= len(index_of(store.objects, row["id"])) - 1 - video.last_frame < video.step
        ]
        found = ending or ([] if source else known)
    if len(found) != 1:
        what = f"it labels {source or 'a video that it does not name'}"
        if found:
            raise CasereelError(f"{origin}: {what}, and {len(found)} recordings fit that. Give --case.")
        if case:
            raise CasereelError(f"{origin}: {what}, and no recording of {case} has that name or length.")
        raise CasereelError(f"{origin}: {what}, which is not in the store. Use `casereel add`, or give --case.")
    if video.last_frame >= (count := len(index_of(store.objects, found[0]["id"]))):
        raise CasereelError(
            f"{origin}: it is for another video. It runs to frame {video.last_frame}, "
            f"and {found[0]['name']} has {count}."
        )
    return found[0]


def displayed(
    store: Store, recording: sqlite3.Row, images: Sequence[Image], origin: str, *, as_stored: bool
) -> list[Image]:
    """CVAT shows stored pixels, and some versions do not turn them upright. None shows a mirrored video mirrored."""
    index = index_of(store.objects, recording["id"])
    display, size = index.display, (images[0].width, images[0].height)
    with open_recording(register.last_seen(store, recording).path) as container:
        codec = container.streams.video[
            [own.index for own in container.streams.video].index(index.stream)
        ].codec_context
        coded = codec.width, codec.height
    shown = display.width, display.height
    if index.damage or display.transpose ^ display.flip_x ^ display.flip_y:
        fault = "damaged" if index.damage else "mirrored"
        raise CasereelError(
            f"{origin}: {recording['name']} is {fault}, so CVAT does not show the frames that we do. "
            "Label images from `casereel labels next` instead."
        )
    if not as_stored and size in (shown, coded[:: -1 if display.transpose else 1]):
        return [image.resized(*shown) for image in images]
    if size != coded:
        raise CasereelError(
            f"{origin}: it is for another video. Its frames are {size[0]}×{size[1]}, "
            f"and those of {recording['name']} are {shown[0]}×{shown[1]}."
        )

    def turned(x: float, y: float) -> tuple[float, float]:
        x, y = (x / size[0], y / size[1])[:: -1 if display.transpose else 1]
        return (1 - x if display.flip_x else x) * shown[0], (1 - y if display.flip_y else y) * shown[1]

    return [image.moved(turned, *shown) for image in images]


def vouched_for(images: Sequence[Image], index: VideoIndex, interval_s: float) -> list[Image]:
    """Keyframes, and some frames between them. Nobody may have looked at an empty frame, or past the last keyframe."""
    last = max((image.frame or 0 for image in images if image.is_keyframe), default=len(index))
    taken, taken_s = [], -interval_s
    for image in images:
        frame = image.frame or 0
        if (
            image.shapes
            and frame <= last
            and (image.is_keyframe or index.start_s[frame] >= taken_s + interval_s - 1e-6)
        ):
            taken.append(image)
            taken_s = index.start_s[frame]
    return taken
