"""Random access to a recording's pictures that decodes no more than they need."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager

import av
from av.codec.hwaccel import HWAccel

from casereel.schema.boxes import Picture
from casereel.schema.readable import Readable
from casereel.video.cursor import Cursor
from casereel.video.index import VideoIndex
from casereel.video.picture import Painter

_MOST_THREADS = 8  # each holds a frame back


class Reader:
    """Two cursors, so that one can look at the next keyframe while the other waits in the group before it."""

    def __init__(
        self,
        path: Readable,
        index: VideoIndex,
        size: tuple[int, int],
        *,
        for_people: bool = False,
        painter: Painter | None = None,
        hardware: HWAccel | None = None,
    ) -> None:
        """Pictures `for_people` are read in order, on several cores, and scaled in the quickest way."""
        self.index = index
        self._painter = painter or Painter(index.display, *size, is_exact=not for_people)
        threads = min(os.process_cpu_count() or 1, _MOST_THREADS) if for_people else 1
        self._cursors = [Cursor(path, index, threads, hardware), Cursor(path, index, threads, hardware)]
        self._beside: Callable[[int, av.VideoFrame], None] | None = None
        self.begin(())

    @contextmanager
    def also(self, numbers: Container[int], size: tuple[int, int]) -> Iterator[dict[int, Picture]]:
        """Gathers these frames in another size, as they are decoded for those who ask for them."""
        found, painter = dict[int, Picture](), Painter(self.index.display, *size, is_exact=False)
        self._beside = lambda number, frame: found.update({number: painter.paint(frame)} if number in numbers else {})
        try:
            yield found
        finally:
            self._beside = None

    def begin(self, wanted: Iterable[int], *, in_order: bool = False) -> None:
        """Name the frames that may be asked for. Decoders start afresh, so earlier reads cannot change a picture."""
        self._wanted, self._floor = set(wanted), 0
        self._held: dict[int, Picture] = {}
        for cursor in self._cursors:
            cursor.reset(nudging=not in_order)

    def narrow(self, frames: Sequence[int]) -> None:
        """Promise to ask for no others between the first and the last of these."""
        self._wanted -= set(range(frames[0], frames[-1])) - set(frames)

    def release(self, before: int) -> None:
        """Promise not to ask for earlier frames. Wanted frames that were decoded on the way are held until then."""
        self._floor = before
        self._held = {number: frame for number, frame in self._held.items() if number >= before}

    def picture(self, number: int) -> Picture | None:
        """None if the frame cannot be decoded. Each can be asked for once."""
        if number not in self._held:
            cursor = self._cursor_in(self.index.group_of(number))
            for decoded, frame in cursor.decode_to(number, self._wanted):
                if decoded >= self._floor and decoded not in self._held:
                    # Scaling at once is cheaper than holding the full frame, even if the picture is never asked for.
                    self._held[decoded] = self._painter.paint(frame)
                    if self._beside:
                        self._beside(decoded, frame)
            if cursor.hardware and number not in self._held:  # the card may be short of memory
                cursor.hardware = None
                cursor.reset()
                return self.picture(number)
        return self._held.pop(number, None)

    def pictures(self, numbers: Sequence[int]) -> Iterator[tuple[int, Picture]]:
        """Those of these frames that can be decoded. `numbers` must rise."""
        self.begin(numbers, in_order=True)
        for number in numbers:
            self.release(number)
            if (picture := self.picture(number)) is not None:
                yield number, picture

    def close(self) -> None:
        for cursor in self._cursors:
            cursor.close()

    def _cursor_in(self, group: int) -> Cursor:
        packet = self.index.groups["packet"][group]
        if reached := [cursor for cursor in self._cursors if cursor.can_go_on_from(packet)]:
            cursor = max(reached, key=lambda cursor: cursor.next_packet)
        else:
            cursor = self._cursors[0]
            cursor.seek(group)
        self._cursors.sort(key=lambda other: other is cursor)
        return cursor
