"""Uploading: stock clients, networks that drop, restarts, and what becomes a case."""

import base64
import hashlib
import shutil
import socket
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from tusclient.client import TusClient

from casereel.cases import erasure
from casereel.cases.files import content_id
from casereel.schema.defaults import BLOCK_BYTES
from casereel.store.store import Store
from films import act, padded
from servers import Service, until

TUS = {"Tus-Resumable": "1.0.0"}


@pytest.fixture(scope="module")
def service(converted, tmp_path_factory):
    with Service(Path(shutil.copytree(converted, tmp_path_factory.mktemp("service") / "store"))) as running:
        yield running


def hook(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    return act(path, [("hook", 2)], seed=seed)


def large(path, seed):
    return padded(hook(path, seed), path, 2 * BLOCK_BYTES + 12345)


def create(service, size, **metadata):
    pairs = ",".join(f"{key} {base64.b64encode(value.encode()).decode()}" for key, value in metadata.items())
    answer = service.http.post("/v1/uploads", headers=TUS | {"Upload-Length": str(size), "Upload-Metadata": pairs})
    assert answer.status_code == 201, answer.text
    return answer.headers["Location"]


def patch(service, url, offset, content, **headers):
    own = {"Upload-Offset": str(offset), "Content-Type": "application/offset+octet-stream"}
    return service.http.patch(
        url, content=content, headers=TUS | own | {k.replace("_", "-"): v for k, v in headers.items()}
    )


def offset_of(service, url):
    return int(service.http.head(url, headers=TUS).headers["Upload-Offset"])


def video_of(service, case_id):
    return service.http.get(f"/v1/cases/{case_id}/recordings/1").content


def declare(service, folder, *paths):
    files = [{"name": path.name, "size": path.stat().st_size, "folder": folder} for path in paths]
    return service.post("/v1/batches", files=files, precision="fp32")


def test_the_stock_client_resumes_after_the_service_is_killed(service, tmp_path):
    path = large(tmp_path / "stock.mp4", 1)
    client = TusClient(f"{service.url}/v1/uploads", {"Authorization": f"Bearer {service.token}"})
    first = client.uploader(str(path), chunk_size=7_000_001, metadata={"filename": path.name}, upload_checksum=True)
    first.upload(stop_at=3 * 7_000_001)
    service.crash()
    service.__enter__()
    second = client.uploader(str(path), url=first.url)
    assert second.offset == 3 * 7_000_001
    second.upload()
    service.settle()
    assert service.get("/v1/cases/stock")["recordings"][0]["recording_id"] == content_id(path, path.stat().st_size)
    assert video_of(service, "stock") == path.read_bytes()
    assert not list((service.store / "incoming").iterdir())


def test_the_protocols_refusals(service):
    url = create(service, 10)
    assert "checksum" in service.http.options("/v1/uploads").headers["Tus-Extension"]
    assert service.http.head(url).status_code == 412
    assert patch(service, url, 3, b"abc").status_code == 409
    assert patch(service, url, 0, b"x" * 11).status_code == 413
    assert patch(service, url, 0, b"abc", Upload_Checksum="crc32 AAAA").status_code == 400
    wrong = base64.b64encode(hashlib.sha1(b"abd").digest()).decode()
    assert patch(service, url, 0, b"abc", Upload_Checksum=f"sha1 {wrong}").status_code == 460
    assert service.http.patch(url, content=b"abc", headers=TUS | {"Upload-Offset": "0"}).status_code == 415
    assert offset_of(service, url) == 0

    assert patch(service, url, 0, b"abc").headers["Upload-Offset"] == "3"
    other = service.post("/v1/tokens", name="other", roles=["uploader"])["token"]
    assert service.http.head(url, headers=TUS | {"Authorization": f"Bearer {other}"}).status_code == 404
    assert service.http.post(url, headers=TUS | {"X-HTTP-Method-Override": "DELETE"}).status_code == 204
    assert service.http.head(url, headers=TUS).status_code == 404


def test_wrong_bytes_are_never_kept(service):
    url = create(service, 6, recording_id=hashlib.sha256(hashlib.sha256(b"abcdef").digest()).hexdigest())
    patch(service, url, 0, b"abX")
    assert (
        patch(service, url, 3, b"def", Casereel_Block_Checksums=hashlib.sha256(b"abcdef").hexdigest()).status_code
        == 460
    )
    assert offset_of(service, url) == 0
    assert patch(service, url, 0, b"abcdeX").status_code == 460
    assert offset_of(service, url) == 0
    assert patch(service, url, 0, b"abcdef").status_code == 204


def test_a_connection_that_hangs_gives_way_and_keeps_its_bytes(service):
    url = create(service, 10)
    lines = [f"PATCH {url} HTTP/1.1", "Host: x", f"Authorization: Bearer {service.token}", "Tus-Resumable: 1.0.0"]
    lines += ["Upload-Offset: 0", "Content-Type: application/offset+octet-stream", "Content-Length: 10", "", "abcd"]
    with socket.create_connection(("127.0.0.1", service.port)) as hung:
        hung.sendall("\r\n".join(lines).encode())
        time.sleep(1)
        assert offset_of(service, url) == 4
    service.http.delete(url, headers=TUS)


@contextmanager
def bad_network(port, *, drop_after, flip_at=None):
    """A relay that cuts each connection after so many bytes, and changes one byte of all that it carries."""
    carried = [0]

    def relay(source, sink, is_up):
        count = 0
        with suppress(OSError):
            while count < drop_after and (data := bytearray(source.recv(1 << 16))):
                if is_up and flip_at and 0 <= flip_at - carried[0] < len(data):
                    data[flip_at - carried[0]] ^= 1
                count, carried[0] = count + len(data), carried[0] + is_up * len(data)
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        with suppress(OSError):
            while near := listener.accept()[0]:
                far = socket.create_connection(("127.0.0.1", port))
                for ends in ((near, far, True), (far, near, False)):
                    threading.Thread(target=relay, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", carried


def test_a_network_that_drops_and_garbles_loses_nothing_and_nothing_is_sent_twice(service, tmp_path):
    path = large(tmp_path / "card/flaky.mp4", 2)
    with bad_network(service.port, drop_after=5_000_000, flip_at=22_000_000) as (url, carried):
        assert "Trying again" in service.upload(path, url=url).stderr
        assert video_of(service, "flaky") == path.read_bytes()
        assert carried[0] < 2 * path.stat().st_size

        carried[0] = 0
        shutil.copy(path, tmp_path / "card/renamed.mp4")
        assert "the same recording as flaky.mp4" in service.upload(tmp_path / "card", url=url).stderr
        assert carried[0] < 100_000


def test_the_client_resumes_from_another_path(service, tmp_path):
    path = large(tmp_path / "E/resumed.mp4", 3)
    with bad_network(service.port, drop_after=500_000) as (url, carried):
        process = service.start("upload", path, url=url)
        until(lambda: carried[0] > 2_000_000)
        process.kill()
        process.communicate()
    (tmp_path / "E").rename(tmp_path / "F")
    assert "of this already" in service.upload(tmp_path / "F").stderr
    assert video_of(service, "resumed") == (tmp_path / "F/resumed.mp4").read_bytes()


def test_a_case_waits_for_all_its_chapters(service, tmp_path):
    paths = [hook(tmp_path / f"GH0{chapter}0007.MP4", 10 + chapter) for chapter in (1, 2)]
    batch = declare(service, "card", *paths)
    patch(service, batch["files"][0]["upload_url"], 0, paths[0].read_bytes())
    time.sleep(1)
    assert service.get("/v1/cases", search="0007")["total"] == 0
    patch(service, batch["files"][1]["upload_url"], 0, paths[1].read_bytes())
    (case,) = until(lambda: (now := service.get(f"/v1/batches/{batch['id']}"))["is_finished"] and now["cases"])
    assert (case["case_id"], case["status"], case["duration_s"]) == ("GH010007", "done", 4)


def test_cards_stay_apart_and_a_late_chapter_revises_its_case(service, tmp_path):
    for card in (1, 2):
        for chapter in (1, 2):
            hook(tmp_path / f"{card}/DCIM/GH0{chapter}0042.MP4", 20 * card + chapter)
    assert f"{tmp_path / '2/DCIM/GH010042.MP4'}: the name GH010042 was taken" in service.upload(tmp_path).stderr
    service.upload(hook(tmp_path / "2/DCIM/GH030042.MP4", 50))
    assert service.rows("SELECT duration_s FROM case_metrics WHERE case_id LIKE 'GH010042%'") == [(4,), (6,)]


def test_a_case_for_each_folder(service, tmp_path):
    for seed, name in enumerate(("a/part2.mp4", "a/part10.mp4", "b/other.mp4"), 60):
        hook(tmp_path / name, seed)
    service.upload(tmp_path, "--case-per-folder")
    assert [one["name"] for one in service.get("/v1/cases/part2")["recordings"]] == ["part2.mp4", "part10.mp4"]


def test_bad_files_fail_alone(service, tmp_path):
    hook(tmp_path / "good.mp4", 70), (tmp_path / "empty.mp4").touch()
    (tmp_path / "list.mp4").write_text("#EXTM3U\nhttp://127.0.0.1:9/a.ts\n")
    stderr = service.upload(tmp_path, status=1).stderr
    assert "empty.mp4: the file is empty" in stderr
    assert "list.mp4: this is a playlist" in stderr
    assert service.get("/v1/cases/good")["status"] == "done"


def test_too_much_is_refused_up_front(service):
    before = service.get("/v1/status")["bytes_to_come"]
    answer = service.http.post(
        "/v1/batches", json={"files": [{"name": f"{n}.mp4", "size": 1 << 40} for n in range(900)]}
    )
    assert (answer.status_code, "lacks space" in answer.text) == (507, True)
    assert service.get("/v1/status")["bytes_to_come"] == before


def test_an_abandoned_chapter_is_cleared_and_its_case_is_partial_until_it_comes(service, tmp_path):
    paths = [hook(tmp_path / "GH010009.MP4", 80), large(tmp_path / "GH020009.MP4", 81)]
    first, second = (file["upload_url"] for file in declare(service, "left", *paths)["files"])
    patch(service, first, 0, paths[0].read_bytes())
    patch(service, second, 0, paths[1].read_bytes()[: BLOCK_BYTES + 9])
    with Store(service.store) as store:
        erasure.apply_age_rules(store, time.time() + 13 * 24 * 3600)
        assert offset_of(service, second) == BLOCK_BYTES + 9
        erasure.apply_age_rules(store, time.time() + 15 * 24 * 3600)
    until(lambda: not list(service.store.rglob(second.rpartition("/")[2])))
    service.settle()
    case = service.get("/v1/cases/GH010009")
    assert (case["status"], "never finished" in case["error"]) == ("partial", True)

    patch(service, declare(service, "left", paths[1])["files"][0]["upload_url"], 0, paths[1].read_bytes())
    service.settle()
    assert service.rows("SELECT status, duration_s FROM cases WHERE case_id LIKE '%0009'") == [("done", 4)]


def test_a_wrong_call_is_one_line(service, tmp_path):
    path = hook(tmp_path / "a.mp4", 90)
    assert "The service has: drawn-pose" in service.call("upload", path, "--model", "typo", status=2).stderr
    (line,) = service.call("upload", path, url="http://127.0.0.1:9", status=1).stderr.splitlines()
    assert "cannot reach the service" in line
