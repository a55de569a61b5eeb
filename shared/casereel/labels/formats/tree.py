"""A dataset's files, in a folder or a ZIP. Nothing is unpacked to disk, and a label file can name no other file."""

import io
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO
from xml.etree.ElementTree import ParseError

from casereel.labels.dataset import IMAGE_SUFFIXES, Image
from casereel.schema import defaults
from casereel.schema.errors import CasereelError, naming
from casereel.schema.names import natural_order

_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations
_EXIF_ORIENTATION = 0x0112


class Tree:
    def __init__(self, path: Path, shown: str | None = None) -> None:
        self.shown, self._root, self._label_bytes = shown or str(path), path, 0
        self._archive: zipfile.ZipFile | None = None
        self.given: str | None = None  # a label file that was named, whose pictures lie near it
        with naming(self.shown):
            if path.is_dir():
                return
            if path.exists() and not path.is_file():
                raise CasereelError(f"{self.shown}: not an ordinary file.")
            with path.open("rb") as file:
                is_archive = file.read(2) == b"PK" or path.suffix.lower() == ".zip"
        if is_archive:
            self._open_archive()
        else:
            whole = path.absolute()
            self._root = whole.parents[whole.parent.name.lower() == "annotations"]
            self.given = whole.relative_to(self._root).as_posix()

    @cached_property
    def names(self) -> list[str]:
        found = list(self._members) if self._archive else list(self._walk())
        return sorted(found, key=natural_order)

    def ending(self, *suffixes: str) -> list[str]:
        return [name for name in self.names if name.lower().endswith(suffixes)]

    def where(self, name: str) -> str:
        if name == self.given:
            return self.shown
        return f"{self.shown}: {name}" if self._archive else str(self._root / name)

    def head(self, name: str) -> bytes:
        with self._opened(name) as file:
            return file.read(4096)

    def picture_bytes(self, name: str) -> bytes:
        with self._opened(name) as file:
            if len(content := file.read(defaults.MAX_IMAGE_BYTES + 1)) > defaults.MAX_IMAGE_BYTES:
                raise CasereelError(f"{self.where(name)}: past the limit of {defaults.MAX_IMAGE_BYTES >> 20} MiB.")
        return content

    @contextmanager
    def parsing(self, name: str, kind: str) -> Iterator[IO[bytes]]:
        """A label file. What a parser raises inside becomes a message that names it."""
        with naming(self.where(name)):
            self._label_bytes += self._members[name].file_size if self._archive else (self._root / name).stat().st_size
        if self._label_bytes > defaults.MAX_LABEL_BYTES:
            limit = f"{defaults.MAX_LABEL_BYTES >> 20} MiB"
            raise CasereelError(f"{self.where(name)}: past the limit of {limit} for a dataset's label files.")
        try:
            with self._opened(name) as file:
                yield file
        except UnicodeError:
            raise CasereelError(f"{self.where(name)}: not UTF-8 text. Save it as UTF-8.") from None
        except KeyError as error:
            raise CasereelError(f"{self.where(name)}: not sound {kind}: an entry lacks {str(error)[:60]}.") from None
        except RecursionError:
            raise CasereelError(f"{self.where(name)}: not sound {kind}: it is nested too deeply.") from None
        except (ParseError, ValueError, TypeError, AttributeError, LookupError, OverflowError) as error:
            reason = " ".join(str(error).split())[:200].rstrip(".")
            raise CasereelError(f"{self.where(name)}: not sound {kind}: {reason}.") from None

    def picture(self, *wanted: str) -> str | None:
        """The image whose path ends most like one of these, whatever its extension. None if two fit equally."""
        for name in wanted:
            parts = PurePosixPath(name.replace("\\", "/").casefold())
            parts = parts.with_suffix("") if parts.suffix in IMAGE_SUFFIXES else parts
            for first in range(len(parts.parts)):
                found = self._pictures.get(parts.parts[first:], [])
                exact = [own for own in found if own.casefold().endswith(name.casefold())]
                if len(found) == 1 or len(exact) == 1:
                    return (exact or found)[0]
        return None

    def loader(self, *wanted: str) -> Callable[[], bytes]:
        """Pictures are looked for only when one is needed."""
        return partial(self._load, wanted)

    def size_of(self, name: str) -> tuple[int, int]:
        with self._opened(name) as file:
            return picture_size(file, self.where(name))

    def _load(self, wanted: tuple[str, ...]) -> bytes:
        if not (name := self.picture(*wanted)):
            raise MissingPicture(f"{self.shown}: the image {wanted[-1][:200]} is missing. Put it beside the labels.")
        return self.picture_bytes(name)

    @cached_property
    def _pictures(self) -> dict[tuple[str, ...], list[str]]:
        """By every ending of their paths."""
        found = defaultdict(list)
        for name in self.ending(*IMAGE_SUFFIXES):
            parts = PurePosixPath(name.casefold()).with_suffix("").parts
            for first in range(len(parts)):
                found[parts[first:]].append(name)
        return found

    @contextmanager
    def _opened(self, name: str) -> Iterator[IO[bytes]]:
        try:
            with (
                naming(self.where(name)),
                self._archive.open(self._members[name]) if self._archive else (self._root / name).open("rb") as file,
            ):
                yield file
        except RecursionError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            reason = "it has a password" if "password" in str(error) else "the archive is damaged"
            raise CasereelError(f"{self.where(name)}: {reason}. Export it again.") from None

    def _open_archive(self) -> None:
        try:
            self._archive = zipfile.ZipFile(self._root)
        except zipfile.BadZipFile, OSError, ValueError, NotImplementedError:
            raise CasereelError(f"{self.shown}: the ZIP archive is cut off or damaged. Export it again.") from None
        members = {part.filename.replace("\\", "/"): part for part in self._archive.infolist() if not part.is_dir()}
        if len(members) > defaults.MAX_LABEL_FILES:
            raise CasereelError(f"{self.shown}: past the limit of {defaults.MAX_LABEL_FILES:,} files.")
        if sum(part.file_size for part in members.values()) > defaults.MAX_ARCHIVE_BYTES:
            raise CasereelError(f"{self.shown}: unpacked, past the limit of {defaults.MAX_ARCHIVE_BYTES >> 30} GiB.")
        if outside := [name for name in members if name.startswith("/") or ".." in name.split("/")]:
            raise CasereelError(f"{self.shown}: {outside[0][:200]} lies outside the archive's own folder.")
        self._members = {name: part for name, part in members.items() if not any(map(_is_hidden, name.split("/")))}

    def _walk(self) -> Iterator[str]:
        visited, count = set(), 0
        for folder, subfolders, names in self._root.walk(follow_symlinks=True):
            if folder.resolve() in visited or "catalog.sqlite" in names:
                subfolders.clear()
                continue
            visited.add(folder.resolve())
            subfolders[:] = [name for name in subfolders if not _is_hidden(name)]
            if (count := count + len(names)) > defaults.MAX_LABEL_FILES:
                raise CasereelError(f"{self._root}: past the limit of {defaults.MAX_LABEL_FILES:,} files.")
            start = "".join(f"{part}/" for part in folder.relative_to(self._root).parts)
            yield from (start + name for name in names if not _is_hidden(name) and (folder / name).is_file())


