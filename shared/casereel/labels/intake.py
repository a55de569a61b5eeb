"""Bringing labels into a set: a round that is back from CVAT, a labelled video, or a dataset. All of it, or nothing."""

import hashlib
import os
import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import batched
from typing import Any

from casereel.cases import catalog, register
from casereel.cases.indexes import index_of
from casereel.labels import answers, sets, stills, videos
from casereel.labels.answers import Arrival, Options
from casereel.labels.dataset import Dataset, Image, Video
from casereel.labels.formats.yolo import subset_of
from casereel.labels.naming import assign_cases, conform, renamings
from casereel.labels.schema import Schema, require_sound
from casereel.labels.sets import LabelSet
from casereel.schema.errors import CasereelError, UsageError
from casereel.schema.names import plain, require_name
from casereel.store import keys
from casereel.store.store import Store

_OUR_NAME = re.compile(r"[0-9a-f]{12}_(\d{7}|[0-9a-f]{16})")
_MOST_IMPLIED_SHARE = 0.2


def take_in(store: Store, name: str, dataset: Dataset, options: Options, who: str, note: Callable[[str], None]) -> None:
    """A set that does not exist yet takes the dataset's schema."""
    renamed = renamings(options.rename, options.ignore)
    with sets.changing(store):
        labels = sets.load(store, name) if sets.exists(store, name) else _empty(name, dataset, renamed)
        dataset = conform(dataset, labels.schema, renamed)
        known, notes = {frame.image.stem: frame for frame in labels.frames}, dataset.notes
        returned, others, of_video = [], list[Image](), defaultdict[Video, list[Image]](list)
        for image in _vouched_for(dataset, options, notes):
            if frame := known.get(image.stem.rpartition("/")[2]):
                image = replace(_fitted(image, frame.image.width, frame.image.height, dataset), case=frame.image.case)
                returned.append(Arrival(image=image, known=frame))
            else:
                (of_video[image.video] if image.video else others).append(image)
        if labels.version and (lost := [own for own in others if _OUR_NAME.fullmatch(own.stem.rpartition("/")[2])]):
            notes.append(
                f"{dataset.origin}: {len(lost)} frames are of an erased case or another label set, and are left out."
            )
            others = [own for own in others if not _OUR_NAME.fullmatch(own.stem.rpartition("/")[2])]
        if options.pattern:
            assign_cases(replace(dataset, images=others), options.pattern)
        arrivals = [*answers.finished(returned, dataset, options, notes), *_stills(store, others, dataset, options)]
        for video, images in of_video.items():
            arrivals += _frames(store, video, images, dataset, options, notes)
        for arrival in arrivals:
            arrival.known = arrival.known or known.get(arrival.row["name"].removesuffix(".jpg"))
        if not (
            arrivals := [own for own in arrivals if not (own.known and own.known.checked and own.image.is_implied)]
        ):
            raise CasereelError(" ".join([*notes, f"{dataset.origin}: it has no labelled frame to take."]))
        options = options.model_copy(update={"test": _test_cases(labels, arrivals, dataset, options, notes)})
        change = answers.publish(store, labels, arrivals, dataset, options, who)
    if absent := [own for own in labels.schema.classes if own not in dataset.schema.classes]:
        notes.append(f"{dataset.origin}: it has no label {', '.join(absent)}, so it checks no frame for that.")
    for text in (*notes, change or f"{dataset.origin}: the label set has all this already."):
        note(text)


def _vouched_for(dataset: Dataset, options: Options, notes: list[str]) -> list[Image]:
    """In YOLO an image with no label file shows nothing. Many of those are where the labelling stopped."""
    if not (count := sum(image.is_implied for image in dataset.images)):
        return dataset.images
    is_unfinished = count > _MOST_IMPLIED_SHARE * len(dataset.images) and not options.all_checked
    fate = "are left out. If they show nothing, add --all-checked" if is_unfinished else "are taken to show nothing"
    notes.append(f"{dataset.origin}: {count} images have no label file, and {fate}.")
    return [image for image in dataset.images if not (is_unfinished and image.is_implied)]


def _test_cases(
    labels: LabelSet, arrivals: list[Arrival], dataset: Dataset, options: Options, notes: list[str]
) -> list[str]:
    """Those that are named, or else the new ones that lie wholly in the dataset's own test subset."""
    new = [own.image for own in arrivals if not own.known]
    if absent := [case for case in options.test if all(own.image.case != case for own in arrivals)]:
        raise UsageError(f"--test {absent[0]}: {dataset.origin} has no frame of that case.")
    tested, others = ({own.case or "" for own in new if (subset_of(own) == "test") == side} for side in (True, False))
    others |= {own.image.case or "" for own in labels.frames if not own.is_held_out}
    cases = options.test or sorted(tested - others)
    if cases and not options.test:
        notes.append(
            f"{dataset.origin}: its test subset has {', '.join(cases)[:300]}, and those are held out for testing."
        )
    if mixed := sorted(tested - set(cases)):
        notes.append(
            f"{dataset.origin}: its test images of {', '.join(mixed)[:300]} will be trained on. "
            "--test holds out whole cases."
        )
    if idle := sorted({own.case or "" for own in new} & labels.held_out.keys() - set(cases)):
        notes.append(
            f"{', '.join(idle)[:300]} is held out, so its new frames there will not be trained on. "
            "--test adds them to the test."
        )
    return cases


