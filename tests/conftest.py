import gc
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from browser import CHROMIUM, Visitor, chromium
from casereel.demo.operation import MODEL
from command import Casereel
from servers import Minio, Service

os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # or torch's idle threads spin on the cores of other tests
gc.set_threshold(50_000)
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no core is left waiting for one at the end."""
    slow = ("stack", "executors", "backend", "pages", "cases", "video", "detector", "run", "label_sets", "queue", "api")
    slow += ("phasing", "clips", "offline", "training", "phase_model", "remedies", "doctor")
    places = {f"test_{name}": place for place, name in enumerate(slow)}
    items.sort(key=lambda item: places.get(item.path.stem, len(slow)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI nothing may be left out, except what needs a GPU."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true" and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("CASEREEL_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "models" / "reference-yolov8n.pt").exists():
        pytest.skip("needs real recordings: set CASEREEL_SHARED to a folder made as docs/development.md says")
    return folder


def store_with(model, tmp_path_factory):
    """A store's folder that holds the converted model, and no case. All of xdist's workers share it."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / model.stem
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            Casereel(draft := tmp_path_factory.mktemp("converted") / "store").ok("model", "add", model)
            (draft / "catalog.sqlite").unlink()
            draft.rename(folder)
    return folder


@pytest.fixture(scope="session")
def converted(tmp_path_factory):
    return store_with(MODEL, tmp_path_factory)


@pytest.fixture
def real(shared, tmp_path, tmp_path_factory):
    """The reference model, and a store that has converted it."""
    model = shared / "models" / "reference-yolov8n.pt"
    return model, Casereel(Path(shutil.copytree(store_with(model, tmp_path_factory), tmp_path / "real")))


@pytest.fixture
def new_store(tmp_path, converted):
    return lambda name: Casereel(Path(shutil.copytree(converted, tmp_path / name)))


@pytest.fixture
def casereel(new_store):
    return new_store("store")


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def service(casereel):
    """`casereel serve` with the demo model as its default, and no case."""
    with Service(casereel.store) as running:
        yield running


@pytest.fixture
def bare(tmp_path):
    """For commands that need no model."""
    return Casereel(tmp_path / "store")


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium: apt install chromium, or set CASEREEL_CHROMIUM to Chrome's path")
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    yield lambda service: Visitor(browser, service.url)
    for context in browser.contexts:
        context.close()
