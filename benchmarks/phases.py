"""Phases: `phases.py [pictures] [features] [long] [study]`. Run nothing beside it. It fetches dinov2-small."""

import json
import sys
import time
from pathlib import Path

import av
import cv2
import numpy as np
import pyarrow as pa

from casereel.pipeline import phase_models
from casereel.store import keys
from casereel.store.parquet import get_table, put_table
from casereel.store.store import Store
from harness import CLIPS, SHARED, WORK, ask, call, casereel, composed, fresh, joined, measure, sql, table

PEER = Path(__file__).parent / "peers" / "ffmpeg_transformers.py"
FIGURES = ("accuracy", "balanced_accuracy", "macro_f1")


def with_backbone() -> Path:
    if not (store := WORK / "backbone").exists():
        call(draft := fresh("backbone-draft"), "backbone", "fetch")
        draft.rename(store)
    return store


def backbone_files() -> Path:
    with Store(with_backbone()) as store:
        (weights := fresh("weights")).mkdir()
        for file in ("config.json", "model.safetensors"):
            name = phase_models.backbone(store, None)["name"]
            (weights / file).write_bytes(store.objects.get(keys.backbone(name, file)))
    return weights


def operations() -> Path:
    """A video for each operation, with a second for each of its stills in order, and its phases from Cholec80."""
    if (folder := WORK / "operations").exists():
        return folder
    (draft := fresh("operations-draft")).mkdir()
    for number in range(1, 9):
        stills = sorted((SHARED / "data" / "stills" / "JPEGImages").glob(f"v{number:02}_*"))
        rows = (SHARED / "data" / "cholec80" / "truth" / f"video{66 + number}-phase.txt").read_text().splitlines()
        phases = [row.split()[-1] for row in rows if row[:1].isdigit()]
        with av.open(draft / f"v{number:02}.mp4", "w") as container:
            stream = container.add_stream(
                "libx264", 1, {"crf": "14", "g": "1", "preset": "veryfast"}, width=596, height=334
            )
            for path in stills:
                picture = cv2.resize(cv2.imread(str(path)), (596, 334))
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="bgr24")))
            container.mux(stream.encode())
        seconds = (min(int(path.stem.partition("_")[2]) // 25, len(phases) - 1) for path in stills)
        (draft / f"v{number:02}.txt").write_text(
            "".join(f"{25 * at}\t{phases[own]}\n" for at, own in enumerate(seconds))
        )
    return draft.rename(folder)


def learned() -> Path:
    """A store with those operations, and the offline model `stills`."""
    if not (store := WORK / "phases").exists():
        call(draft := fresh("phases-draft", with_backbone()), "run", operations(), "--phases", "cholecystectomy")
        call(draft, "import", "phases", operations(), "--workflow", "cholecystectomy")
        call(draft, "phases", "train", "--test", "v07,v08", "--name", "stills")
        draft.rename(store)
    return store


def pictures() -> None:
    store, rows = fresh("phases-tried", learned()), []
    call(store, "phases", "train", "--test", "v07,v08", "--name", "causal", "--causal")
    with Store(store) as opened:
        for name in ("stills", "causal"):
            model, majority = phase_models.require(opened, "phases", name)["scores"]
            rows.append((name, *(model[key] for key in FIGURES)))
    table(
        "Learned on v01 to v06, scored on v07 and v08",
        ("model", *FIGURES),
        [*rows, ("majority", *map(majority.get, FIGURES))],
    )
    call(store, "run", *CLIPS, "--phases", "stills")
    found = sql(store, "SELECT case_id, label, end_s - start_s AS seconds, confidence FROM phases WHERE NOT reviewed")
    table("Real clips", list(found[0]), [list(row.values()) for row in found])


def extraction() -> None:
    rows, weights = [], backbone_files()
    for title, video in (("1080p, 2 minutes", joined(composed("minute"), 2)), ("480p, real", joined(CLIPS[0], 4))):
        ours = casereel(fresh("phases-timed", learned()), "run", video, "--phases", "stills").seconds
        theirs = measure(sys.executable, PEER, weights, video).seconds
        rows.append((title, round(ours, 1), round(theirs, 1), round(theirs / ours, 2)))
    table(
        "Features, in seconds. Ours includes the phases.",
        ("video", "casereel", "FFmpeg and transformers", "ratio"),
        rows,
    )


def long_case() -> None:
    """Its features are those of the stills, repeated."""
    store, video = fresh("phases-long", learned()), joined(tiny(), 1440)
    call(store, "run", video, "--phases", "cholecystectomy")
    with Store(store) as opened:
        name = phase_models.backbone(opened, None)["name"]
        short, long = (
            opened.rows("SELECT id FROM recordings WHERE name = ?", own)[0][0] for own in ("v03.mp4", video.name)
        )
        rows = get_table(opened.objects, keys.features(short, name))["values"].take(np.arange(14_400) * 472 // 14_400)
        put_table(opened.objects, keys.features(long, name), pa.table({"time_s": np.arange(14_400.0), "values": rows}))
    seconds = [
        casereel(fresh("phases-timed", store), "resmooth", video.stem, "--phases", "stills").seconds for _ in range(3)
    ]
    (found,) = sql(
        WORK / "phases-timed",
        f"SELECT count(*) AS segments, max(end_s) AS end_s FROM phases WHERE case_id = '{video.stem}'",
    )
    table("From the features of 4 hours", ("seconds", *found), [(round(own, 2), *found.values()) for own in seconds])


def tiny() -> Path:
    """Ten seconds at 30 frames a second."""
    with av.open(path := WORK / "tiny.mp4", "w") as container:
        stream = container.add_stream("libx264", 30, {"bf": "0", "g": "30"}, width=64, height=48)
        for number in range(300):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), number % 256, np.uint8))))
        container.mux(stream.encode())
    return path


def study() -> None:
    """Real timelines, and simulated features."""
    rows, store = [], fresh("study")
    for name, options in (("none", ("0",)), ("shift", ("0.6",)), ("shuffled", ("0", "--shuffle-labels", "--folds", 2))):
        started = time.perf_counter()
        line = "study", "--labels", SHARED / "data" / "multibypass140", "--every", 10, "--updates", 500
        found = ask(store, *line, "--out", WORK / f"study-{name}.html", "--simulate", *options)
        (WORK / f"study-{name}.json").write_text(json.dumps(found))
        for level in ("phase", "step"):
            scores, own = found[level]["scores"], found[level]
            figures = [scores[arm]["macro_f1"]["mean"] for arm in scores] + [scores["global"]["kappa"]["mean"]]
            retention = [f"{row['retention']['value']:.3f}" for row in own["left_out"]]
            restored = [f"{curve['points'][-1]['retention']['value']:.3f}" for curve in own["curves"]]
            needed = [str(curve["enough"]) for curve in own["curves"]]
            rows.append(
                (
                    name,
                    level,
                    *figures,
                    *map(" ".join, (retention, restored, needed)),
                    round(time.perf_counter() - started),
                )
            )
    columns = (
        "global F1",
        "majority F1",
        "kappa",
        "retention: Bern, Strasbourg, both",
        "with 32 local",
        "needed",
        "seconds",
    )
    table("The study, on simulated features", ("study", "level", *columns), rows)


if __name__ == "__main__":
    jobs = {"pictures": pictures, "features": extraction, "long": long_case, "study": study}
    for job in [jobs[name] for name in sys.argv[1:] or jobs]:
        job()
