"""The stack of `make up-local`: real MinIO and Ray, with faults during uploads and analysis.

`CASEREEL_FAULTS=long` gives each fault a case of its own, stops MinIO for 30 s instead of 4,
and waits for it to empty its trash.
"""

import ipaddress
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest
from tusclient.client import TusClient

from casereel.demo.operation import MODEL
from command import Casereel
from films import act, padded, start_of
from servers import ROOT, Stack, program, traces, until

FRAMES = "SELECT * EXCLUDE (case_id) FROM frames WHERE case_id = '{}' ORDER BY frame_index"
IS_LONG = os.environ.get("CASEREEL_FAULTS") == "long"
OUTAGE_S = 30 if IS_LONG else 4


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack") / "data dir", WORKERS=2) as running:
        running.call("model", "add", MODEL)
        yield running


@pytest.fixture(scope="module")
def operation(converted, tmp_path_factory):
    """A recording, and its rows from an undisturbed `casereel run`."""
    folder = tmp_path_factory.mktemp("operation")
    video = act(folder / "op.mp4", [("hook", 9), (None, 1), ("scissors", 10)] * 3)
    casereel = Casereel(Path(shutil.copytree(converted, folder / "store")))
    casereel.run(video, "--every-frame")
    return video, casereel.rows(FRAMES.format("op"))


def test_real_clips_and_chapters_have_the_rows_of_run(stack, shared, real, tmp_path):
    (model, local), clips = real, sorted((shared / "data/clips").glob("*.mp4"))
    clips = clips if IS_LONG else [start_of(clip, tmp_path / clip.name, 125) for clip in clips[:3]]
    (card := tmp_path / "card").mkdir()
    for chapter, clip in enumerate(clips[:2], 1):
        shutil.copy(clip, card / f"GH0{chapter}0042.MP4")
    paths = [card, *clips[2:]]
    stack.call("model", "add", model, "--name", "real")
    stack.upload(*paths, "--model", "real")
    local.run(*paths, "--model", model)
    swaps = stack.get("/v1/metrics/swaps", model="real")["items"]
    assert [(row["case_id"], row["swap_count"]) for row in swaps] == local.rows(
        "SELECT case_id, swap_count FROM case_metrics"
    )
    assert len(swaps) == len(paths)
    for row in swaps:
        assert stack.rows(FRAMES.format(row["case_id"])) == local.rows(FRAMES.format(row["case_id"]))


def test_the_stock_client_uploads_and_resumes(stack, operation, tmp_path):
    """It names no precision. Only the long recording has enough boxes to settle one."""
    video, swaps = (operation[0], 5) if IS_LONG else (act(tmp_path / "a.mp4", [("hook", 2), ("clipper", 2)]), 1)
    path = padded(video, tmp_path / "stock.mp4", 40 << 20)
    client = TusClient(f"{stack.url}/v1/uploads", {"Authorization": f"Bearer {stack.token}"})
    first = client.uploader(str(path), chunk_size=7_000_001, metadata={"filename": path.name})
    first.upload(stop_at=3 * 7_000_001)
    second = client.uploader(str(path), url=first.url)
    assert second.offset == 3 * 7_000_001
    second.upload()
    stack.settle()
    assert stack.http.get("/v1/cases/stock/recordings/1").content == path.read_bytes()
    assert stack.rows("SELECT swap_count FROM case_metrics WHERE case_id = 'stock'") == [(swaps,)]


def test_every_socket_is_on_loopback_and_secrets_are_private(stack):
    hosts = []
    for process in stack.process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            hosts += [one.laddr.ip for one in process.net_connections() if one.status == psutil.CONN_LISTEN]
    assert len(hosts) > 8
    assert [host for host in hosts if not ipaddress.ip_address(host).is_loopback] == []
    assert all((stack.folder / name).stat().st_mode & 0o077 == 0 for name in ("secrets.env", "admin-token", "store"))


def stop_minio(stack):
    stack.control("stop", "minio")
    time.sleep(OUTAGE_S)
    assert stack.http.get("/readyz").status_code == 503
    stack.control("start", "minio")


