"""One interface, in a folder and in a real MinIO."""

import hashlib
import pickle
import random
import threading
import uuid
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from casereel.cases.files import Uploaded, content_id
from casereel.pipeline import intake
from casereel.schema.defaults import BLOCK_BYTES
from casereel.schema.errors import Fault, Outage
from casereel.store import keys
from casereel.store.blocks import Blocks
from casereel.store.bucket import Bucket
from casereel.store.objects import Folder
from casereel.store.parquet import get_table, put_table
from casereel.video.probe import probe
from films import film, numbered
from servers import free_port


@pytest.fixture(scope="module", params=["folder", "bucket"])
def objects(request, tmp_path_factory):
    if request.param == "folder":
        return Folder(tmp_path_factory.mktemp("store") / "objects")
    return request.getfixturevalue("minio").bucket("objects")


def stored(objects, content, name="a.mp4"):
    upload = uuid.uuid4().hex
    for number, start in enumerate(range(0, len(content), BLOCK_BYTES)):
        objects.put(keys.block(upload, number), content[start : start + BLOCK_BYTES])
    return Blocks(objects=objects, upload=upload, size=len(content), name=name)


def test_put_list_read_and_remove(objects):
    assert (objects.exists("a/b/1"), objects.keys("a")) == (False, set())
    for key in ("a/b/1", "a/b/c/2", "a/bc/3"):
        objects.put(key, memoryview(key.encode()))
    objects.put("a/empty", b"")
    assert pickle.loads(pickle.dumps(objects)).get("a/b/c/2", 2, 3) == b"b/c"
    assert (objects.get("a/b/1"), objects.get("a/empty")) == (b"a/b/1", b"")
    assert objects.keys("a/b") == {"a/b/1", "a/b/c/2"}
    objects.remove_folder("a/b"), objects.remove_folder("never")
    assert objects.keys("a") == {"a/bc/3", "a/empty"}
    free, total = objects.space()
    assert 0 < free < total
    with pytest.raises(Fault) as error:
        objects.get("a/b/1")
    assert not isinstance(error.value, Outage)


@pytest.fixture(scope="module")
def large(objects):
    content = random.Random(0).randbytes(BLOCK_BYTES + (1 << 20) + 5)
    return content, stored(objects, content)


@given(st.sampled_from([0, 1 << 20, BLOCK_BYTES, BLOCK_BYTES + (1 << 20)]), st.integers(-9, 9), st.integers(0, 20))
def test_blocks_read_as_one_file(large, edge, shift, length):
    content, blocks = large
    with blocks.open() as file:
        start, data = file.seek(max(edge + shift, 0)), b""
        while more := file.read(length - len(data)):
            data += more
    assert data == content[start : start + length]


def test_a_recordings_id_is_the_hash_of_its_blocks_hashes(large):
    content, blocks = large
    digests = (hashlib.sha256(part).digest() for part in (content[:BLOCK_BYTES], content[BLOCK_BYTES:]))
    assert content_id(blocks, blocks.size) == hashlib.sha256(b"".join(digests)).hexdigest()


@pytest.mark.parametrize(
    ("codec", "suffix"), [("h264", "mp4"), ("h264", "mkv"), ("mpeg2", "ts"), ("mpeg2", "mpg"), ("h264", "avi")]
)
def test_a_stored_recording_has_the_index_of_its_file(objects, tmp_path, codec, suffix):
    path = film(tmp_path / f"a.{suffix}", numbered(40), codec)
    found, expected = probe(stored(objects, path.read_bytes(), path.name)), probe(path)
    assert (found.groups.tolist(), found.end_s.tolist()) == (expected.groups.tolist(), expected.end_s.tolist())


@dataclass(frozen=True)
class Failing(Folder):
    def get(self, key, offset=0, length=None):
        if offset == 1 << 20:
            raise Outage("down")
        return super().get(key, offset, length)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_an_outage_is_never_taken_for_damage(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(0, 255, (60, 192, 320, 3), np.uint8)
    content = film(tmp_path / f"a.{suffix}", list(noise), "h264", options={"crf": "5"}).read_bytes()
    assert len(content) > 2 << 20
    with pytest.raises(Outage, match="down"):
        intake.probe(Uploaded(stored(Failing(tmp_path / "objects"), content)))


def test_minio_checks_the_digest(minio):
    with pytest.raises(Outage, match="sha256"):
        minio.bucket("checked").put("a", b"changed on the way", hashlib.sha256(b"as sent").digest())


def test_a_bucket_that_is_down_is_an_outage_and_shows_no_secret():
    bucket = Bucket("http", f"127.0.0.1:{free_port()}", "bucket", "user", "the secret")
    for call in (bucket.space, lambda: bucket.exists("a"), lambda: bucket.put("a", b""), lambda: bucket.keys("a")):
        with pytest.raises(Outage, match="MinIO does not answer"):
            call()
    assert "the secret" not in repr(bucket)


def test_arrows_threads_never_hold_pythons_bytes(tmp_path, monkeypatch):
    class Watched(bytearray):
        def __release_buffer__(self, view):
            releasers.add(threading.get_ident())

    releasers, table = set(), pa.table({name: range(50) for name in "abcdefgh"})
    put_table(objects := Folder(tmp_path), "table", table)
    content = objects.get("table")
    monkeypatch.setattr(Folder, "get", lambda *_: Watched(content))
    assert all(get_table(objects, "table") == table for _ in range(500))
    assert releasers == {threading.get_ident()}
