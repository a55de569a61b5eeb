"""The service, on `make up-local`: `service.py [many] [long] [upload] [analysis] [coordinator]`. Run nothing beside it.

The large stores hold replicated results.
"""

import http.client
import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import numpy as np

from casereel.query.sql import query
from casereel.store import keys
from casereel.store.store import RUN_TABLES, Store
from harness import CLIPS, MODEL, ROOT, SHARED, WORK, casereel, composed, fresh, primed, sql, table
from scale import repeated_boxes
from stand_in import keeps_up

sys.path.append(str(ROOT / "tests"))
from servers import Stack, until

FROM_FRAMES = {
    "coverage": "SELECT case_id, avg((label != 'unlabelled')::INT) FROM frames GROUP BY 1",
    "swaps": """SELECT case_id, count(*) FILTER (label != before) FROM (
                    SELECT case_id, label, lag(label) OVER (PARTITION BY case_id ORDER BY frame_index) AS before
                    FROM frames WHERE label NOT IN ('unlabelled', 'transition', 'grasper')) GROUP BY 1""",
    "instruments": "SELECT label, count(*) / 30, count(DISTINCT case_id) FROM frames GROUP BY 1",
}


@contextmanager
def empty(stack: Stack):
    """The stack's store, for this process too. Its cases go when the block ends."""
    with Store(stack.store) as store:
        yield store
        with store.transaction():
            store.rows("PRAGMA defer_foreign_keys = ON")
            for name in (*RUN_TABLES, "runs", "files", "analyses", "recordings"):
                store.rows(f"DELETE FROM {name}")
            store.rows("DELETE FROM cases")
            store.remember("sheet_columns", {})


def replicate(store: Store, count: int, *, own_frames: bool = False) -> None:
    """Copies of the store's cases, each a little longer or shorter, until there are `count`."""
    runs, rng = store.rows("SELECT * FROM runs"), random.Random(0)
    with store.transaction():
        for number in range(len(runs), count):
            run = dict(original := runs[number % len(runs)])
            run |= {"id": None, "case_key": f"copy{number}", "duration_s": run["duration_s"] * rng.uniform(0.8, 1.2)}
            if own_frames:
                frames = store.objects.get(keys.timeline(run["timeline"], "frames"))
                run["timeline"] += f"-{number}"
                store.objects.put(keys.timeline(run["timeline"], "frames"), frames)
            store.insert("cases", {"key": run["case_key"], "case_id": f"case-{number:05}", "status": "done"})
            facts = {"position": 0, "size": 1, "duration_s": run["recorded_s"], "started_at": 1e9 + 1e5 * number}
            store.insert("recordings", dict.fromkeys(("id", "case_key", "name"), run["case_key"]) | facts)
            store.rows("UPDATE cases SET run = ? WHERE key = ?", new := store.insert("runs", run), run["case_key"])
            for name in (
                "run_instruments",
                "run_motion",
                "run_flicker",
                "run_swap_pairs",
                "run_phases",
                "run_phase_metrics",
            ):
                for row in store.rows(f"SELECT * FROM {name} WHERE run = ?", original["id"]):
                    store.insert(name, dict(row) | {"run": new})


def add_sheet(store: Path) -> float:
    """Made-up cells for every case. Returns the import's seconds."""
    rng, path = random.Random(0), WORK / "sheet.csv"
    rows = (
        f"{case['case_id']},Surgeon {rng.randrange(8)},{date(2020, 1, 1) + timedelta(rng.randrange(2000))},"
        f"Centre {rng.randrange(3)},{rng.randrange(18, 90)}"
        for case in sql(store, "SELECT case_id FROM cases")
    )
    path.write_text("\n".join(["case_id,surgeon,date,centre,age", *rows]))
    return casereel(store, "import", "cases", path).seconds


def latencies_ms(stack: Stack, route: str, clients: int, each: int) -> np.ndarray:
    def client(seed: int) -> list[float]:
        rng, times = random.Random(seed), []
        connection = http.client.HTTPConnection("127.0.0.1", stack.settings["PORT"])
        for _ in range(each):
            wanted = {"min_duration_s": rng.uniform(0, 2000), "max_duration_s": rng.uniform(2500, 20000)}
            wanted |= rng.choice([{}, {"search": rng.randrange(10)}, {"model": "imported"}, {"where": "age>40"}])
            if route in ("coverage", "swaps"):
                wanted |= {"offset": rng.randrange(500), "sort": rng.choice(["case_id", "-duration_s"])}
            started = time.perf_counter()
            connection.request("GET", f"/v1/metrics/{route}?{urlencode(wanted)}", None, dict(stack.http.headers))
            answer = connection.getresponse()
            assert (answer.read(), answer.status)[1] == 200
            times.append(1e3 * (time.perf_counter() - started))
        return times

    with ThreadPoolExecutor(clients) as pool:
        return np.concatenate(list(pool.map(client, range(clients))))


def timed(function, *values) -> float:
    started = time.perf_counter()
    function(*values)
    return time.perf_counter() - started


