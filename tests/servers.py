"""Real servers on loopback: MinIO, `casereel serve`, and the stack of `make up-local`."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest

from casereel.access import tokens
from casereel.cases.files import File
from casereel.demo.operation import MODEL
from casereel.pipeline import library
from casereel.store.bucket import Bucket
from casereel.store.store import Store

ROOT = Path(__file__).parents[1]


def program(name):
    if not (path := ROOT / ".tools" / "programs" / "bin" / name).exists():
        pytest.skip(f"needs {name}: `make test` gets it where conda-forge can be reached")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, seconds=180):
    started = time.monotonic()
    while (waited_s := time.monotonic() - started) < seconds:
        with suppress(httpx.TransportError):
            if result := condition():
                return result
        time.sleep(min(0.05 + waited_s / 40, 0.5))  # asking takes the cores from what is waited for
    pytest.fail(f"not within {seconds} s")


class Minio:
    def __init__(self, folder):
        self.folder, self.host = folder, f"127.0.0.1:{free_port()}"

    def __enter__(self):
        secrets = {"MINIO_ROOT_USER": "tester", "MINIO_ROOT_PASSWORD": "a test's password"}
        self.process = subprocess.Popen(
            [program("minio"), "server", self.folder / "data", "--address", self.host, "--quiet"],
            env=secrets | {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(self.folder)},
            stdout=subprocess.DEVNULL,
        )
        until(lambda: httpx.get(f"http://{self.host}/minio/health/cluster").is_success)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def bucket(self, name):
        return Bucket("http", self.host, name, "tester", "a test's password")

    def environment(self, name):
        keys = {"CASEREEL_S3_ACCESS_KEY": "tester", "CASEREEL_S3_SECRET_KEY": "a test's password"}
        return keys | {"CASEREEL_S3_URL": f"http://{self.host}/{name}"}


class Desk:
    """A user of the service at `url`, with an admin's `token`."""

    def connect(self, url, token):
        self.url, self.token = url, token
        self.http = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=120)

    def start(self, *arguments, url=None):
        line = [sys.executable, "-m", "casereel_cli", *map(str, arguments)]
        env = os.environ | {"CASEREEL_URL": url or self.url, "CASEREEL_TOKEN": self.token}
        return subprocess.Popen(line, env=env, text=True, stdin=subprocess.DEVNULL, stdout=-1, stderr=-1)

    def call(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        try:
            stdout, stderr = process.communicate(timeout=300)
        finally:
            process.kill()
        assert "Traceback" not in stderr
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def upload(self, *arguments, **options):
        return self.call("upload", "--precision", "fp32", "--wait", *arguments, **options)

    def get(self, path, **params):
        answer = self.http.get(path, params=params)
        assert answer.is_success, answer.text
        return answer.json()

    def post(self, path, **body):
        answer = self.http.post(path, json=body)
        assert answer.is_success, answer.text
        return answer.json()

    def rows(self, sql):
        return [tuple(row.values()) for row in self.post("/v1/sql", sql=sql)]

    def give_phases(self, case_id):
        stretch = {"level": "phase", "label": "access", "start_s": 0, "end_s": 5}
        self.post(
            "/v1/phase-labels", video=case_id, workflow={"phases": ["access"]}, stretches=[stretch], is_partial=True
        )

    def settle(self):
        until(lambda: not ((now := self.get("/v1/status"))["queue"] or now["files_arrived"]))

    def under_way(self):
        """Wait until some case is partly analysed."""
        until(lambda: any(0 < (case["done_pct"] or 0) < 100 for case in self.get("/v1/status")["cases"]))


class Service(Desk):
    def __init__(self, store, *options, model=MODEL, env=None, prefix=(), holder="boss"):
        self.store, self.options, self.port, self.prefix = store, options, free_port(), prefix
        self.log, self.env = store.parent / f"{store.name}.log", os.environ | (env or {})
        with Store(store, create=True) as opened:
            self.connect(f"http://127.0.0.1:{self.port}", tokens.create(opened, holder, ["admin"], None, "test"))
            if model:
                library.add(opened, File.at(model), model.stem, None, default=True, who="test")

    def __enter__(self):
        line = ["-m", "casereel_cli", "serve", "--store", self.store, "--port", self.port, *self.options]
        with self.log.open("a") as log:
            self.process = subprocess.Popen([sys.executable, *map(str, line)], stderr=log, env=self.env)
        until(lambda: self.process.poll() is not None or self.http.get("/readyz").is_success)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(30)
        assert "unexpected error" not in self.log.read_text()
        assert all(json.loads(line)["event"] for line in self.log.read_text().splitlines())

    def crash(self):
        self.process.kill()
        self.process.wait()


class Stack(Desk):
    def __init__(self, folder, **settings):
        program("minio")
        self.folder, self.store = folder, folder / "store"
        self.settings = {name: free_port() for name in ("PORT", "MINIO_PORT", "RAY_PORT")} | settings

    def make(self, *arguments):
        line = ["make", "--old-file=.venv/.installed", f"DATA_DIR={self.folder}", *map(str, arguments)]
        # As at a prompt, although `make test` is above us: its flags and depth would change what this one prints.
        env = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MAKELEVEL", "MFLAGS")}
        done = subprocess.run(line, cwd=ROOT, env=env, capture_output=True, text=True, timeout=3600)
        assert done.returncode == 0, done.stdout + done.stderr
        if (path := self.folder / "admin-token").exists():
            self.connect(f"http://127.0.0.1:{self.settings['PORT']}", path.read_text().strip())
        return done.stdout

    def __enter__(self):
        try:
            self.make("up-local", *(f"{name}={value}" for name, value in self.settings.items()))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.make("down")

    def control(self, *arguments):
        line = [Path(sys.executable).with_name("supervisorctl"), "-c", self.folder / "supervisord.conf", *arguments]
        return subprocess.run(line, capture_output=True, text=True, check=True).stdout

    def process(self, name=None):
        """A service's, or supervisord's."""
        return psutil.Process(int(self.control("pid", *filter(None, [name]))))

    def descendant(self, service, title):
        return next((one for one in self.process(service).children(True) if title in " ".join(one.cmdline())), None)

    def logs(self):
        return "".join(path.read_text() for path in (self.folder / "logs").glob("*.log"))


def traces(folder, *needles):
    """The files whose name or content holds any of these."""
    found = []
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            if any(needle in str(path.relative_to(folder)) for needle in needles) or any(
                needle.encode() in content for content in [path.read_bytes()] for needle in needles
            ):
                found.append(path)
    return found
