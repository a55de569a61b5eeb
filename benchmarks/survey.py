"""Every command, route and page, on a small store and a large one: `survey.py [WORD...]`. Run nothing beside it.

The baseline is what a person waits for gladly: 0.1 s for a route, and 1 s for a page or a command. Those that run a
model or move a whole store have a longer one, or a benchmark of their own. With words, only what has one is timed.
"""

import argparse
import json
import re
import shlex
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import product
from pathlib import Path

from casereel.store.store import Store
from casereel_cli.arguments import parser
from harness import CLIPS, MODEL, ROOT, SHARED, WORK, call, casereel, fresh, joined, primed, sql, table
from phases import backbone_files
from recordings import short_clips
from scale import repeat
from service import add_sheet, replicate, timed
from surveyed import COMMANDS, ELSEWHERE, IN_A_NEW_STORE, PAGES, ROUTES

sys.path.append(str(ROOT / "tests"))
from boards import board_film
from browser import Visitor, chromium
from servers import Service


def stores() -> dict[str, tuple[Path, str]]:
    """With the name of each one's CASE. The large one has 10,000 cases, which are replicated results."""
    small, large, other = WORK / "survey-small", WORK / "survey-large", joined(CLIPS[5], 1, 4)
    if not (WORK / "survey.done").exists():
        call(fresh(small.name, primed()[0]), "run", CLIPS[4], other, "--model", MODEL)
        call(small, "import", "detections", *sorted((SHARED / "data" / "detections").glob("*.csv"))[:4])
        for case in sql(small, "SELECT case_id, duration_s FROM cases"):
            call(small, "import", "phases", phases_of(**case), "--workflow", "cholecystectomy")
        with Store(fresh(large.name, small)) as store:
            replicate(store, 10_000 + len(store.rows("SELECT 1 FROM runs")) - len(store.rows("SELECT 1 FROM cases")))
            repeat(store, CLIPS[4], 450)
        for store in (small, large):
            add_sheet(store)
        (WORK / "survey.done").touch()
    return {"small": (small, CLIPS[4].stem), "large": (large, f"{CLIPS[4].stem}-x450")}


def phases_of(case_id: str, duration_s: float) -> Path:
    rows = (f"{duration_s * at / 7:.2f},{duration_s * (at + 1) / 7:.2f},{at}\n" for at in range(7))
    (folder := WORK / "survey-files").mkdir(exist_ok=True)
    (path := folder / f"{case_id}.csv").write_text("start,end,phase\n" + "".join(rows))
    return path


def words_for(store: Path, case: str) -> dict[str, object]:
    (folder := fresh("survey-out")).mkdir()
    (whole,) = sql(store, f"SELECT case_id, duration_s FROM cases WHERE case_id = '{case}'")
    ids = [row["case_id"] for row in sql(store, "SELECT case_id FROM cases")]
    stretch = {"level": "phase", "label": "access", "start_s": 0, "end_s": 9}
    files = {
        "TIMELINE": (
            f"{case}.csv",
            "start_s,end_s,label\n"
            + "".join(f"{at},{at + 9},hook\n" for at in range(0, int(whole["duration_s"]) - 9, 20)),
        ),
        "SHEET": ("sheet.csv", "case_id,grade\n" + "".join(f"{name},{at % 4}\n" for at, name in enumerate(ids))),
        "PROFILE": ("profile.toml", "[timeline]\nthreshold = 0.3\n"),
        "KINDS": ("kinds.csv", "id,kind\n1,1\n"),
        "PHASE_LABELS": (
            "phases.json",
            json.dumps({"video": "spare3", "workflow": {"phases": ["access"]}, "stretches": [stretch]}),
        ),
    }
    for name, text in files.values():
        (folder / name).write_text(text)
    words = {word: folder / name for word, (name, _) in files.items()}
    words |= {word: folder / word.lower() for word in ("OUT", "OUT2", "ROUND", "BACKUP", "SMOOTHED")}
    for word, side, numbers in (
        ("FIT_TRUTH", "truth", range(51, 66)),
        ("FIT_PREDICTED", "predicted", range(51, 66)),
        ("UNFITTED", "predicted", range(66, 81)),
    ):
        words[word] = folder / word
        words[word].mkdir()
        for number in numbers:
            (SHARED / "data" / "cholec80" / side / f"video{number}-phase.txt").copy_into(words[word])
    tables = sorted((SHARED / "data" / "detections").glob("*.csv"))
    words |= {name.upper(): SHARED / "data" / "cholec80" / name for name in ("truth", "predicted")}
    words |= {"DETECTIONS": tables[4], "PHASES": phases_of(**whole)}
    words |= {"BOARD": board_film(folder / "board.mp4"), "WEIGHTS": backbone_files()}
    MODEL.copy(words["WEIGHTS"] / "yolov8n.pt")
    for number in range(1, 4):  # to be erased. A replica would take its original's objects with it.
        rows = "".join(f"{at / 5},hook,0.9,0,0,9,{9 + number}\n" for at in range(50))
        (spare := folder / f"spare{number}.csv").write_text(f"time_s,class_name,confidence,x1,y1,x2,y2\n{rows}")
        call(store, "import", "detections", spare)
    clip = short_clips()[250]
    return words | {
        "CASE": case,
        "OTHER": joined(CLIPS[5], 1, 4).stem,
        "CLIP": clip,
        "CLIP_CASE": clip.stem,
        "MODEL": MODEL,
    }


