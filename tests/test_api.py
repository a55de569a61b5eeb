"""The API: who gets in, what it answers, and that no request breaks it."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

from casereel.access import tokens
from casereel.store.store import Store
from command import Casereel
from films import act
from servers import Service, free_port

ODD = "=1+1 <b>'Zoë' 50%?#"
# The least role that each route takes. A route that is not here fails the test.
ROLES = {
    None: "GET /healthz, GET /readyz",
    "any": "GET /v1/status, GET /v1/models, GET /v1/phase-models, POST /v1/session, DELETE /v1/session",
    "uploader": """POST /v1/batches, POST /v1/batches/lookup, GET /v1/batches/{}, OPTIONS /v1/uploads, POST /v1/uploads,
        HEAD /v1/uploads/{}, PATCH /v1/uploads/{}, DELETE /v1/uploads/{}""",
    "analyst": """GET /v1/cases, GET /v1/summary, GET /v1/cases/{}, GET /v1/cases/{}/timeline, GET /v1/metrics/coverage,
        GET /v1/metrics/swaps, GET /v1/metrics/instruments, GET /v1/metrics/correlations, POST /v1/sql,
        GET /v1/metrics/summary, GET /v1/metrics/learning, GET /v1/metrics/standing, GET /v1/metrics/paired,
        GET /v1/metrics/flicker, GET /v1/metrics/motion, POST /v1/report, GET /v1/views, GET /v1/pseudonyms,
        GET /v1/cases/{}/boxes, GET /v1/cases/{}/marks, GET /v1/views/{}, GET /metrics,
        GET /v1/metrics/phases, GET /v1/cases/{}/cameras, GET /v1/unlabelled/shares""",
    "reviewer": """GET /v1/cases/{}/recordings/{}, PATCH /v1/cases/{}, POST /v1/cases/{}/split, POST /v1/joins,
        GET /v1/cases/{}/playlist, GET /v1/cases/{}/stream, POST /v1/cases/{}/clip, PATCH /v1/cases/{}/marks,
        POST /v1/sheet, GET /v1/sheet/waiting, GET /v1/labels/{}/schema, PUT /v1/labels/{}/schema,
        GET /v1/labels/{}/rounds, POST /v1/labels/{}/rounds, POST /v1/labels/{}/imports, GET /v1/labels/{}/versions,
        GET /v1/labels/{}/cases, GET /v1/labels/{}/findings,
        POST /v1/labels/{}/exports, POST /v1/cases/{}/corrections, POST /v1/phase-labels,
        POST /v1/cases/{}/cameras, DELETE /v1/cases/{}/cameras/{}, POST /v1/unlabelled/draws, GET /v1/unlabelled/frames,
        PATCH /v1/unlabelled/frames, GET /v1/unlabelled/frames/{}""",
    "admin": """DELETE /v1/cases/{}, POST /v1/queue/cancel, POST /v1/queue/retry, POST /v1/queue/reanalyse,
        PUT /v1/models/{}, PUT /v1/models/{}/default,
        DELETE /v1/models/{}, GET /v1/tokens, POST /v1/tokens, DELETE /v1/tokens/{},
        GET /v1/retention, PUT /v1/retention, GET /v1/audit""",
}
MAY = {
    "uploader": {None, "any", "uploader"},
    "analyst": {None, "any", "analyst"},
    "reviewer": {None, "any", "analyst", "reviewer"},
    "admin": set(ROLES),
}


def imported(store, folder, count):
    for number in range(count):
        script = ["hook"] * (5 + number * number) + [
            "scissors",
            "scissors",
            "scissors",
            "hook",
            "hook",
            "hook",
        ] * number
        rows = (f"{time},{name},0.9,1,2,3,4" for time, name in enumerate(script))
        (folder / f"case {number}.csv").write_text(
            "\n".join(["time_s,class_name,confidence,x1,y1,x2,y2", *rows, f"{len(script)}"])
        )
    Casereel(store).ok("import", "detections", *folder.glob("*.csv"))


@pytest.fixture(scope="module")
def service(converted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    with Service(Path(shutil.copytree(converted, folder / "store"))) as running:
        imported(running.store, folder, 6)
        running.video = act(folder / f"{ODD}.mp4", [("hook", 2), ("scissors", 2)])
        running.upload(running.video)
        running.call("cases", "segment", "case 1", "left", "0-5")
        yield running
    assert not re.search(r"Zo|case \d|cr_", running.log.read_text())


def test_every_route_with_no_token_and_each_role(service):
    needs = {route.strip(): role for role, routes in ROLES.items() for route in routes.split(",")}
    paths = httpx.get(f"{service.url}/openapi.json").json()["paths"]
    assert {f"{method.upper()} {re.sub(r'{\w+}', '{}', path)}" for path in paths for method in paths[path]} == set(
        needs
    )
    holders = {role: service.post("/v1/tokens", name=role, roles=[role])["token"] for role in MAY}
    with httpx.Client(base_url=service.url) as http:
        for route, needed in needs.items():
            method, path = route.replace("{}", "9").split()
            for role, token in {None: None, "forged": "cr_forged", **holders}.items():
                http.cookies.clear()  # of signing in
                status = http.request(
                    method, path, headers={"Authorization": f"Bearer {token}"} if token else {}
                ).status_code
                refusal = None if needed in MAY.get(role, {None}) else 403 if role in MAY else 401
                assert status == refusal or (not refusal and status < 500 and status not in (401, 403)), (route, role)
        assert http.get("/v1/anything").status_code == http.get("/assets/../v1/cases").status_code == 401


def test_tokens_are_hashed_and_can_be_revoked_or_expire(service):
    def status(token):
        return service.http.get("/v1/cases", headers={"Authorization": f"Bearer {token}"}).status_code

    token = service.call("token", "create", "ana", "--role", "analyst", "uploader").stdout.strip()
    assert status(token) == 200
    assert all(token.encode() not in path.read_bytes() for path in service.store.glob("catalog*"))
    service.call("token", "revoke", "ana")
    with Store(service.store) as store:
        brief = tokens.create(store, "brief", ["analyst"], 1e-7, "test")
    time.sleep(0.05)
    assert status(token) == status(brief) == 401
    listed = json.loads(service.call("token", "list", "--format", "json").stdout)
    assert {("ana", "revoked"), ("brief", "expired")} < {(row["name"], row["state"]) for row in listed}


def test_cases_are_paged_and_filtered(service):
    page = service.get("/v1/cases", search="CASE", status="done", limit=2, offset=1)
    assert (page["total"], [case["case_id"] for case in page["items"]]) == (6, ["case 1", "case 2"])
    assert service.get("/v1/cases", search="ZOË' 50%")["items"][0]["case_id"] == ODD
    assert service.http.get("/v1/cases", params={"staus": "done"}).status_code == 422
    timeline = service.get("/v1/cases/case 1/timeline")
    assert [(bout["label"], bout["end_s"]) for bout in timeline["bouts"]] == [
        ("hook", 6),
        ("scissors", 9),
        ("hook", 12),
        ("unlabelled", 13),
    ]
    assert [swap["time_s"] for swap in timeline["swaps"]] == [6, 9]


def test_metrics_agree_with_sql_and_models_are_not_pooled(service):
    page = service.get("/v1/metrics/swaps", model="imported", min_duration_s=10, sort="-swap_count", limit=2)
    where = "FROM case_metrics WHERE model = 'imported' AND duration_s >= 10"
    assert [(row["case_id"], row["swap_count"]) for row in page["items"]] == [("case 5", 10), ("case 4", 8)]
    ((count, *expected),) = service.rows(
        f"SELECT count(*), avg(swaps_per_hour), stddev(swaps_per_hour), median(swaps_per_hour) {where}"
    )
    assert (page["total"], [page["summaries"][0]["swaps_per_hour"][name] for name in ("mean", "sd", "median")]) == (
        count,
        pytest.approx(expected),
    )
    cohorts = service.get("/v1/metrics/coverage")["summaries"]
    assert {(one["model"], one["cases"]) for one in cohorts} == {("imported", 6), ("drawn-pose", 1)}
    assert service.get("/v1/metrics/coverage", finished_before="2020-01-01T00:00")["total"] == 0

    items = service.get("/v1/metrics/instruments", search="case", max_duration_s=40)["items"]
    assert [(row["class_name"], row["active_s"], row["bout_count"]) for row in items] == service.rows(
        """SELECT class_name, sum(active_s), sum(bout_count) FROM instrument_metrics JOIN case_metrics USING (case_id)
           WHERE model = 'imported' AND duration_s <= 40 GROUP BY 1 ORDER BY 1"""
    )


def test_correlations_agree_with_scipy(service):
    found = {row["model"]: row for row in service.get("/v1/metrics/correlations", x="hook")["items"]}
    pairs = service.rows(
        """SELECT active_s, swap_count FROM instrument_metrics JOIN case_metrics USING (case_id)
           WHERE class_name = 'hook' AND model = 'imported'"""
    )
    expected = stats.pearsonr(*zip(*pairs, strict=True))
    numbers = [found["imported"][name] for name in ("r", "p", "ci_low", "ci_high")]
    assert numbers == pytest.approx([*expected, *expected.confidence_interval()])
    assert (found["drawn-pose"]["r"], "at least 4" in found["drawn-pose"]["reason"]) == (None, True)


def test_the_sheet_filters_and_groups_every_metrics_route(service):
    rows = "".join(f"case {number},{'AB'[number % 2]},2026-01-0{number + 1}\n" for number in range(6))
    assert service.http.post("/v1/sheet", content=f"case_id,surgeon,date\n{rows}").json()["applied"] == 6
    wanted = {"where": "date>2026-01-01", "group_by": "surgeon"}
    for route in (
        "coverage",
        "swaps",
        "summary",
        "instruments",
        "correlations",
        "learning",
        "standing",
        "flicker",
        "motion",
    ):
        found = service.get(f"/v1/metrics/{route}", **wanted)
        assert {(one["group"]["surgeon"], one["cases"]) for one in found.get("summaries", found["items"])} == {
            ("A", 2),
            ("B", 3),
        }
    for path in ("/v1/cases", "/v1/metrics/swaps"):
        assert [one["date"] for one in service.get(path, where="surgeon=b", sort="-date", limit=1)["items"]] == [
            "2026-01-06"
        ]
    line = ["correlate", "hook", "swap_count", "--model", "imported", "--format", "json"]
    assert service.call(*line).stdout == Casereel(service.store).ok(*line).stdout


def test_a_change_shows_at_once(service):
    service.get("/v1/metrics/swaps")
    service.call("cases", "rename", "case 5", "case 55")
    assert service.get("/v1/metrics/swaps", case_id=["case 55", "case 5"])["items"][0]["swap_count"] == 10
    service.call("cases", "rename", "case 55", "case 5")


def test_every_view_in_every_format_has_the_rows_of_the_command_line(service):
    service.give_phases("case 1")
    for (view,) in service.rows("SHOW TABLES"):
        expected = Casereel(service.store).ok("sql", f"FROM {view} ORDER BY ALL", "--format", "json").stdout
        assert service.post("/v1/sql", sql=f"FROM {view} ORDER BY ALL") == json.loads(expected) != []

    def frames(form):
        return service.http.get(
            "/v1/views/frames", params={"case_id": ODD, "format": form, "offset": 1, "limit": 3}
        ).content

    rows = json.loads(frames("json"))
    assert [row["frame_index"] for row in rows] == [1, 2, 3]
    assert pa.ipc.open_stream(frames("arrow")).read_all().to_pylist() == rows
    assert pq.read_table(pa.BufferReader(frames("parquet"))).to_pylist() == rows
    assert next(csv.DictReader(io.StringIO(frames("csv").decode())))["case_id"] == f"'{ODD}"
    assert service.call("sql", "SELECT count(*) AS n FROM cases").stdout.split() == ["n", "-", "7"]


def test_video_by_range_and_the_audit_log(service):
    url, content = f"/v1/cases/{quote(ODD, safe='')}/recordings/1", service.video.read_bytes()
    for wanted, expected in (
        ("0-0", content[:1]),
        ("5-", content[5:]),
        ("-7", content[-7:]),
        ("3-99999999", content[3:]),
    ):
        answer = service.http.get(url, headers={"Range": f"bytes={wanted}"})
        assert (answer.status_code, answer.content) == (206, expected)
    assert service.http.get(url, headers={"Range": "bytes=99999999-"}).status_code == 416
    service.rows("SELECT 42")
    entries = {
        (row["who"], row["action"], row["case_id"] or row["detail"]) for row in service.get("/v1/audit", limit=9999)
    }
    assert {("boss", "watch video", ODD), ("boss", "query", "SELECT 42")} < entries
    assert "upload" in service.call("audit", "--action", "upload").stdout


def test_prometheus_and_offline_docs(service):
    text = service.http.get("/metrics").text
    for line in ('casereel_cases{status="done"} 7.0', "casereel_queue_cases 0.0", "casereel_failures_total 0.0"):
        assert line in text
    page = httpx.get(f"{service.url}/docs").text
    assert "http" not in page
    assert all(httpx.get(service.url + asset).is_success for asset in re.findall(r'(?:src|href)="(.*?)"', page))
    assert service.http.post("/v1/sql", json={"sql": " " * (2 << 20)}).status_code == 413


def test_tls(bare, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    cert, key, port = tmp_path / "cert.pem", tmp_path / "key.pem", free_port()
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        f"openssl req -x509 -newkey rsa:2048 -nodes -keyout {key} -out {cert} {names}".split(),
        check=True,
        capture_output=True,
    )
    token = bare.ok("token", "create", "a", "--role", "admin").stdout.strip()
    line = bare.line("serve", "--port", port, "--tls-cert", cert, "--tls-key", key)
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server, pytest.MonkeyPatch.context() as patch:
        try:
            next(line for line in server.stderr if "listening" in line)
            patch.setenv("CASEREEL_TOKEN", token)
            status = [sys.executable, "-m", "casereel_cli", "status", "--url", f"https://127.0.0.1:{port}"]
            assert "certificate is not trusted" in subprocess.run(status, capture_output=True, text=True).stderr
            patch.setenv("SSL_CERT_FILE", str(cert))
            assert "0 done" in subprocess.check_output(status, text=True)
        finally:
            server.terminate()


def test_schemathesis_finds_no_server_error(casereel, tmp_path):
    imported(casereel.store, tmp_path, 4)
    (tmp_path / "schemathesis.toml").write_text(
        '[parameters]\ncase_id = "case 1"\n"header.tus-resumable" = "1.0.0"\n"path.view" = "bouts"\n'
        # Or it finds its own token's name, and revokes it.
        '[[operations]]\ninclude-path = "/v1/tokens/{name}"\nparameters = { name = "nobody" }\n'
    )
    with Service(casereel.store, "--sql-seconds", 2) as service:
        options = "--max-examples 25 --seed 1 --phases examples,coverage,fuzzing --generation-database none --no-color"
        # A 507 is how a batch that is too large for the disk is refused.
        with (tmp_path / "schemathesis.toml").open("a") as config:
            config.write('[checks.not_a_server_error]\nexpected-statuses = ["2xx", "3xx", "4xx", 507]\n')
        done = subprocess.run(
            [
                *(
                    Path(sys.executable).with_name("schemathesis"),
                    "run",
                    f"{service.url}/openapi.json",
                    *options.split(),
                ),
                *("--checks", "not_a_server_error,response_schema_conformance"),
                *("--header", f"Authorization: Bearer {service.token}"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-6000:]
        assert service.log.read_text().count('"status": 2') > 200
