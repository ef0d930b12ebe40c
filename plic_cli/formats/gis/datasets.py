"""Open a source in GDAL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rasterio
from rasterio.abc import FileContainer
from rasterio.errors import RasterioError

from plic_cli.formats.faults import damaged

DRIVERS = {"TIFF": "GTiff", "JPEG 2000": "JP2OpenJPEG", "WebP": "WEBP"}
"""GDAL's drivers, where their names differ from ours. One is always named, since GDAL would
otherwise open a file that describes a server too."""
SETTINGS = {
    "GDAL_CACHEMAX": 64_000_000,
    "GDAL_DISABLE_READDIR_ON_OPEN": True,  # or each image of a large folder lists it
    "GDAL_VRT_ENABLE_PYTHON": False,
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # or a cut stream is padded with grey
}


@contextmanager
def opened(paths: Sequence[Path], kind: str) -> Iterator[Any]:
    """The first of a source's files, as a dataset."""
    is_plain = isinstance(paths[0], Path) and str(paths[0]).isprintable()
    files = None if is_plain else _Files(paths)
    name = paths[0].absolute() if files is None else files.first
    try:
        with (
            rasterio.Env(**SETTINGS),
            rasterio.open(name, driver=DRIVERS.get(kind, kind), opener=files) as dataset,
        ):
            yield dataset
    except RasterioError as error:
        cause: BaseException = error
        while cause.__cause__:  # rasterio's own words are only "Read failed"
            cause = cause.__cause__
        raise damaged(kind, str(cause).replace(f"{paths[0].parent}/", "")) from error


class _Files(FileContainer):  # type: ignore[misc]
    """Lends GDAL the files that it cannot open by name, such as one whose name is not UTF-8."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = {str(path).encode(errors="replace").decode(): path for path in paths}
        self.first = next(iter(self._paths))

    def open(self, path: str, mode: str = "r", **_: Any) -> Any:
        return self._find(path).open("rb")

    def isfile(self, path: str) -> bool:
        return path in self._paths

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        return []

    def mtime(self, path: str) -> int:
        return 0

    def size(self, path: str) -> int:
        return self._find(path).stat().st_size

    def rm(self, path: str) -> None:
        raise PermissionError(path)

    def _find(self, path: str) -> Path:
        if path not in self._paths:
            raise FileNotFoundError(path)
        return self._paths[path]