def add_worker(stack):
    before = [stack.process(name).pid for name in ("api", "coordinator", "minio", "worker-1")]
    stack.make("up-local", "WORKERS=3")
    assert stack.get("/v1/status")["workers"] == 3
    stack.make("up-local", "WORKERS=2")
    assert [stack.process(name).pid for name in ("api", "coordinator", "minio", "worker-1")] == before


FAULTS = {
    "a task's process": lambda stack: until(lambda: stack.descendant("worker-1", "ray::attempt")).kill(),
    "a worker": lambda stack: stack.process("worker-1").kill(),
    "the coordinator": lambda stack: stack.process("coordinator").kill(),
    "Ray's head": lambda stack: stack.descendant("coordinator", "gcs_server").kill(),
    "the API": lambda stack: stack.process("api").kill(),
    "MinIO": stop_minio,
    "a worker more": add_worker,
}


def weather(stack, operation, folder, name, fault):
    """One case is being analysed and another uploaded when the fault comes. Queries run throughout."""
    video, expected = operation
    running, arriving = (padded(video, folder / f"{name}-{n}.mp4", size) for n, size in enumerate((1 << 20, 200 << 20)))
    counts, over = set(), threading.Event()

    def watch():
        while not over.wait(1.5):
            with suppress(httpx.TransportError):
                own = f"case_id IN ('{running.stem}', '{arriving.stem}')"
                sql = f"SELECT count(*) AS n FROM frames WHERE {own} GROUP BY case_id"
                answer = stack.http.post("/v1/sql", json={"sql": sql})
                counts.update(row["n"] for row in answer.json()) if answer.is_success else None

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    stack.call("upload", running, "--every-frame", "--precision", "fp32")
    stack.under_way()
    upload = stack.start("upload", arriving, "--precision", "fp32", "--wait")
    try:
        until(lambda: 0 < stack.get("/v1/status")["bytes_to_come"] < 190 << 20)
        psutil.Process(upload.pid).suspend()  # so that the fault surely finds it unfinished
        threading.Timer(1, psutil.Process(upload.pid).resume).start()
        fault(stack)
        _, stderr = upload.communicate(timeout=400)
        assert upload.returncode == 0, stderr
        stack.settle()
    finally:
        upload.kill()
        over.set()
        watcher.join()
    assert stack.rows(FRAMES.format(running.stem)) == expected
    assert stack.http.get(f"/v1/cases/{arriving.stem}/recordings/1").content == arriving.read_bytes()
    assert stack.rows(f"SELECT status, frame_count, swap_count FROM runs WHERE case_id = '{arriving.stem}'") == [
        ("done", 1500, 5)
    ]
    assert counts <= {len(expected)}
    stack.call("cases", "erase", arriving.stem, "--yes")
    arriving.unlink()


STORMS = [
    ("a task's process", "a worker", "MinIO", "a worker more"),  # the outage holds the case back for the last
    ("the coordinator", "the API"),
    ("Ray's head",),
]


@pytest.mark.parametrize("faults", [(one,) for one in FAULTS] if IS_LONG else STORMS, ids=", ".join)
def test_a_fault_changes_no_row(stack, operation, tmp_path, faults):
    name = f"fault{list(FAULTS).index(faults[0])}"
    weather(stack, operation, tmp_path, name, lambda _: [FAULTS[one](stack) for one in faults])
    until(lambda: stack.get("/v1/status")["workers"] == 2)


def test_a_case_erased_while_it_runs_leaves_nothing(stack, operation, tmp_path):
    stack.call(
        "upload", padded(operation[0], tmp_path / "Roe_Richard.mp4", 20 << 20), "--every-frame", "--precision", "fp32"
    )
    stack.under_way()
    recording = stack.get("/v1/cases/Roe_Richard")["recordings"][0]["recording_id"]
    videos = len(list(stack.folder.glob("objects/casereel/video/*")))
    stack.call("cases", "erase", "Roe_Richard", "--yes")
    time.sleep(3)
    assert traces(stack.store, "Roe_Richard", recording) == list(stack.folder.rglob(f"*{recording}*")) == []
    assert len(list(stack.folder.glob("objects/casereel/video/*"))) == videos - 1
    if IS_LONG:  # MinIO first empties its trash some five minutes after it starts, whatever its setting
        until(lambda: not list(stack.folder.glob("objects/.minio.sys/tmp/.trash/**/part.*")), 420)


