"""Does speed change the answer? The default run against `--every-frame --precision fp32`, pooled by time."""

import csv
import sys
from pathlib import Path

import numpy as np

from harness import CLIPS, MODEL, WORK, casereel, composed, fresh, measure, primed, profile, sql, table
from speed import tuned_loop

SETS = {"clips": CLIPS, "known": [composed("known")], "unseen": [composed("unseen")]}
CASES = {name: [video.stem for video in videos] for name, videos in SETS.items()}
POOLED = [case for cases in CASES.values() for case in cases]


def analyse(store: Path, *options: str) -> Path:
    for name, videos in SETS.items():
        casereel(store, "run", *videos, "--model", MODEL, "--profile", profile(grasper_works=name != "clips"), *options)
    return store


def third_frame_loop() -> Path:
    store = fresh("third")
    for name, videos in SETS.items():
        tables = [WORK / "loop-3" / f"{video.stem}.csv" for video in videos]
        if not all(path.exists() for path in tables):
            measure(sys.executable, *tuned_loop(videos, 3))
        casereel(store, "import", "detections", *tables, "--profile", profile(grasper_works=name != "clips"))
    return store


def labels(store: Path, threshold: float, like: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each case's label at the middle of each of the frames in `like`, after `resmooth`."""
    for name, cases in CASES.items():
        casereel(store, "resmooth", *cases, "--profile", profile(grasper_works=name != "clips", threshold=threshold))
    query = (
        "SELECT case_id, list(start_s ORDER BY start_s) AS s, list(label ORDER BY start_s) AS l FROM bouts GROUP BY 1"
    )
    bouts = {row["case_id"]: row for row in sql(store, query)}
    return {case: np.array(bouts[case]["l"])[np.searchsorted(bouts[case]["s"], like[case]) - 1] for case in POOLED}


def truth(case: str, count: int) -> np.ndarray:
    names = np.full(count, "", object)
    with (WORK / f"{case}.truth.csv").open() as file:
        for row in csv.DictReader(file):
            names[int(row["start_frame"]) : int(row["end_frame"])] = row["label"]
    return names


def main() -> None:
    # The reference takes minutes, so its store is kept, and a later run finds it finished.
    every = analyse(WORK / "every-frame", "--every-frame", "--precision", "fp32")
    others = {"default": analyse(fresh("default", primed()[0])), "loop, every third frame": third_frame_loop()}
    frames = sql(every, "SELECT case_id, list(time_s ORDER BY time_s) AS t FROM frames GROUP BY 1")
    step_s = {row["case_id"]: row["t"][1] for row in frames}
    middles = {row["case_id"]: np.array(row["t"]) + row["t"][1] / 2 for row in frames}

    def pct(flags: dict[str, np.ndarray], cases: list[str]) -> float:
        total_s = sum(len(flags[case]) * step_s[case] for case in cases)
        return round(100 * float(sum(flags[case].sum() * step_s[case] for case in cases)) / total_s, 2)

    stores = {"every frame, FP32": every} | others
    found = {(name, level): labels(stores[name], level, middles) for level in (0.15, 0.5, 0.25) for name in stores}
    for title, cases in {"pooled": POOLED, **CASES}.items():
        rows, composed_cases = [], [case for case in cases if case in ("known", "unseen")]
        for name, store in stores.items():
            own = found[name, 0.25]
            agreement = [
                pct(
                    {case: found[name, level][case] == found["every frame, FP32", level][case] for case in cases}, cases
                )
                for level in (0.25, 0.15, 0.5)
            ]
            right = {
                case: np.where(np.isin(own[case], ("unlabelled", "transition")), "", own[case])
                == truth(case, len(own[case]))
                for case in composed_cases
            }
            swaps = sum(row["swap_count"] for row in sql(store, "FROM case_metrics") if row["case_id"] in cases)
            coverage = pct({case: own[case] != "unlabelled" for case in cases}, cases)
            rows.append((name, *agreement, coverage, swaps, pct(right, composed_cases) if right else None))
        table(title, ("run", "same label %", "at 0.15", "at 0.5", "coverage %", "swaps", "accuracy %"), rows)


if __name__ == "__main__":
    main()
