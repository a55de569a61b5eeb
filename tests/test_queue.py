"""The coordinator, in `casereel serve`: models, fairness, cancelling, reanalysis, erasure and retention."""

import os
import threading
import time
from concurrent.futures import Future
from functools import partial

import pytest

from casereel.cases import catalog, erasure
from casereel.demo.operation import MODEL
from casereel.pipeline.executor import Executor
from casereel.pipeline.local import LocalPool
from casereel.schema.errors import Fault, Outage
from casereel.store import audit
from casereel.store.store import Store
from casereel_coordinator.sharing import Dispatcher, Interrupted, Lane
from films import act
from servers import Service, traces, until


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    return act(tmp_path_factory.mktemp("long") / "Doe_Jane.mp4", [("hook", 15), ("scissors", 15)] * 2)


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return act(tmp_path_factory.mktemp("short") / "short.mp4", [("hook", 2), ("clipper", 2)], seed=5)


def test_cases_wait_for_a_model_and_take_its_profile(casereel, short, tmp_path):
    (tmp_path / "merged.toml").write_text('[classes.clipper]\nlabel = "hook"')
    (tmp_path / "wrong.toml").write_text("[classes.drill]")
    (tmp_path / "text.pt").write_text("no model")
    with Service(casereel.store, model=None) as service:
        until(lambda: "There is no model" in service.call("status").stdout)
        service.call("upload", short)
        until(lambda: "waits for a default model" in service.call("status").stdout)
        assert service.call("model", "add", tmp_path / "text.pt", status=2).stderr.startswith("text.pt: not an Ultra")
        assert (
            "no class 'drill'"
            in service.call("model", "add", MODEL, "--profile", tmp_path / "wrong.toml", status=2).stderr
        )
        service.call("model", "add", MODEL, "--name", "first")
        service.settle()
        service.call("model", "add", MODEL, "--name", "second", "--profile", tmp_path / "merged.toml", "--default")
        service.call("upload", short, "--wait")
        assert service.rows("SELECT model, swap_count FROM runs") == [("first", 1)]
        service.call("cases", "reanalyse", "--all")
        service.settle()
        assert service.rows("SELECT model, profile, swap_count FROM case_metrics") == [("second", "merged", 0)]


def test_a_reanalysis_hides_nothing_shares_the_workers_and_can_be_cancelled(service, long, short):
    service.upload(long)
    before = service.rows("FROM frames")
    service.call("cases", "reanalyse", "Doe_Jane", "--every-frame", "--precision", "fp32")
    service.under_way()
    service.call("cases", "cancel", "Doe_Jane")
    assert service.rows("FROM frames") == before
    (case,) = service.get("/v1/status")["cases"]
    assert (case["status"], case["in_queue"], case["why"][:9]) == ("done", False, "Cancelled")

    service.call("cases", "retry", "--all")
    service.upload(short)
    service.settle()
    assert service.rows("SELECT count(*), bool_and(inferred) FROM frames WHERE case_id != 'short'") == [(1500, True)]


def test_erasure_leaves_nothing_even_while_the_case_runs(service, long, short):
    service.upload(long, short)
    recording = service.get("/v1/cases/Doe_Jane")["recordings"][0]["recording_id"]
    service.call("cases", "join", "short", "Doe_Jane")
    service.call("cases", "split", "short")
    service.rows("FROM bouts WHERE case_id = 'Doe_Jane'"), service.get("/v1/metrics/swaps", search="doe_jane")
    service.call("cases", "rename", "Doe_Jane", "Smith 1950")
    service.call("cases", "reanalyse", "Smith 1950", "--every-frame", "--precision", "fp32")
    service.under_way()

    assert "--yes" in service.call("cases", "erase", "Smith 1950", status=2).stderr
    assert "backups" in service.call("cases", "erase", "Smith 1950", "--yes").stdout
    for _ in range(2):
        assert traces(service.store, "Doe_Jane", "doe_jane", "Smith", recording) == []
        time.sleep(1)
    assert [len(list(service.store.glob(f"objects/{top}/*"))) for top in ("video", "recordings")] == [1, 1]
    assert service.rows("SELECT DISTINCT case_id, duration_s FROM runs") == [("short", 4)]
    assert len(list(service.store.glob("objects/recordings/*/timeline-*"))) == 1
    assert service.get("/v1/metrics/swaps")["total"] == len(service.get("/v1/audit", action="erase")) == 1
    assert service.rows("SELECT count(*) FROM frames") == [(100,)]


def test_erasure_spares_the_audit_trail_of_a_namesake(tmp_path):
    with Store(tmp_path, create=True) as store:
        catalog.new_case(store, "Smith"), catalog.new_case(store, "Smith")
        audit.record(store, "ana", "query", detail="case_id IN ('smith', 'Smith-2', 'Smith-21')")
        erasure.erase(store, "Smith", "boss")
        (entry,) = audit.entries(store, who="ana", action=None, limit=9)
    assert entry["detail"] == "case_id IN ('[erased]', 'Smith-2', '[erased]-21')"


def test_retention_drops_video_and_keeps_results(service, short):
    def age(days):
        with Store(service.store) as store:
            erasure.apply_age_rules(store, time.time() + days * 24 * 3600)
        return service.get("/v1/cases/short")["recordings"][0]["has_video"]

    service.upload(short)
    assert age(9000)
    assert "30 days" in service.call("retention", 30).stdout
    assert (age(29), age(31)) == (True, False)
    until(lambda: not list(service.store.glob("objects/video/*")))
    service.call("cases", "reanalyse", "short", "--every-frame", "--precision", "fp32")
    service.settle()
    assert "Upload it again" in service.call("status").stdout
    assert service.rows("SELECT swap_count FROM case_metrics") == [(1,)]
    service.upload(short, "--every-frame")
    assert service.rows("SELECT bool_and(inferred) FROM frames") == [(True,)]


class ByHand(Executor):
    cores = 1

    def __init__(self):
        self.sent, self.arrived = [], threading.Semaphore(0)

    def submit(self, task, *, gpu=False):
        self.sent.append((task, future := Future()))
        self.arrived.release()
        return future

    def finish_next(self, outcome=None):
        assert self.arrived.acquire(timeout=30)
        task, future = self.sent.pop(0)
        future.set_result(outcome)
        return task

    def gpu_decoders(self):
        return 0

    def close(self):
        pass


def test_lanes_take_turns_and_an_outage_interrupts_only_its_own():
    dispatcher = Dispatcher(executor := ByHand())
    first, second = Lane(dispatcher), Lane(dispatcher)
    with dispatcher.changed:
        futures = [
            lane.submit(name) for lane, name, count in ((first, "a", 50), (second, "b", 3)) for _ in range(count)
        ]
    assert "".join(executor.finish_next() for _ in range(8)) == "abababaa"
    executor.finish_next(Outage("down"))
    with pytest.raises(Interrupted, match="down"):
        futures[5].result(30)
    assert [future.result() for future in futures[50:]] == [None] * 3


def test_a_crash_is_its_files_fault_and_no_outage():
    with LocalPool(2) as pool:
        dispatcher = Dispatcher(pool)
        crash, sound = Lane(dispatcher).submit(partial(os._exit, 9)), Lane(dispatcher).submit(partial(abs, -1))
        assert (type(crash.result()), sound.result()) == (Fault, 1)
