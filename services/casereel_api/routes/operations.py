"""Health, status and Prometheus."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field

from casereel.cases import status
from casereel.schema.errors import Outage
from casereel.store.store import Store
from casereel_api.service import Analyst, Anyone, Shared
from casereel_api.shapes import Progress

router = APIRouter(tags=["operations"])
_COUNTERS = {
    "frames": ("frames", "Frames analysed, skipped ones included"),
    "finished": ("cases_finished", "Cases finished"),
    "failures": ("failures", "Analyses that failed"),
    "retries": ("retries", "Times that work met an outage and was tried again"),
}


class Health(BaseModel):
    status: str = "ok"


class Status(BaseModel):
    obstacle: str | None = Field(description="What holds everything up")
    workers: int = Field(description="Cores")
    frames_per_s: float
    queue: int
    files_uploading: int
    bytes_to_come: int
    files_arrived: int = Field(description="Whole, and in no case yet")
    counts: dict[str, int] = Field(description="Cases, by status")
    cases: list[Progress] = Field(description="The first 200 that are queued or need attention")


@router.get("/healthz")
async def is_alive() -> Health:
    return Health()


@router.get("/readyz")
def is_ready(service: Shared) -> Health:
    """The catalog and the objects answer."""
    try:
        service.store.revision()
        service.store.objects.exists("ready")
    except Outage:
        raise Outage("The store does not answer.") from None  # this route is open, so it gives no details
    return Health()


@router.get("/v1/status", response_model=Status)
def get_status(who: Anyone, service: Shared) -> dict[str, Any]:
    """A token that can only upload is shown only its own cases."""
    return status.status(service.store, None if "analyst" in who.roles else who.name)


@router.get("/metrics", response_class=PlainTextResponse)
def get_prometheus_metrics(_: Analyst, service: Shared, request: Request) -> Response:
    text = generate_latest(_State(service.store)) + generate_latest(request.app.state.registry)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _State(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        now, report = status.status(self._store), status.coordinator(self._store)
        cases = GaugeMetricFamily("casereel_cases", "Cases, by status", labels=["status"])
        for name, count in now["counts"].items():
            cases.add_metric([name], count)
        yield cases
        yield GaugeMetricFamily("casereel_queue_cases", "Cases that wait or are being analysed", now["queue"])
        yield GaugeMetricFamily("casereel_coordinator_up", "Whether the coordinator is running", bool(report))
        yield GaugeMetricFamily("casereel_workers", "Cores that take tasks", now["workers"])
        yield GaugeMetricFamily("casereel_frames_per_second", "Over the last 20 s", now["frames_per_s"])
        yield GaugeMetricFamily("casereel_upload_pending_bytes", "Declared and not yet received", now["bytes_to_come"])
        with suppress(Outage):
            yield GaugeMetricFamily("casereel_free_bytes", "Room for objects", self._store.objects.space()[0])
        for key, (name, meaning) in _COUNTERS.items():
            yield CounterMetricFamily(f"casereel_{name}", meaning, report.get(key, 0))
