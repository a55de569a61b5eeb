"""Pages, statistics, reports and clips: `pages.py [watching] [cohorts] [clips]`. Run nothing beside it.

A long case is a minute's video and detections, repeated. The large stores hold replicated results.
"""

import json
import random
import sys
import time
from pathlib import Path
from statistics import median

import imageio_ffmpeg

from casereel.store.store import Store
from harness import MODEL, ROOT, SHARED, WORK, casereel, composed, fresh, joined, measure, primed, table
from scale import repeat
from service import add_sheet, replicate, timed

sys.path.append(str(ROOT / "tests"))
from browser import Visitor, chromium
from servers import Service

FFMPEG = imageio_ffmpeg.get_ffmpeg_exe()
RECORDINGS = {  # how it is encoded, and its minutes
    "h264-720p-2M": ("-s 1280x720 -c:v libx264 -preset veryfast -b:v 2M -g 30", 240),
    "hevc-1080p-1M": ("-c:v libx265 -preset ultrafast -b:v 1M -g 30", 240),
    "hevc-1080p-20M": ("-c:v libx265 -preset ultrafast -b:v 20M -g 30", 5),
}
SHOWN = "() => document.getElementById('loading').hidden && document.querySelector('video').readyState >= 2"


def long_cases() -> Path:
    store = WORK / "long-cases"
    if not (done := WORK / "long-cases.done").exists():
        fresh(store.name, primed()[0])
        for name, (options, copies) in RECORDINGS.items():
            if not (minute := WORK / f"{name}.mp4").exists():
                measure(FFMPEG, "-i", composed("known"), "-t", 60, "-an", *options.split(), minute)
            casereel(store, "run", minute, "--model", MODEL)
            with Store(store) as opened:
                repeat(opened, minute, copies)
        done.touch()
    return store


def watching() -> None:
    rows, rng = [], random.Random(0)
    with Service(long_cases(), model=None, holder=str(time.time())) as service, chromium() as browser:
        page = Visitor(browser, service.url).sign_in(service.token)
        for name, (_, copies) in RECORDINGS.items():
            usable_s, first_s, seeks_s = [], [], []
            for _ in range(3):
                page.goto("/sql")
                started = time.perf_counter()
                page.goto(f"/cases/{name}-x{copies}", wait_until="commit")
                page.wait_for_function("() => document.querySelector('.bout')")
                usable_s.append(time.perf_counter() - started)
                page.wait_for_function(SHOWN)
                first_s.append(time.perf_counter() - started)
            scale = page.locator("#lanes .ticks").bounding_box()
            for _ in range(15):
                time.sleep(1)
                started = time.perf_counter()
                page.mouse.click(scale["x"] + rng.uniform(0.01, 0.99) * scale["width"], scale["y"] + 5)
                page.wait_for_function(SHOWN)
                seeks_s.append(time.perf_counter() - started)
            figures = usable_s[0], median(usable_s), median(first_s), median(seeks_s), max(seeks_s)
            rows.append((name, copies, page.locator(".bout").count(), *(round(one, 2) for one in figures)))
    columns = ("recording", "minutes", "bouts", "usable, first time", "usable", "with picture", "seek", "worst seek")
    table("The case page, in seconds. The target is 1.", columns, rows)


def cohorts() -> None:
    figures: dict[str, list[float]] = {}
    for count in (1000, 10_000):
        casereel(store := fresh("cohort"), "import", "detections", SHARED / "data" / "detections")
        with Store(store) as opened:
            replicate(opened, count)
        found = {"import cases": add_sheet(store)}
        report = ("report", "--by", "surgeon", "--order-by", "date", "--out", WORK / "report.html")
        for name, line in {
            "report": report,
            "export to XLSX": ("export", "--out", WORK / "cases.xlsx"),
            "export to Parquet": ("export", "--out", WORK / "cases.parquet"),
            "correlate": ("correlate", "unlabelled_pct", "swap_count", "--control", "duration_s"),
        }.items():
            found[name] = median(casereel(store, *line).seconds for _ in range(3))
        peer = (sys.executable, Path(__file__).parent / "peers" / "notebook.py", WORK / "cases.parquet")
        found["peer: pandas and pingouin"] = median(measure(*peer).seconds for _ in range(3))
        found["peer: pandas to XLSX"] = median(measure(*peer, WORK / "peer.xlsx").seconds for _ in range(3))
        with Service(store, model=None) as service, chromium() as browser:
            page = Visitor(browser, service.url).sign_in(service.token)
            for path in ("/?sort=-swap_count&search=77", "/cases/case-00077", "/cohort?group_by=surgeon&order_by=date"):
                found[f"page {path}"] = median(timed(page.goto, path) for _ in range(3))
            body = json.dumps({"group_by": ["surgeon"], "order_by": "date"})
            post = service.http.build_request(
                "POST", "/v1/report", content=body, headers={"Content-Type": "application/json"}
            )
            found["POST /v1/report"] = median(timed(service.http.send, post) for _ in range(3))
        for name, seconds in found.items():
            figures.setdefault(name, []).append(round(seconds, 2))
    table(
        "Cohorts, in seconds", ("what", "1,000 cases", "10,000 cases"), [(name, *own) for name, own in figures.items()]
    )


def clips() -> None:
    video, out = joined(WORK / "hevc-1080p-20M.mp4", 5), WORK / "clip.mp4"
    line = ("clip", video.stem, "--from", 100, "--to", 130, "--out", out)
    peer = "-t 30 -an -map_metadata -1 -c:v libx264 -preset veryfast -crf 21 -y"
    rows = [
        ("casereel clip", casereel(long_cases(), *line).seconds),
        ("with --overlay", casereel(long_cases(), *line, "--overlay").seconds),
        ("ffmpeg, with the same encoder", measure(FFMPEG, "-ss", 100, "-i", video, *peer.split(), out).seconds),
    ]
    table("A clip of 30 s of 1080p HEVC", ("command", "seconds"), [(name, round(one, 1)) for name, one in rows])


if __name__ == "__main__":
    long_cases()
    for chosen in sys.argv[1:] or ("watching", "cohorts", "clips"):
        globals()[chosen]()
    for name, (_, copies) in RECORDINGS.items():  # 6 GB, which the other benchmarks need
        (WORK / f"{name}-x{copies}.mp4").unlink()
    (WORK / "long-cases.done").unlink()
