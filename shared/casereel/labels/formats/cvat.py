"""Reading "CVAT for images" and "CVAT for video", of a job, a task or a project."""

import re
from collections import Counter
from dataclasses import dataclass, field
from html import unescape
from xml.etree.ElementTree import Element, iterparse

from casereel.labels.dataset import Dataset, Image, Video, paired, safe_name
from casereel.labels.formats.cvat_shapes import OTHERS, OUTLINES, Track, on_image
from casereel.labels.formats.tree import Tree, refuse_entities
from casereel.labels.schema import Kind, Schema
from casereel.schema import defaults

SKELETON_SUFFIX = " keypoints"  # a label is a rectangle or a skeleton, so a class with both needs two
SKIP_TAG = "skip this frame"
_SIDES = ("width", "height")


@dataclass(kw_only=True)
class _Task:
    video: Video | None
    frames: range
    size: tuple[int, int] | None
    subset: str | None
    offset: int = 0  # a project numbers its tasks' frames on from each other
    folder: str = ""
    images: dict[int, Image] = field(default_factory=dict)


def read(tree: Tree, name: str) -> Dataset:
    with tree.parsing(name, "CVAT XML") as file:
        refuse_entities(tree.head(name))
        reader, depth = _Reader(tree, tree.where(name)), 0
        for event, element in iterparse(file, ("start", "end")):
            depth += 1 if event == "start" else -1
            if depth > 50:
                raise RecursionError
            if event == "end" and depth == 1 and element.tag in ("meta", "image", "track"):
                getattr(reader, element.tag)(element)
                element.clear()
        return reader.dataset()


