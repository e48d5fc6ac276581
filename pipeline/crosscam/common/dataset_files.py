"""Reading a dataset's files from a directory, a zip archive or a tar archive."""

import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from crosscam.common.arrays import Pixels
from crosscam.errors import CrosscamError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"})
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz")


def decode_image(content: bytes, name: object) -> Pixels:
    """Return the RGB pixels with the EXIF orientation applied. `name` appears in the error message."""
    image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB) if content else None
    if image is None:
        raise CrosscamError(f"{name} is not a readable image")
    return np.asarray(image, np.uint8)


class DatasetFiles:
    """The files under a directory, or in a zip or tar archive, except hidden files.

    With `open_archives`, archives directly in the directory are treated as extracted there, for multi-part datasets.
    """

    def __init__(self, path: Path, *, open_archives: bool = False) -> None:
        self.path = path
        self._readers: dict[str, Callable[[str], bytes]] = {}
        if path.is_dir():
            for part in sorted(path.iterdir()) if open_archives else ():
                if part.is_file() and part.name.lower().endswith(_ARCHIVE_SUFFIXES) and not part.name.startswith("."):
                    self._readers |= _create_archive_readers(part)
            self._readers |= _create_directory_readers(path)
        elif path.exists():
            self._readers = _create_archive_readers(path)
        else:
            raise CrosscamError(f"{path} does not exist")
        self.names = sorted(name for name in self._readers if not get_base_name(name).startswith("."))

    def list_images(self, directory_name: str | None = None) -> list[str]:
        """Return the sorted names of all images, or of those whose parent, at any depth, is `directory_name`."""
        images = [name for name in self.names if name[name.rfind(".") :].lower() in IMAGE_SUFFIXES]
        if directory_name is None:
            return images
        return [
            name for name in images if f"/{self.path.name}/{name}".rpartition("/")[0].endswith(f"/{directory_name}")
        ]

    def find_file(self, base_name: str) -> str | None:
        """Return the full name of the first file with `base_name`, at any depth."""
        return next((name for name in self.names if get_base_name(name) == base_name), None)

    def read_bytes(self, name: str) -> bytes:
        try:
            return self._readers[name](name)
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:  # RuntimeError: a password is needed
            raise CrosscamError(f"cannot extract {name} from {self.path}: {error}") from None

    def read_image(self, name: str) -> Pixels:
        return decode_image(self.read_bytes(name), self.path / name)


def get_base_name(name: str) -> str:
    """Return the last component of `name`. `pathlib` is too slow for the million names in MARS."""
    return name.rpartition("/")[2]


def _create_directory_readers(root: Path) -> dict[str, Callable[[str], bytes]]:
    names: list[str] = []
    visited_paths = set()
    for directory, subdirectories, files in os.walk(root, followlinks=True):
        if (resolved_path := Path(directory).resolve()) in visited_paths:
            subdirectories.clear()
            continue
        visited_paths.add(resolved_path)
        prefix = "".join(f"{part}/" for part in Path(directory).relative_to(root).parts)
        names += (prefix + file for file in files)
    return dict.fromkeys(names, lambda name: (root / name).read_bytes())


def _create_archive_readers(path: Path) -> dict[str, Callable[[str], bytes]]:
    try:
        if not tarfile.is_tarfile(path):
            archive = zipfile.ZipFile(path)
            return dict.fromkeys((name for name in archive.namelist() if not name.endswith("/")), archive.read)
        with tarfile.open(path) as tar:  # a compressed tar has no random access
            contents = {member.name: file.read() for member in tar if (file := tar.extractfile(member))}
        return dict.fromkeys(contents, contents.__getitem__)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError):
        raise CrosscamError(f"{path} is not a directory, a whole zip archive or a whole tar archive") from None