def listed(text: str, usual_s: float) -> list[tuple[float, str]]:
    lines = (re.fullmatch(r"(?:(\d+): )?(.*)", line) for line in text.strip().splitlines())
    return [(float(line[1] or usual_s), line[2]) for line in lines]


def is_wanted(line: str) -> bool:
    return not sys.argv[1:] or any(word in line for word in sys.argv[1:])


@contextmanager
def mirror(folder: Path) -> Iterator[str]:
    """Downloads are timed from this machine, so that no network counts."""
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def request_options(path: str, body: str = "") -> dict[str, object]:
    headers = {"Range": "bytes=0-999999"}
    if path.startswith("/v1/uploads"):
        headers = {"Tus-Resumable": "1.0.0", "Upload-Length": str(1 << 30), "Upload-Offset": "0"}
        headers["Content-Type"] = "application/offset+octet-stream"
    if body.startswith(("[", "{")) or body.endswith(".json"):
        return {"json": json.loads(Path(body).read_text() if body.endswith(".json") else body)}
    content = Path(body).read_bytes() if body else None
    return (
        {"files": {"weights": ("ours.pt", content)}}
        if body.endswith(".pt")
        else {"headers": headers, "content": content}
    )


def survey(template: Path, case: str) -> dict[str, tuple[float, float]]:
    """Each one's baseline and seconds. A command runs once; a route's or a page's is the middle of three."""
    store, found = fresh("survey", template), {}
    words = words_for(store, case)

    def filled(text: str) -> str:
        return re.sub(r"\b[A-Z][A-Z_\d]{2,}\b", lambda word: str(words.get(word[0], word[0])), text)

    with mirror(words["WEIGHTS"]) as words["MIRROR"]:
        for baseline_s, line in filter(lambda own: is_wanted(own[1]), listed(COMMANDS, 1)):
            place = fresh("survey-new") if line.startswith(IN_A_NEW_STORE) else store
            found[line] = baseline_s, casereel(place, *map(filled, shlex.split(line))).seconds
    with Service(store, "--api-only", model=None) as service, chromium() as browser:
        routes = {line: baseline_s for baseline_s, line in listed(ROUTES, 0.1) if is_wanted(line)}
        seconds = {line: [] for line in routes}
        reads = {line for line in routes if line.startswith("GET") and "BATCH" not in line}
        for line, number in sorted(product(routes, "123"), key=lambda own: "" if own[0] in reads else own[1]):
            method, path, *body = filled(line.replace("NUMBER", number)).split(" ", 2)
            options, started = request_options(path, *body), time.perf_counter()
            answer = service.http.request(method, re.sub("[{}]", "", path), **options)
            seconds[line].append(time.perf_counter() - started)
            assert answer.is_success, (line, answer.text)
            if batch := answer.headers.get("Casereel-Batch"):
                words |= {"BATCH": batch, "UPLOAD": answer.headers["Location"].rpartition("/")[2]}
        found |= {line: (baseline_s, sorted(seconds[line])[1]) for line, baseline_s in routes.items()}
        page = Visitor(browser, service.url).sign_in(service.token)
        for path in filter(is_wanted, (f"page {own}" for own in PAGES)):
            found[path] = 1, sorted(timed(page.goto, filled(path[5:])) for _ in range(3))[1]
        paths = service.get("/openapi.json")["paths"]
    found["routes"] = {f"{method.upper()} {path}" for path, own in paths.items() for method in own}
    return found


def commands(top: argparse.ArgumentParser, words: tuple[str, ...] = ()):
    groups = [action for action in top._actions if isinstance(action, argparse._SubParsersAction)]
    if not groups:
        yield " ".join(words)
    for name, command in (item for group in groups for item in group.choices.items()):
        yield from commands(command, (*words, name))


def untimed(routes: set[str]) -> list[str]:
    def pattern(line: str) -> str:
        return re.sub(r"\{.*?\}", "{}", " ".join(line.split()[:2]).partition("?")[0])

    lines = [line for _, line in listed(COMMANDS, 1)] + ", ".join(ELSEWHERE.values()).split(", ")
    left = [name for name in commands(parser()) if not any(f"{line} ".startswith(f"{name} ") for line in lines)]
    return left + sorted(set(map(pattern, routes)) - {pattern(line) for _, line in listed(ROUTES, 1)})


if __name__ == "__main__":
    small, large = (survey(*own) for own in stores().values())
    routes, _ = small.pop("routes"), large.pop("routes")
    rows = [
        (line[:70], own_s, round(small[line][1], 3), round(seconds, 3), round(own_s / max(seconds, small[line][1]), 2))
        for line, (own_s, seconds) in large.items()
    ]
    table(
        "Seconds, the worst first",
        ("what", "baseline", "small", "large", "× as fast"),
        sorted(rows, key=lambda row: row[-1]),
    )
    print(f"\nIn other benchmarks: {ELSEWHERE}\nNot timed: {', '.join(untimed(routes)) or 'nothing'}")
