"""Sort a folder's files into images, sets of files that make one image, and clutter."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from plic_cli.errors import ImageError
from plic_cli.formats.files.addresses import as_path, is_address
from plic_cli.formats.files.side_files import SIDE_SUFFIXES, side_names
from plic_cli.formats.files.signatures import is_zarr, pair_partner, sniff

PICTURE_SUFFIXES = (
    *(".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".jp2", ".j2k", ".j2c", ".jpx", ".jpf"),
    *(".tif", ".tiff", ".btf", ".tf8", ".gtiff"),
)
"""These may have side files."""
IMAGE_SUFFIXES = (
    *(*PICTURE_SUFFIXES, ".nii", ".nii.gz"),
    *(".nrrd", ".nhdr", ".mha", ".mhd", ".mgh", ".mgz", ".mrc", ".mrcs", ".mrc.gz", ".map.gz"),
    *(".vrt", ".zarr", ".czi", ".nd2", ".lif"),
)
HEADERS = {"NRRD": "volumes.nrrd", "MetaImage": "volumes.metaimage", "VRT": "gis.virtual"}
"""Formats that may keep their values in other files. Each module has `data_names(path)`."""
HEADER_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd", ".vrt")
PAIR_SUFFIXES = (".hdr", ".img")
OME_SUFFIXES = (".ome.tif", ".ome.tiff", ".ome.btf", ".ome.tf8")
DICOM_SUFFIXES = (".dcm", ".dcm.gz", ".dicom", ".ima")
UNSUPPORTED_SUFFIXES = (
    *(".oib", ".oir", ".vsi", ".ims", ".dm3", ".dm4"),
    *(".mnc", ".heic", ".heif", ".avif", ".jxl", ".exr"),
    *(".gipl", ".zvi", ".dv", ".fits", ".pfm", ".pam", ".tga"),
    *(".img", ".bil", ".bip", ".bsq", ".ntf", ".nitf", ".ecw", ".sid"),
    *(".raw", ".vol", ".rec", ".isq", ".aim", ".am", ".txm", ".emd", ".ser", ".psd"),
    *(".h5", ".hdf", ".hdf5", ".nc", ".npy"),
)
"""Images that plic cannot read. They fail aloud, for passing over them would lose them."""
PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
CLUTTER_SUFFIXES = (
    *(".txt", ".csv", ".tsv", ".json", ".xml", ".html", ".md", ".pdf", ".log", ".db", ".ini"),
    *(".zip", ".py", ".prj", ".ovr", ".rrd", *SIDE_SUFFIXES),
    *(".tmp", ".part", ".partial", ".crdownload", ".bak", "~"),
)
"""Never opened. Overviews, side masks, backups and unfinished downloads look like images inside."""
IMAGE_ENDINGS = ("png", "tif", "nii.gz", "nrrd", "mrc", "ome.zarr")
"""The formats in which labels are written pixel by pixel."""
REAL_VALUED = ("probabilities", "fractions", "corrected", "shading")
"""Fields of a segmentation that are written as floats, under their own names."""
RESULT_SUFFIXES = (
    *(f".{kind}.{end}" for kind in ("labels", "roi") for end in (*IMAGE_ENDINGS, "geojson", "dcm")),
    *(f".{kind}.{end}" for kind in REAL_VALUED for end in ("tif", "nii.gz", "ome.zarr")),
    ".preview.png",
)
"""Every key that `result_files` can return."""
SAME_DIRECTION = 1e-3
"""Scanners round direction cosines differently from slice to slice, far below this."""


class Source(NamedTuple):
    """What is read as one: a file with its side files, or the files of a series, set or group.

    Paths are kept as text, since a run may hold a million, and a Path costs more than a stat.
    """

    name: str
    """What its results are called. `find_sources` gives the last part, and the walk adds the
    folders. If it is empty, the source goes by its folder's name."""
    folder: str
    files: tuple[str, ...]
    """Paths from the folder. The first is the file that a reader opens."""
    companions: tuple[tuple[str, str], ...] = ()
    """Pairs of an option, such as "mask", and its file or series folder for this source."""
    problem: str = ""
    """Why it cannot be done, where that is known before it is opened."""

    @classmethod
    def of(cls, paths: Sequence[Path], name: str, problem: str = "") -> "Source":
        """The source of these files, whose folder is that of the first."""
        folder, slash, first = str(paths[0]).rpartition("/")
        folder = folder or slash or "."
        return cls(name, folder, (first, *[_from(folder, p) for p in paths[1:]]), (), problem)

    @property
    def path_strings(self) -> list[str]:
        return [f"{self.folder}/{file}" for file in self.files]

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(map(as_path, self.path_strings))

    @property
    def location(self) -> str:
        """Where to look for it, in a message."""
        last = self.files[0] if len(self.files) == 1 else self.name.rpartition("/")[2]
        folder = as_path(self.folder)
        return str(folder if len(self.files) > 1 and last == folder.name else folder / last)