class MissingPicture(CasereelError):
    pass


def picture_size(file: IO[bytes] | bytes, name: str) -> tuple[int, int]:
    """As it is shown, from its header alone."""
    import PIL.Image

    try:
        formats = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")
        with PIL.Image.open(io.BytesIO(file) if isinstance(file, bytes) else file, formats=formats) as picture:
            is_sideways = picture.format != "PNG" and picture.getexif().get(_EXIF_ORIENTATION) in _SIDEWAYS
            width, height = picture.size
    # Once Ultralytics is loaded, an unknown format sends Pillow looking for a HEIF plug-in.
    except OSError, ValueError, ImportError, PIL.Image.DecompressionBombError:
        raise CasereelError(f"{name}: not an image, or a damaged one.") from None
    if width * height > defaults.MAX_PICTURE_PIXELS:
        raise CasereelError(f"{name}: it is {width}×{height}, past the limit of 8192×8192.")
    return (height, width) if is_sideways else (width, height)


def sized(image: Image, origin: str) -> Image:
    """YOLO's files do not give a size."""
    if image.width:
        return image
    if not image.picture:
        raise CasereelError(f"{origin}: it does not give the size of {image.name}.")
    return image.resized(*picture_size(image.picture(), f"{origin}: {image.name}"))


def refuse_entities(head: bytes) -> None:
    """Entities are how a small XML file becomes a huge one. No labelling tool writes any."""
    if b"<!ENTITY" in head:
        raise ValueError("it declares XML entities")


def _is_hidden(name: str) -> bool:
    return (name.startswith(".") and name != ".") or name == "__MACOSX"
