"""Fetching starting weights. These are the only downloads, and happen only when they are asked for."""

import hashlib
import http.client
import re
import urllib.error
import urllib.request
import zipfile
from pathlib import Path

from casereel.pipeline.listener import Listener
from casereel.schema import defaults
from casereel.schema.errors import CasereelError, UsageError, naming
from casereel.store.drafts import drafting

_BACKBONE_FILES = {
    "config.json": "1809f83e3bdb1609a501a610ad4a742f4fd8ae44d72ca4aa0df52d1f2ac8628d",
    "model.safetensors": "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
}


def require_known(name: str) -> str:
    if not re.fullmatch(r"yolo(v8|11|26)[nsmlx](-pose)?", name := name.lower().removesuffix(".pt")):
        raise UsageError(f"{name}: give yolov8, yolo11 or yolo26, a size from n, s, m, l and x, and perhaps -pose.")
    return name


def fetch(name: str, mirror: str, out: Path, listener: Listener) -> None:
    if out.exists():
        raise UsageError(f"{out}: this file is there already.")
    with drafting(out) as draft:
        if not zipfile.is_zipfile(_download(mirror, f"{name}.pt", draft, listener)):
            raise CasereelError(f"{mirror.rstrip('/')}/{name}.pt: what came is cut off, or is not a model.")


def fetch_backbone(mirror: str, folder: Path, listener: Listener) -> None:
    for name, digest in _BACKBONE_FILES.items():
        with naming(folder), _download(mirror, name, folder / name, listener).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                raise CasereelError(
                    f"{mirror.rstrip('/')}/{name}: what came is not {defaults.BACKBONE}'s, or is cut off."
                )


def _download(mirror: str, name: str, out: Path, listener: Listener) -> Path:
    if not (url := f"{mirror.rstrip('/')}/{name}").startswith(("https://", "http://")):
        raise UsageError(f"{mirror}: a mirror's address starts with https:// or http://.")
    try:
        with out.open("wb") as file, urllib.request.urlopen(url, timeout=30) as answer:
            listener.begin(f"Fetching {url}", answer.length)
            while block := answer.read(1 << 20):
                with naming(out):
                    file.write(block)
                listener.advance(len(block))
                if file.tell() > defaults.MAX_MODEL_BYTES:
                    raise CasereelError(f"{url}: over {defaults.MAX_MODEL_BYTES >> 30} GiB, so it is not a model.")
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = error.reason if isinstance(error, urllib.error.URLError) else error
        raise CasereelError(f"{url}: {reason}. Without the internet, copy the file here, or give --mirror.") from None
    return out