class Probe(NamedTuple):
    """What a look inside a file showed. All text, so `Probe(*stored)` restores it from JSON."""

    role: str
    """One of "image", "clutter", "unknown" and "member"; the rest is for members of a set."""
    group: str = ""
    name: str = ""
    """The set's name; empty to name it after its first file."""
    layout: str = ""
    """Numbers, spaced, on which the slices of one volume agree."""
    place: str = ""
    """Whatever orders the slices. Files that all have the same one make no stack."""
    needs: str = ""
    """The files that hold an image's values, as paths from its folder, a line for each."""


IMAGE, CLUTTER, UNKNOWN = Probe("image"), Probe("clutter"), Probe("unknown")
UNREAD = Probe("image", "unread")
"""A file that could not be read. It is not cached, since it may be readable next time."""


def probe(path: Path) -> Probe:
    """Look at a file's header. This never raises: a damaged image fails when it is read."""
    from plic_cli.formats.faults import plain_errors

    name = path.name.lower()
    try:
        with plain_errors():
            kind = sniff(path)
            if kind == "DICOM":
                from plic_cli.formats.dicom.membership import probe_dicom

                return probe_dicom(path)
            if kind == "TIFF" and name.endswith(OME_SUFFIXES):
                from plic_cli.formats.tiff.ome import probe_ome

                return probe_ome(path)
            if kind in HEADERS:
                reader = import_module(f"plic_cli.formats.{HEADERS[kind]}")
                return Probe("image", needs="\n".join(reader.data_names(path)))
            if kind == "NIfTI" and name.endswith(PAIR_SUFFIXES):
                return Probe("member", path.stem)
    except ImageError:
        return CLUTTER if name.endswith((".tar.gz", ".tgz")) else UNREAD
    claims = name.endswith((*DICOM_SUFFIXES, *IMAGE_SUFFIXES)) or unsupported_suffix(path)
    return IMAGE if kind or claims else UNKNOWN


def unsupported_suffix(path: Path) -> str:
    """Such as ".heic" or ".tif.gz"; empty for a name that claims no image or a readable one."""
    name, last = path.name.lower(), path.suffix.lower()
    if last not in PACKED_SUFFIXES or name.endswith((*IMAGE_SUFFIXES, *DICOM_SUFFIXES)):
        return last if last in UNSUPPORTED_SUFFIXES else ""
    inner = Path(name).with_suffix("").suffix
    return (
        inner + last if inner in (*IMAGE_SUFFIXES, *DICOM_SUFFIXES, *UNSUPPORTED_SUFFIXES) else ""
    )


def find_sources(
    files: Iterable[Path], named_outright: bool = False, probe: Callable[[Path], Probe] = probe
) -> list[Source]:
    """The images among the files of one folder, sorted by name.

    Files named outright are never dropped: one that is no image fails when it is read.
    `probe` is called only for a file whose name says too little. A caller may pass a cached one.
    """
    sources, unknown, parts = [], [], set[Path]()
    sets: dict[str, list[tuple[Path, Probe]]] = defaultdict(list)
    by_name = {path.name: path for path in files}
    has_sides = any(name.lower().endswith(SIDE_SUFFIXES) for name in by_name)
    for name, path in sorted(by_name.items()):
        found = _by_name(path) or probe(path)
        if found.role == "member":
            sets[found.group].append((path, found))
        elif found.needs:
            sources.append(_with_data_files(path, found))
            parts.update(part for part in sources[-1].paths[1:] if _by_name(part) is None)
        elif named_outright:
            sources.append(with_side_files(path))
        elif found.role == "image":
            listed = by_name.__contains__
            sources.append(with_side_files(path, listed) if has_sides else Source.of((path,), name))
        elif found.role == "unknown":
            unknown.append(path)
    sources = [source for source in sources if not parts or source.paths[0] not in parts]
    # A slice cut within its DICOM preamble cannot be recognised. If it is named like a series'
    # slices but for the digits, it is kept so that it fails aloud.
    numbered = {_pattern(path) for members in sets.values() for path, _ in members}
    sources += [Source.of((path,), path.name) for path in unknown if _pattern(path) in numbered]
    for members in sets.values():
        stacks = _split_by_layout(members)
        sources += map(_with_rest_of_set, stacks) if named_outright else stacks
    return sorted(sources, key=lambda source: source.name)


