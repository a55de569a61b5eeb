"""Objects in a MinIO bucket."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Self, cast
from urllib.parse import urlsplit

import urllib3
from minio import Minio, MinioAdmin, time
from minio.credentials.credentials import Credentials
from minio.credentials.providers import StaticProvider
from minio.deleteobjects import DeleteObject
from minio.error import MinioAdminException, MinioException, S3Error
from minio.signer import sign_v4_s3

from casereel.schema.errors import Fault, NoSpace, Outage, UsageError
from casereel.store.objects import Objects

REGION = "us-east-1"  # given, so that no client asks for it
_UNUSABLE_SHARE = 0.01  # MinIO refuses to fill a disk past 99%


@dataclass(frozen=True)
class Bucket(Objects):
    scheme: str
    host: str
    name: str
    access_key: str
    secret_key: str = field(repr=False)

    @classmethod
    def at(cls, url: str) -> Self:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or not parts.path.strip("/"):
            raise UsageError("CASEREEL_S3_URL: give the bucket as http://HOST:PORT/BUCKET.")
        try:
            keys = os.environ["CASEREEL_S3_ACCESS_KEY"], os.environ["CASEREEL_S3_SECRET_KEY"]
        except KeyError as error:
            raise UsageError(f"{error.args[0]}: it must be set beside CASEREEL_S3_URL.") from None
        return cls(parts.scheme, parts.netloc, parts.path.strip("/"), *keys)

    def exists(self, key: str) -> bool:
        with self._reporting("read"):
            try:
                _client(self).stat_object(self.name, key)
            except S3Error as error:
                if error.code not in ("NoSuchKey", "NoSuchBucket"):
                    raise
                return False
        return True

    def keys(self, folder: str) -> set[str]:
        with self._reporting("read"):
            try:
                found = _client(self).list_objects(self.name, f"{folder}/", recursive=True)
                return {str(item.object_name) for item in found}
            except S3Error as error:
                if error.code != "NoSuchBucket":
                    raise
                return set()

    def get(self, key: str, offset: int = 0, length: int | None = None) -> bytes:
        with self._reporting("read"):
            return _client(self).get_object(self.name, key, offset, length or 0).read()

    def put(self, key: str, content: bytes | memoryview, sha256: bytes | None = None) -> None:
        digest = (sha256 or hashlib.sha256(content).digest()).hex()
        with self._reporting("write to"):
            answer = self._put(key, content, digest)
            if b"NoSuchBucket" in answer.data:
                with suppress(S3Error):  # another process made it first
                    _client(self).make_bucket(self.name)
                answer = self._put(key, content, digest)
            if answer.status != 200:
                raise S3Error.fromxml(answer) if answer.data.startswith(b"<?xml") else MinioException(answer.reason)

    def remove_folder(self, folder: str) -> None:
        with self._reporting("write to"):
            for failure in _client(self).remove_objects(self.name, map(DeleteObject, self.keys(folder))):
                raise MinioException(failure.code)

    def space(self) -> tuple[int, int]:
        provider = StaticProvider(self.access_key, self.secret_key)
        admin = MinioAdmin(endpoint=self.host, credentials=provider, secure=self.scheme == "https", http_client=_pool())
        with self._reporting("read"):
            drives = [drive for server in json.loads(admin.info())["servers"] for drive in server.get("drives", [])]
        free, total = (sum(drive.get(name, 0) for drive in drives) for name in ("availspace", "totalspace"))
        return max(free - int(_UNUSABLE_SHARE * total), 0), total

    def _put(self, key: str, content: bytes | memoryview, digest: str) -> urllib3.BaseHTTPResponse:
        """The server checks the bytes against our digest. The SDK's own call would hash and copy them again."""
        url, now = f"{self.scheme}://{self.host}/{self.name}/{key}", time.utcnow()
        headers = sign_v4_s3(
            method="PUT",
            url=urlsplit(url),
            region=REGION,
            headers={"Host": self.host, "x-amz-content-sha256": digest, "x-amz-date": time.to_amz_date(now)},
            credentials=Credentials(self.access_key, self.secret_key),
            content_sha256=digest,
            date=now,
        )
        return _pool().request("PUT", url, body=cast(bytes, content), headers=cast(dict[str, str], headers))

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        start = f"cannot {verb} the store's bucket at {self.host}"
        try:
            yield
        except S3Error as error:
            if error.code == "XMinioStorageFull":
                raise NoSpace(f"{start}: its disk is full.") from None
            raise (Fault if error.code == "NoSuchKey" else Outage)(f"{start}: {error.message}") from None
        except urllib3.exceptions.HTTPError, MinioException, MinioAdminException:
            raise Outage(f"{start}: MinIO does not answer.") from None


@cache
def _pool() -> urllib3.PoolManager:
    """One more try covers a connection that went stale. Callers wait out anything longer."""
    retries = urllib3.Retry(1, redirect=False, allowed_methods=None, respect_retry_after_header=False)
    return urllib3.PoolManager(maxsize=64, timeout=urllib3.Timeout(connect=3, read=20), retries=retries)


@cache
def _client(bucket: Bucket) -> Minio:
    keys = {"access_key": bucket.access_key, "secret_key": bucket.secret_key}
    return Minio(
        bucket.host,
        credentials=StaticProvider(**keys),
        secure=bucket.scheme == "https",
        region=REGION,
        http_client=_pool(),
    )