def test_logs_hold_no_names_or_tokens(stack):
    logs = stack.make("logs") + stack.logs()
    assert "case finished" in logs or "request" in logs
    assert [word for word in (".mp4", ".MP4", "fault0", "Roe_", stack.token, "unexpected error") if word in logs] == []


def test_a_backup_restores_into_an_empty_stack_that_outlasts_a_full_disk(stack, operation, tmp_path):
    stack.upload(padded(operation[0], tmp_path / "kept.mp4", 2 << 20))
    analyst = stack.post("/v1/tokens", name="ana", roles=["analyst"])["token"]
    everything = [stack.rows(f"FROM {view} ORDER BY ALL") for view in ("runs", "frames", "recordings")]
    stack.make("backup", f"TO={tmp_path / 'backup'}")
    assert stack.make("backup", f"TO={tmp_path / 'backup'}").split()[-1] == "0"
    everyone = stack.process().children(recursive=True)
    stack.make("down")
    assert [one for one in everyone if one.is_running() and one.status() != psutil.STATUS_ZOMBIE] == []

    (disk := tmp_path / "disk").mkdir()
    is_small = (
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=600m", "tmpfs", disk], capture_output=True).returncode == 0
    )
    try:
        with Stack(disk / "data", WORKERS=2) as empty:
            empty.make("restore", f"FROM={tmp_path / 'backup'}")
            assert [empty.rows(f"FROM {view} ORDER BY ALL") for view in ("runs", "frames", "recordings")] == everything
            assert empty.http.get("/v1/cases/kept/recordings/1").content == (tmp_path / "kept.mp4").read_bytes()
            assert empty.http.get("/v1/cases", headers={"Authorization": f"Bearer {analyst}"}).is_success
            if not is_small:
                pytest.skip("the full disk needs the right to mount a tmpfs: run as root")

            def fill(_):
                subprocess.run(f"cat /dev/zero > {disk}/full", shell=True, capture_output=True)
                time.sleep(OUTAGE_S)
                assert empty.get("/v1/metrics/swaps")["total"]
                (disk / "full").unlink()

            weather(empty, operation, tmp_path, "full", fill)
    finally:
        subprocess.run(["umount", "--lazy", disk], capture_output=True)


SECRETS = dict.fromkeys(("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD", "RAY_AUTH_TOKEN"), "secret")
SETTINGS = SECRETS | {
    "DATA_DIR": "/data",
    "STACK_USER": "1000:1000",
    "TLS_DIR": "/tls",
    "PRIVATE_IP": "10.0.0.1",
    "COORDINATOR": "10.0.0.1",
}


def compose(*files, env=SETTINGS):
    line = [program("docker-compose"), *(f"--file={file}" for file in files), "config", "--format=json"]
    return subprocess.run(line, cwd=ROOT, env=env, capture_output=True, text=True)


def test_the_compose_file():
    assert "use make up" in compose("docker-compose.yml", env={}).stderr
    services = json.loads(compose("docker-compose.yml").stdout)["services"]
    published = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])]
    assert published == [("api", "127.0.0.1")]
    for service in services.values():
        assert (service["restart"], service["user"], bool(service["healthcheck"])) == (
            "unless-stopped",
            "1000:1000",
            True,
        )


@pytest.mark.parametrize("overrides", [["gpu"], ["tls"], ["cluster"], ["gpu", "tls"], ["tls", "cluster"], []])
def test_the_override_files(overrides):
    files = ["docker-compose.yml", *(f"infra/compose.{name}.yml" for name in overrides)]
    done = compose(*files) if overrides else compose("infra/compose.remote-worker.yml")
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"]
    assert (
        len(
            {
                service.get("network_mode")
                for name, service in services.items()
                if name.endswith(("worker", "coordinator"))
            }
        )
        == 1
    )


def test_the_dockerfiles():
    done = subprocess.run(
        [Path(sys.executable).with_name("hadolint"), *ROOT.glob("infra/*.Dockerfile")], capture_output=True
    )
    assert done.returncode == 0, done.stdout
