"""Every command, route and page, on a small store and a large one: `survey.py [WORD...]`. Run nothing beside it.

The baseline is what a person waits for gladly: 0.1 s for a route, and 1 s for a page or a command. Those that run a
model or move a whole store have a longer one, or a benchmark of their own. With words, only what has one is timed.
"""

import argparse
import json
import re
import shlex
import sys
import time
from itertools import product
from pathlib import Path

from casereel.store.store import Store
from casereel_cli.arguments import parser
from harness import CLIPS, MODEL, ROOT, SHARED, WORK, call, casereel, fresh, joined, primed, sql, table
from recordings import short_clips
from scale import repeat
from service import add_sheet, replicate, timed

sys.path.append(str(ROOT / "tests"))
from browser import Visitor, chromium
from servers import Service

# In order, since some need what others leave. CASE is half a minute in the small store, and 4 hours in the large one.
COMMANDS = """
sql 'SELECT surgeon, avg(swap_count) FROM case_metrics GROUP BY 1'
sql 'SELECT label, sum(duration_s) FROM phase_metrics GROUP BY 1'
sql "SELECT label, count(*) FROM frames WHERE case_id = 'CASE' GROUP BY 1"
status
cases list
cases waiting
cases pseudonyms
cases rename OTHER renamed
cases rename renamed OTHER
cases window CASE 2-end
cases segment CASE left 3-9
cases relabel CASE 4-8 hook
cases review CASE start-end
cases undo CASE
cases redo CASE
cases cancel --all
cases retry --all
cases reanalyse --all
import phases PHASES --workflow cholecystectomy
import timeline TIMELINE
import cases SHEET
import detections DETECTIONS
resmooth CASE --profile PROFILE
correlate unlabelled_pct swap_count --control duration_s
stats summary --by surgeon
stats instruments
stats learning --by surgeon
stats standing
stats paired default profile
stats flicker
stats motion
stats phases
report CASE --out OUT.html
report --by surgeon --order-by date --out OUT.html
export --out OUT.xlsx
export --pseudonyms --out OUT.parquet
evaluate timeline --cases CASE
evaluate phases --truth TRUTH --predicted PREDICTED
2: phases smooth UNFITTED --fit-truth FIT_TRUTH --fit-predicted FIT_PREDICTED --out SMOOTHED
preview CASE --profile PROFILE --out OUT.jpg
add CLIP
2: run CLIP --model MODEL
2: clip CASE --from 10 --to 15 --overlay --out OUT.mp4
5: unlabelled draw --count 20 --cases CASE
unlabelled list
unlabelled sort KINDS
unlabelled shares
labels schema laparoscopy
5: labels next --count 10 --test 0 --cases CASE --out ROUND
labels import ROUND/annotations.xml --all-checked
labels status
labels cases
labels history
labels check
labels export --to coco --out OUT.zip
labels convert ROUND --to yolo --out OUT2.zip
cameras add CASE OTHER --offset 1 --name side
cameras list CASE
cameras remove CASE side
cameras fallback CASE OTHER --for hook --name spare
cameras remove CASE spare
cases join CASE OTHER
cases split CASE
model add MODEL --name ours
model list
model default ours
backbone list
phases list
token create someone --role analyst
token list
token revoke someone
retention 90
audit
2: doctor --quick
cases erase CLIP_CASE --yes
model remove ours
5: backup BACKUP
5: restore BACKUP
"""
ROUTES = """
GET /healthz
GET /readyz
GET /metrics
GET /v1/status
GET /v1/cases?search=7
GET /v1/summary
GET /v1/cases/{CASE}
GET /v1/cases/{CASE}/timeline
GET /v1/cases/{CASE}/marks
GET /v1/cases/{CASE}/cameras
GET /v1/cases/{CASE}/playlist
GET /v1/cases/{CASE}/boxes?start_s=20
GET /v1/cases/{CASE}/recordings/{1}
1: GET /v1/cases/{CASE}/stream?start_s=20&length_s=1
GET /v1/metrics/coverage
GET /v1/metrics/swaps?sort=-swap_count
GET /v1/metrics/summary?group_by=surgeon
GET /v1/metrics/instruments
GET /v1/metrics/correlations
GET /v1/metrics/learning?group_by=surgeon
GET /v1/metrics/standing
GET /v1/metrics/paired?a=default&b=profile
GET /v1/metrics/flicker
GET /v1/metrics/motion
GET /v1/metrics/phases
GET /v1/views
1: GET /v1/views/{case_metrics}?format=parquet
1: POST /v1/sql {"sql": "SELECT surgeon, avg(swap_count) FROM case_metrics GROUP BY 1"}
1: POST /v1/report {"group_by": ["surgeon"]}
GET /v1/pseudonyms
GET /v1/sheet/waiting
GET /v1/models
GET /v1/phase-models
GET /v1/tokens
GET /v1/retention
GET /v1/audit
GET /v1/unlabelled/frames
GET /v1/unlabelled/frames/{1}
GET /v1/unlabelled/shares
GET /v1/labels/{default}/schema
GET /v1/labels/{default}/rounds
GET /v1/labels/{default}/cases
GET /v1/labels/{default}/versions
GET /v1/labels/{default}/findings
1: PATCH /v1/cases/{CASE}/marks {"window": {"start_s": NUMBER}}
1: POST /v1/cases/{CASE}/corrections {"action": "review", "level": "phase", "span": {"start_s": NUMBER}}
1: POST /v1/labels/{default}/exports {"to": "coco"}
POST /v1/queue/cancel {"cases": null}
POST /v1/queue/retry {"cases": null}
POST /v1/queue/reanalyse {"cases": null}
PUT /v1/retention {"days": 90}
POST /v1/tokens {"name": "tNUMBER", "roles": ["analyst"]}
DELETE /v1/tokens/{tNUMBER}
POST /v1/batches {"files": [{"name": "NUMBER.mp4", "size": 1}]}
POST /v1/batches/lookup []
POST /v1/session
PATCH /v1/cases/{OTHER} {"name": "renamed"}
PATCH /v1/cases/{renamed} {"name": "OTHER"}
1: POST /v1/cases/{CASE}/cameras {"other": "OTHER", "name": "side", "offset_s": 1}
1: DELETE /v1/cases/{CASE}/cameras/{side}
1: POST /v1/joins {"cases": ["CASE", "OTHER"]}
1: POST /v1/cases/{CASE}/split {}
2: POST /v1/cases/{CASE}/clip {"start_s": 10, "end_s": 15, "overlay": true}
5: POST /v1/unlabelled/draws {"count": 4, "training": true, "cases": ["CASE"]}
PATCH /v1/unlabelled/frames {"1": null}
1: POST /v1/sheet SHEET
"""
PAGES = "/", "/cases/CASE", "/cohort?group_by=surgeon", "/sql", "/sort", "/upload", "/sign-in"
ELSEWHERE = {
    "service.py": "upload, serve, coordinator, worker",
    "loop.py": "train",
    "labels.py": "evaluate detections",
    "remedies.py": "tune, learn transition, learn timeline",
    "phases.py": "phases train, study",
}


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
    files = {
        "TIMELINE": (
            f"{case}.csv",
            "start_s,end_s,label\n"
            + "".join(f"{at},{at + 9},hook\n" for at in range(0, int(whole["duration_s"]) - 9, 20)),
        ),
        "SHEET": ("sheet.csv", "case_id,grade\n" + "".join(f"{name},{at % 4}\n" for at, name in enumerate(ids))),
        "PROFILE": ("profile.toml", "[timeline]\nthreshold = 0.3\n"),
        "KINDS": ("kinds.csv", "id,kind\n1,1\n"),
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


def survey(template: Path, case: str) -> dict[str, tuple[float, float]]:
    """Each one's baseline and seconds. A command runs once; a route's or a page's is the middle of three."""
    store, found = fresh("survey", template), {}
    words = words_for(store, case)

    def filled(text: str) -> str:
        return re.sub(r"\b[A-Z][A-Z_\d]{2,}\b", lambda word: str(words.get(word[0], word[0])), text)

    for baseline_s, line in filter(lambda own: is_wanted(own[1]), listed(COMMANDS, 1)):
        place = fresh("survey-restored") if line.startswith("restore") else store
        found[line] = baseline_s, casereel(place, *map(filled, shlex.split(line))).seconds
    with Service(store, "--api-only", model=None) as service, chromium() as browser:
        routes = {line: baseline_s for baseline_s, line in listed(ROUTES, 0.1) if is_wanted(line)}
        seconds = {line: [] for line in routes}
        for line, number in sorted(product(routes, "123"), key=lambda own: "" if own[0][:3] == "GET" else own[1]):
            method, path, *body = filled(line.replace("NUMBER", number)).split(" ", 2)
            options = {"headers": {"Range": "bytes=0-999999"}}
            if body:
                options = {"json": json.loads(body[0])} if body[0][0] in "[{" else {"content": Path(*body).read_bytes()}
            started = time.perf_counter()
            service.http.request(method, re.sub("[{}]", "", path), **options).raise_for_status()
            seconds[line].append(time.perf_counter() - started)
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
    print(f"\nIn other benchmarks: {ELSEWHERE}\nNot timed here: {', '.join(untimed(routes))}")
