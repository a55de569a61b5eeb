"""Whether there is an NVIDIA card, and whether the installed torch can use it. Asking loads no torch."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version


@dataclass(frozen=True, kw_only=True)
class Card:
    name: str
    capability: float


def first_card() -> Card | None:
    program = shutil.which("nvidia-smi")
    if not program or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    try:
        query = [program, "--query-gpu=name,compute_cap", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout
        name, capability = answer.splitlines()[0].rsplit(",", 1)
        return Card(name=name.strip(), capability=float(capability))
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
