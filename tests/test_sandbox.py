"""What an analyst's SQL can and cannot do."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from command import Casereel
from servers import Service


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sandbox")
    (folder / "op.csv").write_text(
        "time_s,class_name,confidence,x1,y1,x2,y2\n" + "".join(f"{n},hook,1,1,2,3,4\n" for n in range(9))
    )
    Casereel(folder / "store").ok("import", "detections", folder / "op.csv")
    with Service(
        folder / "store", "--sql-seconds", 6, "--sql-rows", 1000, "--sql-memory-mb", 1000, model=None
    ) as running:
        yield running


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM cases",
        "CREATE TABLE t AS SELECT 1",
        "SELECT 1; SELECT 2",
        "COPY cases TO '{folder}/out.csv'",
        "WITH d AS (COPY (SELECT 1) TO '{folder}/out.csv') SELECT 1",
        "WITH d AS (DELETE FROM cases RETURNING *) FROM d",
        "EXPLAIN ANALYZE COPY cases TO '{folder}/out.csv'",
        "FROM '{folder}/op.csv'",
        "FROM read_csv('{folder}/op.csv')",
        "SELECT (FROM read_blob('{folder}/store/catalog.sqlite') SELECT content)",
        "FROM (WITH \"{folder}/op.csv\" AS (SELECT 1) SELECT 1), '{folder}/op.csv'",
        "DESCRIBE '{folder}/op.csv'",
        "FROM glob('*')",
        "FROM query('FROM duckdb_settings()')",
        "FROM read_json('http://127.0.0.1:9/a')",
        "ATTACH '{folder}/store/catalog.sqlite'",
        "INSTALL httpfs",
        "LOAD json",
        "SET enable_external_access = true",
        "PRAGMA database_list",
        "CALL duckdb_secrets()",
        "FROM duckdb_settings",
        "FROM pg_catalog.pg_settings",
        "SELECT current_setting('temp_directory')",
        "SELECT 'threads'.current_setting()",
        "FROM tokens",
        "FROM internal.frames, frames",
        "SELECT 1\0; DROP TABLE cases",
        "SELECT " + "(" * 5000 + "1" + ")" * 5000,
    ],
    ids=lambda sql: sql[:40].replace("\0", ""),
)
def test_refused(service, sql):
    answer = service.http.post("/v1/sql", json={"sql": sql.replace("{folder}", str(service.store.parent))})
    assert answer.status_code == 400, answer.text
    assert not (service.store.parent / "out.csv").exists()


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT sum(i) FROM n", [(6,)]),
        ("SELECT count(*) FROM Frames JOIN detections USING (case_id, frame_index), range(2)", [(18,)]),
        ("PIVOT (SELECT label, end_s FROM bouts) ON label IN ('hook') USING sum(end_s)", [(9,)]),
        ("SELECT column_name FROM (DESCRIBE bouts) LIMIT 1;", [("case_id",)]),
        ("SELECT count(*) FROM frames WHERE case_id = 'other' -- none", [(0,)]),
    ],
)
def test_allowed(service, sql, expected):
    assert service.rows(sql) == expected


@pytest.mark.parametrize(
    ("sql", "form", "limit"),
    [
        (
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n",
            "json",
            "time limit of 6 s",
        ),
        ("SELECT length(list(range)) FROM range(1000000000)", "json", "memory limit of 1000 MB"),
        ("SELECT length(repeat('x', 1900000000 + range)) FROM range(9)", "parquet", "memory limit of 1000 MB"),
        ("FROM range(1001)", "csv", "row limit of 1,000 rows"),
        ("FROM range(1001)", "arrow", "row limit of 1,000 rows"),
    ],
)
def test_a_limit_is_a_clear_error_and_the_service_stays_up(service, sql, form, limit):
    with ThreadPoolExecutor(1) as other:
        answer = other.submit(service.http.post, "/v1/sql", json={"sql": sql, "format": form})
        assert service.get("/v1/metrics/swaps")["total"] == 1
    assert (answer.result().status_code, limit in answer.result().text) == (422, True), answer.result().text
    assert len(service.rows("FROM range(1000)")) == 1000
    assert not list((service.store / "answers").iterdir())
