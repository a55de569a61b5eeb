"""The same rows from any executor, however it was interrupted."""

import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from casereel.demo.operation import MODEL
from casereel.pipeline.cluster import private_cluster
from casereel.pipeline.cores import usable_cores
from casereel.pipeline.local import LocalPool
from casereel.schema.errors import Fault
from command import Casereel
from films import act

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    script = [("hook", 7), (None, 0.3), ("scissors", 6.1), (None, 2), ("grasper", 3.3), ("clipper", 1.3)] * 4
    return act(tmp_path_factory.mktemp("video") / "op.mp4", script)


@pytest.fixture(scope="module")
def expected(video, converted, tmp_path_factory):
    casereel = Casereel(Path(shutil.copytree(converted, tmp_path_factory.mktemp("one") / "store")))
    casereel.run(video, "--workers", 1)
    assert casereel.column("SELECT swap_count FROM case_metrics") == [11]
    return everything(casereel)


def everything(casereel):
    return casereel.rows("FROM frames"), casereel.rows("FROM detections")


def start(casereel, video, *options):
    line = casereel.line("run", video, "--model", MODEL, "--precision", "fp32", *options)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on "ignore"
    try:
        return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True)
    finally:
        signal.signal(signal.SIGINT, before)


def after_first_chunk(casereel, process):
    """Its descendants, once it has written a chunk."""
    while not any(casereel.store.glob("objects/recordings/*/*/chunks/*.parquet")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)
    return psutil.Process(process.pid).children(recursive=True)


def still_running(processes):
    deadline = time.monotonic() + 40
    while True:
        alive = [one for one in psutil.wait_procs(processes, 0.2)[1] if one.status() != psutil.STATUS_ZOMBIE]
        if not alive or time.monotonic() > deadline:
            return alive


@pytest.mark.parametrize("options", [["--workers", 2], ["--ray", "local"]], ids=["two workers", "ray"])
def test_any_executor_gives_the_same_rows(casereel, video, expected, options):
    casereel.run(video, *options)
    assert everything(casereel) == expected
    assert not list(casereel.store.glob("objects/**/chunks"))


@posix
@pytest.mark.parametrize("options", [[], ["--ray", "local"]], ids=["local", "ray"])
@pytest.mark.parametrize("stop", ["ctrl-c", "kill -9"])
def test_a_stopped_run_leaves_no_process_and_resumes(casereel, video, expected, stop, options):
    process = start(casereel, video, "--workers", 1, *options)
    children = after_first_chunk(casereel, process)
    os.killpg(process.pid, signal.SIGINT) if stop == "ctrl-c" else process.kill()
    assert still_running(children) == [] != children
    _, stderr = process.communicate()
    assert "Traceback" not in stderr
    assert process.returncode == (130 if stop == "ctrl-c" else -9)
    assert casereel.rows("FROM frames") == []
    assert "Resuming" in casereel.run(video).stderr
    assert everything(casereel) == expected


def test_spare_cores_share_a_chunks_frames_and_change_nothing(new_store, tmp_path):
    short, stores = act(tmp_path / "short.mp4", [("hook", 1), (None, 1)]), [new_store("one"), new_store("three")]
    for store, workers in zip(stores, (1, 3), strict=True):
        store.run(short, "--every-frame", "--workers", workers)
    assert everything(stores[0]) == everything(stores[1])
    assert stores[1].bouts("short") == ["hook", "unlabelled"]


def test_a_killed_worker_is_replaced(casereel, video, expected):
    process = start(casereel, video, "--workers", 1)
    (worker,) = [one for one in after_first_chunk(casereel, process) if "--multiprocessing-fork" in one.cmdline()]
    worker.kill()
    process.communicate()
    assert process.returncode == 0
    assert everything(casereel) == expected


def test_a_task_that_crashes_its_worker_fails_alone():
    with LocalPool(2) as pool:
        outcomes = dict(pool.stream([("crash", partial(os._exit, 9)), *((n, partial(abs, -n)) for n in range(5))]))
    assert isinstance(outcomes.pop("crash"), Fault)
    assert outcomes == {n: n for n in range(5)}


def test_two_runs_at_once_do_no_harm(bare, video, expected):
    processes = [start(bare, video) for _ in range(2)]
    for process in processes:
        _, stderr = process.communicate()
        assert process.returncode == 0, stderr
    assert everything(bare) == expected
    assert bare.column("SELECT count(*) FROM runs") == [1]
    assert not list(bare.store.glob("objects/**/chunks"))


def test_a_cluster_by_its_address(casereel, video, expected):
    import ray

    with private_cluster(2) as options:
        address = ray.init("local", **options).address_info["gcs_address"]
        try:
            casereel.run(video, "--ray", address)
        finally:
            ray.shutdown()
    assert everything(casereel) == expected


def test_workers_that_cannot_reach_a_file_or_the_store_say_so(video, tmp_path):
    from casereel.cases.files import File
    from casereel.pipeline.cluster import RayCluster, _check_node
    from casereel.store.objects import Folder

    gone = File(tmp_path / "gone.mp4", 1, 1)
    with RayCluster("local", 1) as cluster:
        reasons = cluster.unreachable(Folder(tmp_path / "objects"), [File.at(video), gone])
        assert list(reasons) == [gone]
        assert "gone.mp4: Ray node" in reasons[gone]
        with pytest.raises(Fault, match="cannot read the store"):
            cluster.call(partial(_check_node, Folder(tmp_path / "elsewhere"), "reach/0", []))


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/", {"cpu.max": "100000 100000"}, 1),
        ("0::/", {"cpu.max": "250000 100000", "memory.max": "max"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ("0::/", {"memory.max": str(1300 << 20)}, 2),
        (
            "3:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_a_containers_quota_limits_the_workers(tmp_path, monkeypatch, membership, files, limit):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path, tmp_path / "membership") == min(limit, psutil.virtual_memory().total // (600 << 20))
