"""Install programs from conda-forge: `fetch_programs.py FOLDER PROGRAM...` puts them in FOLDER/bin."""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler

PACKAGES = {"minio": "minio-server ==2025.01.20.14.49.07", "docker-compose": "docker-compose ==5.5.1"}


async def fetch(folder: Path, programs: list[str]) -> None:
    with tempfile.TemporaryDirectory() as cache:
        specs, system = [PACKAGES[name] for name in programs], rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, rattler.Gateway(Path(cache)), virtual_packages=system)
        await rattler.install(records, folder, cache_dir=Path(cache), show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(fetch(Path(sys.argv[1]).absolute(), sys.argv[2:]))
    except Exception as error:  # rattler's errors share no class
        sys.exit(f"Cannot get {' and '.join(sys.argv[2:])} from conda-forge: {error}")