def many(stack: Stack) -> None:
    *first, last = sorted((SHARED / "data" / "detections").glob("*.csv"))
    with empty(stack) as store:
        casereel(stack.store, "import", "detections", *first)
        replicate(store, 9_999)
        add_sheet(stack.store)
        stack.control("stop", "api")
        starting = threading.Thread(target=stack.control, args=("start", "api"))
        starting.start()
        rows = [("start-up, to the first answer, s", timed(until, lambda: stack.get("/v1/metrics/swaps")), 5)]
        starting.join()
        casereel(stack.store, "import", "detections", last)
        shown = timed(until, lambda: stack.get("/v1/metrics/swaps")["total"] == 10_000)
        rows.append(("a new case shows, s", shown, 2))
        for route in ("coverage", "swaps", "instruments", "correlations"):
            rows.append((f"{route}, 8 clients, p95 ms", np.percentile(latencies_ms(stack, route, 8, 150), 95), 50))
        for path in ("/v1/cases?search=77", "/v1/status", "/v1/views/case_metrics"):
            rows.append((f"GET {path}, s", median(timed(stack.http.get, path) for _ in range(3)), None))
        one = "SELECT count(*) FROM frames WHERE case_id = 'case-00077'"
        rows.append(("SQL on one case's frames, s", median(timed(stack.rows, one) for _ in range(3)), None))
    table("10,000 cases", ("what", "measured", "target"), [(name, round(float(x), 2), to) for name, x, to in rows])


def long(stack: Stack) -> None:
    with empty(stack) as store:
        casereel(stack.store, "import", "detections", repeated_boxes(hours=3))
        replicate(store, 100, own_frames=True)
        add_sheet(stack.store)
        stack.rows("SELECT count(*) FROM frames WHERE case_id = ''")
        one = "SELECT label, count(*), avg(confidence) FROM frames WHERE case_id = 'case-{:05}' GROUP BY 1"
        rows = [("one case, s", median(timed(stack.rows, one.format(n)) for n in range(1, 100, 11)), 0.2)]
        every = "SELECT label, count(*) FROM frames GROUP BY label"
        rows.append(("GROUP BY label, s", median(timed(stack.rows, every) for _ in range(3)), 2))
        for route, text in FROM_FRAMES.items():
            started = time.perf_counter()
            with query(store, text) as result:
                list(result.rows)
            ratio = 1e3 * (time.perf_counter() - started) / np.median(latencies_ms(stack, route, 1, 50))
            rows.append((f"{route}: × as fast as DuckDB on the frames", ratio, 10))
    table(
        "100 cases of 3 hours", ("what", "measured", "target"), [(name, round(float(x), 2), to) for name, x, to in rows]
    )


def upload(stack: Stack) -> None:
    path = WORK / "zeros.mp4"
    with path.open("wb") as file:
        file.truncate(5 * 10**9)
    api, peak, done = stack.process("api"), 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.2):
            peak = max(peak, api.memory_info().rss)

    threading.Thread(target=watch).start()
    ours_s, sdk_s = [], []
    with Store(stack.store) as store:
        for _ in range(2):
            sdk_s.append(timed(subprocess.check_call, [sys.executable, ROOT / "benchmarks/peers/minio_sdk.py", path]))
            store.objects.remove_folder("peer")
            ours_s.append(timed(stack.call, "upload", path))
            stack.settle()
            stack.call("cases", "erase", path.stem, "--yes")
    done.set()
    path.unlink()
    rows = [("casereel upload, s", min(ours_s), None), ("MinIO's SDK, s", min(sdk_s), None)]
    rows += [("share of its speed, %", 100 * min(sdk_s) / min(ours_s), 70), ("the API's peak, MB", peak / 1e6, 400)]
    table("5 GB, the better of two", ("what", "measured", "target"), [(name, round(x, 1), to) for name, x, to in rows])


def analysis(stack: Stack) -> None:
    video, precision = composed("known"), sql(primed()[0], "SELECT precision FROM runs")[0]["precision"]
    stack.call("model", "add", MODEL)
    stack.call("upload", CLIPS[0], "--wait", "--precision", precision)
    stack.call("upload", video, "--precision", precision)
    service_s = timed(stack.call, "upload", video, "--wait", "--precision", precision)
    run_s = casereel(fresh("timed", primed()[0]), "run", video, "--model", MODEL).seconds
    rows = [("the service, from the upload's end, s", service_s, None), ("casereel run, s", run_s, None)]
    rows.append(("share of its speed, %", 100 * run_s / service_s, 85))
    table("5 minutes of 1080p", ("what", "measured", "target"), [(name, round(x, 1), to) for name, x, to in rows])


def coordinator(stack: Stack) -> None:
    with Store(fresh("stand-in"), create=True) as store:
        table("64 stand-in workers, and a queue of 5,000 cases", ("what", "measured"), keeps_up(store))


if __name__ == "__main__":
    primed(), repeated_boxes(hours=3)  # in folder stores, before the bucket is named
    with Stack(fresh("stack"), WORKERS=os.process_cpu_count()) as running:
        secrets = dict(line.split("=") for line in (running.folder / "secrets.env").read_text().split())
        os.environ.update(
            CASEREEL_S3_URL=f"http://127.0.0.1:{running.settings['MINIO_PORT']}/casereel",
            CASEREEL_S3_ACCESS_KEY=secrets["MINIO_ROOT_USER"],
            CASEREEL_S3_SECRET_KEY=secrets["MINIO_ROOT_PASSWORD"],
        )
        for name in sys.argv[1:] or ("many", "long", "upload", "analysis", "coordinator"):
            globals()[name](running)
    fresh("stack")
