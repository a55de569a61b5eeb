"""Whether there is an NVIDIA card, and whether the installed torch can use it. Asking loads no torch."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version

from casereel.schema.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class Card:
    name: str
    capability: float
    driver: str = ""


def workers_per_card() -> int:
    return int(_setting("CASEREEL_GPU_WORKERS", 1, 16))


def nvdec_share() -> float:
    """Of a GPU worker's decoding threads, those that decode on the card."""
    return _setting("CASEREEL_NVDEC", 0, 1)


def _setting(name: str, low: float, high: float) -> float:
    with suppress(ValueError):
        if low <= (value := float(os.environ.get(name) or low)) <= high:
            return value
    raise UsageError(f"{name}: give a number from {low} to {high}.")


def first_card() -> Card | None:
    program = shutil.which("nvidia-smi")
    if not program or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    try:
        query = [program, "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout
        name, capability, driver = answer.splitlines()[0].rsplit(",", 2)
        return Card(name=name.strip(), capability=float(capability), driver=driver.strip())
    except OSError, subprocess.SubprocessError, IndexError, ValueError:
        return None


def obstacle(card: Card, architectures: Sequence[str]) -> str | None:
    """Why torch, built for `architectures` (none if it cannot reach CUDA), cannot use the card, and what fixes it."""
    oldest = min((int("".join(filter(str.isdigit, name))) / 10 for name in architectures), default=None)
    if oldest is not None and oldest <= card.capability:
        return None
    # CUDA 12.6 is the last build for cards before Turing, and it also runs on older drivers. It ends at Hopper.
    build = "cu126" if card.capability < 10 else "cu130"
    packages = " ".join(f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "torchvision"))
    return (
        f"the installed torch cannot use the {card.name} (compute capability {card.capability}). This fixes it: "
        f'uv pip install --python "{sys.executable}" --reinstall-package torch --reinstall-package torchvision '
        f"{packages} --index-url https://download.pytorch.org/whl/{build}"
    )
