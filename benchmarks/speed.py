"""Whole commands, side by side on the same cores: `speed.py [known] [no-b-frames] [clips]`. Run nothing beside it."""

import sys
from pathlib import Path
from statistics import median

from harness import CLIPS, MODEL, WORK, casereel, composed, fresh, measure, primed, sql, table

PEERS = Path(__file__).parent / "peers"
CLASSES = "grasper,bipolar,hook,scissors,clipper,irrigator,specimenbag"
# How many times as fast the default run should be, on each input.
TARGETS = {
    "Ultralytics predict": {"known": 10, "no-b-frames": 8},
    "tuned loop": {"known": 3, "no-b-frames": 2.5, "clips": 2},
    "tuned loop, every third frame": {"known": 2},
    "Ray Data": {"known": 3, "no-b-frames": 3},
}


def peer_model() -> Path:
    path = WORK / "peer-int8.xml"
    if not path.exists():
        measure(sys.executable, PEERS / "export_int8.py", MODEL, path, CLIPS[0])
    return path


def tuned_loop(videos: list[Path], stride: int) -> list[object]:
    return [PEERS / "tuned_loop.py", peer_model(), stride, WORK / f"loop-{stride}", CLASSES, *videos]


def compare(name: str, store: Path) -> None:
    videos = CLIPS if name == "clips" else [composed(name)]
    for video in videos:
        video.read_bytes()  # everyone finds it in the page cache

    def ours(*options: str) -> float:
        return casereel(fresh("timed", store), "run", *videos, "--model", MODEL, *options).seconds

    peers = {
        "Ultralytics predict": [PEERS / "ultralytics_predict.py", MODEL, "batch=4", *videos],
        "tuned loop": tuned_loop(videos, 1),
        "tuned loop, every third frame": tuned_loop(videos, 3),
        "Ray Data": [PEERS / "ray_data.py", peer_model(), *videos],
    }
    # The default runs between the peers, so that a machine whose speed drifts treats both alike.
    default_s, peer_s = [], {}
    for peer, command in peers.items():
        peer_s[peer] = measure(sys.executable, *command).seconds
        if peer == "tuned loop":
            int8_s = ours("--every-frame", "--precision", "int8")
        if peer != "tuned loop":
            default_s.append(ours())
    (run,) = sql(
        WORK / "timed",
        f"""SELECT any_value(precision) AS precision, sum(inferred_count) / sum(frame_count) AS share
            FROM (FROM runs ORDER BY run_id DESC LIMIT {len(videos)})""",
    )

    usual_s = median(default_s)
    rows = [
        (f"casereel, default (from {min(default_s):.1f} to {max(default_s):.1f})", round(usual_s, 1), None, None, "")
    ]
    for peer, seconds in peer_s.items():
        target = TARGETS[peer].get(name)
        verdict = "" if target is None else "met" if seconds / usual_s >= target else "MISSED"
        rows.append((peer, round(seconds, 1), round(seconds / usual_s, 2), target, verdict))
    verdict = "no slower than the tuned loop" if int8_s <= peer_s["tuned loop"] else "SLOWER than the tuned loop"
    rows.append(("casereel --every-frame --precision int8", round(int8_s, 1), None, None, verdict))
    title = f"{name}: the default ran in {run['precision']} and inferred {run['share']:.1%} of frames"
    table(title, ("command", "seconds", "default is × as fast", "target", ""), rows)


if __name__ == "__main__":
    primed_store, first_s = primed()
    print(f"A model's first run, with its conversion and precision check, on 64 s of 480p: {first_s:.1f} s")
    for chosen in sys.argv[1:] or ("known", "no-b-frames", "clips"):
        compare(chosen, primed_store)
