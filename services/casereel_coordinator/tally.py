"""Counts of what the coordinator has done since it started."""

import threading
import time
from collections import deque

_WINDOW_S = 20


class Tally:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts = dict.fromkeys(("frames", "finished", "failures", "retries"), 0)
        self._history: deque[tuple[float, int]] = deque()

    def count(self, name: str, amount: int = 1) -> None:
        with self._lock:
            self._counts[name] += amount

    def report(self) -> dict[str, float]:
        with self._lock:
            self._history.append((now := time.monotonic(), self._counts["frames"]))
            while self._history[0][0] < now - _WINDOW_S:
                self._history.popleft()
            then, frames = self._history[0]
            return {**self._counts, "frames_per_s": round((self._counts["frames"] - frames) / max(now - then, 1), 1)}
