"""MinIO's SDK sends a file in parallel parts, while a thread computes its recording id: `minio_sdk.py FILE`."""

import hashlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from minio import Minio

BLOCK_BYTES = 16 << 20


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(BLOCK_BYTES), b"")
        return hashlib.sha256(b"".join(hashlib.sha256(block).digest() for block in blocks)).hexdigest()


url = urlsplit(os.environ["CASEREEL_S3_URL"])
keys = {"access_key": os.environ["CASEREEL_S3_ACCESS_KEY"], "secret_key": os.environ["CASEREEL_S3_SECRET_KEY"]}
client, bucket = Minio(url.netloc, secure=False, region="us-east-1", **keys), url.path.strip("/")
if not client.bucket_exists(bucket):
    client.make_bucket(bucket)
with ThreadPoolExecutor(1) as pool:
    digest = pool.submit(checksum, Path(sys.argv[1]))
    client.fput_object(bucket, "peer/file", sys.argv[1], part_size=BLOCK_BYTES, num_parallel_uploads=3)
    digest.result()