class _Reader:
    def __init__(self, tree: Tree, origin: str) -> None:
        self._tree, self._origin = tree, origin
        self._classes: dict[str, Kind] = {}
        self._tasks: dict[str | None, _Task] = {}
        self._images: list[Image] = []
        self._tracks: list[Track] = []
        self._remarks: Counter[str] = Counter()
        self._is_from_cvat = False

    def meta(self, meta: Element) -> None:
        self._is_from_cvat = meta.find("dumped") is not None
        labels = meta.findall(".//labels/label")
        for label in labels:
            name = label.findtext("name", "").strip()
            if name and label.find("parent") is None and label.findtext("type") != "tag":
                points = [own.findtext("name", "") for own in labels if own.findtext("parent", "").strip() == name]
                if points or self._class(name) not in self._classes:
                    self._classes[self._class(name)] = Kind(keypoints=points, skeleton=_edges(label, points))
        offsets: Counter[str | None] = Counter()
        for element in meta.findall("project/tasks/task") or meta.findall("task") or meta.findall("job"):
            task = self._tasks[element.findtext("id")] = _task(element, meta)
            task.offset = offsets[task.subset]
            offsets[task.subset] += task.frames.start + task.frames.step * len(task.frames)
        videos = [(key, task, task.video) for key, task in self._tasks.items() if task.video]
        names = Counter(video.task for *_, video in videos)
        for key, task, video in videos if len(videos) > 1 else ():
            task.folder = safe_name(video.task.replace("/", "_")) + f"-{key}" * (names[video.task] > 1) + "/"

    def image(self, element: Element) -> None:
        task, name = self._task_of(element.get("task_id")), element.attrib["name"]
        width, height = (int(float(element.attrib[side])) for side in ("width", "height"))
        image = Image(name=name, width=width, height=height, subset=element.get("subset"))
        if task and task.video:
            frame = int(element.attrib["id"])
            image = self._frame(task, frame - task.offset * (frame - task.offset in task.frames), (width, height))
        else:
            image.name += ".jpg" * bool(re.fullmatch(r"frame_\d+", name))
            image.picture = self._tree.loader(f"{image.subset or 'images'}/{name}", name)
            self._images.append(image)
        for child in element:
            label = self._class(child.get("label", "").strip())
            if child.tag == "tag":
                image.is_skipped |= label == SKIP_TAG
            elif self._is_readable(child.tag, label):
                image.shapes += filter(None, [on_image(child, label)])
            elif label:
                image.unread |= {label}

    def track(self, element: Element) -> None:
        label = self._class(element.attrib["label"].strip())
        track = Track(element, label, self._classes.get(label, Kind()).keypoints)
        if track.listed:
            self._tracks.append(track)

    def dataset(self) -> Dataset:
        self._place_tracks()
        images = self._images + [task.images[frame] for task in self._tasks.values() for frame in sorted(task.images)]
        points: dict[str, dict[str, None]] = {name: dict.fromkeys(own.keypoints) for name, own in self._classes.items()}
        for image in images:
            image.shapes = paired(image.shapes)
            for shape in image.shapes:
                points.setdefault(shape.label, {}).update(dict.fromkeys(shape.points))
        classes = {
            name: Kind(keypoints=list(own), skeleton=self._classes.get(name, Kind()).skeleton)
            for name, own in points.items()
        }
        return Dataset(
            origin=self._origin,
            schema=Schema(classes=classes),
            images=images,
            lists_classes=bool(self._classes),
            is_from_cvat=self._is_from_cvat,
            remarks=self._remarks,
        )

    def _place_tracks(self) -> None:
        placed = []
        for track in self._tracks:
            task = self._task_of(track.task)
            if not task or not task.video or not task.size:
                raise ValueError('it has tracks, and names no video or size. Export it as "CVAT for images"')
            shift = task.offset * (track.listed[0] >= task.offset + task.frames.start)
            frames = range(task.frames.start + shift, task.frames.stop + shift, task.frames.step)
            if track.listed[0] not in frames:
                raise ValueError(f"a track of {track.label} starts on frame {track.listed[0]}, which its task lacks")
            placed.append((track, task, track.extent(frames), shift))
        unlisted = [task for task in self._tasks.values() if task.video and task.size and not task.images]
        if sum(len(task.frames) for task in unlisted) > defaults.MAX_LABELLED_IMAGES:
            raise ValueError(f"it is past the limit of {defaults.MAX_LABELLED_IMAGES:,} frames")
        if sum(len(frames) for _, _, frames, _ in placed) > defaults.MAX_SHAPES:
            raise ValueError(f"its tracks are past the limit of {defaults.MAX_SHAPES:,} shapes")
        for task in unlisted:
            for frame in task.frames:
                self._frame(task, frame)
        for track, task, frames, shift in placed:
            is_readable = all(self._is_readable(kind, track.label) for kind in track.kinds or ["skeleton"])
            for frame, shape, is_keyframe in track.shapes(frames, shift):
                image = self._frame(task, frame)
                image.is_keyframe |= is_keyframe
                if shape and is_readable:
                    image.shapes.append(shape)
                elif shape:
                    image.unread |= {track.label}

    def _frame(self, task: _Task, frame: int, size: tuple[int, int] | None = None) -> Image:
        if frame not in task.images:
            width, height = size or task.size or (0, 0)
            image = Image(name=f"{task.folder}frame_{frame:06}.jpg", width=width, height=height, subset=task.subset)
            image.video, image.frame = task.video, frame
            image.picture = self._tree.loader(f"{task.subset or 'images'}/frame_{frame + task.offset:06}")
            task.images[frame] = image
        return task.images[frame]

    def _is_readable(self, kind: str, label: str) -> bool:
        if not label:
            self._remarks["shapes without a label were left out"] += 1
        elif kind in OTHERS:
            self._remarks[f"{kind} shapes give no box, and were left out"] += 1
        elif kind in OUTLINES and kind != "box":
            self._remarks[f"{kind} shapes became the boxes around them"] += 1
        return bool(label) and kind in (*OUTLINES, "skeleton")

    def _task_of(self, key: str | None) -> _Task | None:
        return self._tasks.get(key) if len(self._tasks) != 1 else next(iter(self._tasks.values()))

    @staticmethod
    def _class(label: str) -> str:
        return label.removesuffix(SKELETON_SUFFIX)


def _task(element: Element, meta: Element) -> _Task:
    step = re.search(r"step\s*=\s*(\d+)", element.findtext("frame_filter") or "")
    first, last = (int(element.findtext(name) or 0) for name in ("start_frame", "stop_frame"))
    last = last or first + max(int(element.findtext("size") or 0) - 1, 0)
    frames = range(first, last + 1, int(step[1]) if step else 1)
    sides = [element.findtext(f"original_size/{side}") or meta.findtext(f"original_size/{side}") for side in _SIDES]
    size = (int(sides[0]), int(sides[1])) if sides[0] and sides[1] else None
    source = element.findtext("source") or meta.findtext("source") or None
    video = Video(task=element.findtext("name") or "task", source=source, last_frame=last, step=frames.step)
    is_video = element.findtext("mode", "interpolation" if size else "") == "interpolation"
    return _Task(video=video if is_video else None, frames=frames, size=size, subset=element.findtext("subset") or None)


def _edges(label: Element, points: list[str]) -> list[list[str]]:
    """The skeleton is drawn in SVG, whose circles name the points."""
    parts = [dict(re.findall(r'([\w-]{1,40})="([^"]*)"', tag)) for tag in label.findtext("svg", "").split("<")]
    names = {
        part["data-node-id"]: unescape(part.get("data-label-name", "")) for part in parts if "data-node-id" in part
    }
    ends = ([names.get(part.get(end, ""), "") for end in ("data-node-from", "data-node-to")] for part in parts)
    return [edge for edge in ends if set(edge) <= set(points)]
