"""Writing a user's file so that it appears whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from casereel.schema.errors import UsageError, naming


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """The draft is alone in a folder, where a writer may keep its own files."""
    if path.exists() and not path.is_file():
        raise UsageError(f"{path}: not an ordinary file.")
    with naming(path), tempfile.TemporaryDirectory(prefix=".casereel-", dir=path.parent) as folder:
        yield (draft := Path(folder, f"draft{path.suffix}").absolute())
        draft.replace(path)