def data_file(header: Path, name: str) -> Path:
    """The file that a header names for its values."""
    path = header.parent / name
    if not path.is_file():
        raise ImageError(f"its values should be in {path.name}, which is absent")
    return path


def source_at(path: Path) -> Source:
    """The one image at a path: a file, a Zarr folder, or a folder that holds one series."""
    if path.name.lower().endswith(HEADER_SUFFIXES):
        return _with_data_files(path, probe(path))
    if not path.is_dir() or is_zarr(path):
        return _with_rest_of_set(with_side_files(path))
    sources = find_sources(file for file in path.iterdir() if file.is_file())
    if len(sources) != 1:
        raise ImageError(f"the folder holds {len(sources)} images, not one")
    return sources[0]


def _with_data_files(path: Path, found: Probe) -> Source:
    """A header with the data files that exist. An absent one is reported when it is read."""
    parts = (path.parent / name for name in found.needs.splitlines() if not name.startswith("/vsi"))
    return Source.of((path, *(part for part in parts if part.is_file())), path.name)


def _with_rest_of_set(source: Source) -> Source:
    """Add the files that the reader will open though nobody named them, so that changes show.

    They are the other half of a .hdr and .img pair, or the rest of an OME set.
    """
    name, others = source.files[0].lower(), []
    if name.endswith(PAIR_SUFFIXES):
        others = [pair_partner(source.paths[0]).name]
    elif name.endswith(OME_SUFFIXES):
        from plic_cli.formats.faults import plain_errors
        from plic_cli.formats.tiff.ome import set_members

        with suppress(ImageError), plain_errors():  # a damaged file fails when it is read
            others = set_members(source.paths[0])
    present = (other for other in others if as_path(f"{source.folder}/{other}").is_file())
    return source._replace(files=tuple(dict.fromkeys((*source.files, *present))))


def with_side_files(path: Path, exists: Callable[[str], bool] | None = None) -> Source:
    """A picture with its side files, so that a change to one of them makes its results stale."""
    name = path.name
    if _by_name(path) != IMAGE or not name.lower().endswith(PICTURE_SUFFIXES):
        return Source.of((path,), name)
    sides = side_names(name, exists or partial(_is_beside, path))
    return Source.of((path, *map(path.with_name, sides)), name)


def _is_beside(path: Path, name: str) -> bool:
    """Without making a Path, since a rerun asks this 16 times for each mask."""
    text = str(path).removesuffix(path.name) + name
    return as_path(text).is_file() if is_address(text) else os.path.isfile(text)  # noqa: PTH113


def _from(folder: str, path: Path) -> str:
    """The path from a folder. It may lead out of it, since a header can name any file."""
    text = str(path)
    if text.startswith(f"{folder}/"):
        return text[len(folder) + 1 :]
    return os.path.relpath(text, folder if is_address(folder) else os.path.realpath(folder))


def _pattern(path: Path) -> str:
    return re.sub(r"\d+", "0", path.name)


def _by_name(path: Path) -> Probe | None:
    name = path.name.lower()
    if name.startswith(".") or name.endswith(CLUTTER_SUFFIXES):
        return CLUTTER
    if name.endswith(IMAGE_SUFFIXES) and not name.endswith(OME_SUFFIXES + HEADER_SUFFIXES):
        return IMAGE
    return None


def _split_by_layout(members: list[tuple[Path, Probe]]) -> list[Source]:
    """Divide a set into stacks of one size and direction.

    The largest takes the set's name, and the others get a number. Files that all have the same
    place make no stack, so each becomes an image of its own.
    """
    layouts: dict[str, dict[Path, str]] = {}
    for path, found in members:
        layout = next((known for known in layouts if _agree(known, found.layout)), found.layout)
        layouts.setdefault(layout, {})[path] = found.place
    stacks: list[tuple[Path, ...]] = []
    strays: list[Source] = []
    for places in sorted(layouts.values(), key=len, reverse=True):
        distinct = set(places.values())
        if len(distinct) == 1 and distinct != {""}:
            strays += [Source.of((path,), path.name) for path in places]
        else:
            stacks.append(tuple(places))
    name = members[0][1].name or members[0][0].name
    return strays + [
        Source.of(paths, name + f"-{n}" * (n > 1)) for n, paths in enumerate(stacks, 1)
    ]


def _agree(first: str, second: str) -> bool:
    ours, theirs = first.split(), second.split()
    return first == second or (
        len(ours) == len(theirs)
        and all(
            abs(float(a) - float(b)) < SAME_DIRECTION for a, b in zip(ours, theirs, strict=True)
        )
    )