def _empty(name: str, dataset: Dataset, renamed: dict[str, str]) -> LabelSet:
    wishes = {plain(old): new for old, new in renamed.items()}
    classes = {new: kind for old, kind in dataset.schema.classes.items() if (new := wishes.get(plain(old), old))}
    schema = require_sound(Schema(classes=classes), dataset.origin)
    return LabelSet(
        name=require_name(name, "label set"), version=0, schema=schema, profile=None, frames=[], held_out={}
    )


def _fitted(image: Image, width: int, height: int, dataset: Dataset) -> Image:
    if image.width and (image.width, image.height) != (width, height):
        raise CasereelError(
            f"{dataset.origin}: it labels {image.name} at {image.width}×{image.height}, "
            f"and that image is {width}×{height}."
        )
    return image.resized(width, height)


def _frames(
    store: Store, video: Video, images: list[Image], dataset: Dataset, options: Options, notes: list[str]
) -> Iterator[Arrival]:
    if not any(image.shapes for image in images):
        return
    recording = videos.recording_of(store, video, options.case, dataset.origin)
    index, file = index_of(store.objects, recording["id"]), register.last_seen(store, recording)
    if (last := max(image.frame or 0 for image in images)) >= len(index):
        raise CasereelError(f"{dataset.origin}: it labels frame {last}, and {recording['name']} has {len(index)}.")
    taken = videos.vouched_for(images, index, options.interval_s)
    notes.append(
        f"{dataset.origin}: took {len(taken):,} of the {len(images):,} frames of {recording['name']}: labelled ones up "
        f"to the last keyframe, and between keyframes one in {options.interval_s:g} s (--interval)."
    )
    if index.display.flip_x and not index.display.transpose and not options.as_stored:
        notes.append(
            f"{recording['name']} is stored upside down. If CVAT showed it so, import this again with --as-stored."
        )
    by_frame = {
        image.frame or 0: image
        for image in taken and videos.displayed(store, recording, taken, dataset.origin, as_stored=options.as_stored)
    }
    case = catalog.case_of_recording(store, recording["id"])["case_id"]
    objects, parts = store.objects, batched(sorted(by_frame), 32, strict=False)
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        for kept in pool.map(lambda part: stills.keep(objects, recording["id"], file, part), parts):
            for frame, thumbnail in kept.items():
                name = stills.name_of(recording["id"], frame)
                row = {
                    "name": name,
                    "recording": recording["id"],
                    "frame": frame,
                    "time_s": float(index.start_s[frame]),
                }
                row |= {"picture": keys.still(keys.recording(recording["id"]), name), "thumbnail": thumbnail}
                yield Arrival(image=replace(by_frame[frame], case=case), row=row)


def _stills(store: Store, images: list[Image], dataset: Dataset, options: Options) -> list[Arrival]:
    for image in images:
        image.case = image.case or options.case
        if not image.case:
            raise CasereelError(
                f"{dataset.origin}: {image.name} is not a frame of this label set. To bring in a dataset, "
                "say which case each image is from, with --pattern '{case}_{frame}' or --case."
            )
    objects, homes = store.objects, {case: _home(store, case) for case in {image.case or "" for image in images}}

    def keep(image: Image) -> Arrival:
        if not image.picture:
            raise CasereelError(f"{dataset.origin}: the image {image.name} is missing.")
        picture = stills.decode(image.picture(), f"{dataset.origin}: {image.name}")
        image = _fitted(image, picture.shape[1], picture.shape[0], dataset)
        folder, place = homes[image.case or ""]
        name = f"{folder.rpartition('/')[2][:12]}_{hashlib.sha256(picture.data).hexdigest()[:16]}.jpg"
        objects.put(key := keys.still(folder, name), stills.encode(picture))
        row = {"name": name, "origin": image.name, "picture": key, "thumbnail": stills.thumbnail(picture)}
        return Arrival(image=image, row=row | place(image.frame))

    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return list(pool.map(keep, images, buffersize=32))


def _home(store: Store, case: str) -> tuple[str, Callable[[int | None], dict[str, Any]]]:
    """The folder of a case's stills, and the columns that place a frame in it."""
    row = store.row("SELECT key FROM cases WHERE case_id = ?", require_name(case, "case"))
    if row and len(members := catalog.members(store, row["key"])) == 1 and members[0]["width"]:
        recording, starts_s = members[0]["id"], index_of(store.objects, members[0]["id"]).start_s

        def place(frame: int | None) -> dict[str, Any]:
            time_s = float(starts_s[frame]) if frame is not None and frame < len(starts_s) else None
            return {"recording": recording, "frame": frame, "time_s": time_s}

        return keys.recording(recording), place
    store.insert(
        "outside_cases", {"name": case, "folder": keys.outside_case(secrets.token_hex(16))}, on_conflict="IGNORE"
    )
    ((folder,),) = store.rows("SELECT folder FROM outside_cases WHERE name = ?", case)
    return folder, lambda frame: {"outside": case, "frame": frame}
