"""Labels to polygons and back: in longitude and latitude on a map, and otherwise in pixels.

Pixel coordinates are QuPath's: x to the right and y down from the first pixel's outer corner.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio import Env, features, warp

from plic_cli.errors import ImageError
from plic_cli.formats.output.colours import label_colours
from plic_cli.formats.scan import Frame
from plic_cli.settings import tidy_name
from plic_cli.types import Array

LONGITUDE_LATITUDE = "OGC:CRS84"
DECIMALS = 9
"""Of a degree: a tenth of a millimetre."""
STRAIGHT = 32
"""A straight edge on the map bends in longitude and latitude, so it gets a point this often."""
SAFE_LABEL = 2**31 - 1

Json = dict[str, Any]


def geojson_bytes(labels: Array, frame: Frame, names: Sequence[str]) -> bytes:
    """A polygon for each patch of each label but 0. A volume gives them slice by slice."""
    colours, lines = label_colours(len(names)).tolist(), []
    with Env():
        for z, plane in enumerate(_as_slices(labels, frame)):
            plane = np.ascontiguousarray(plane, np.int32)
            # Patches that meet only at a corner are apart, or their rings would cross.
            for geometry, value in features.shapes(plane, plane > 0, connectivity=4):
                label = int(value)
                geometry = _on_globe(geometry, frame) if _is_on_map(frame) else _wound(geometry)
                if labels.ndim == 3:
                    geometry["plane"] = {"c": -1, "z": z, "t": 0}
                kind = {"name": names[label - 1], "color": colours[label]}
                own = {"label": label, "objectType": "annotation", "classification": kind}
                feature = {"type": "Feature", "properties": own, "geometry": geometry}
                lines.append(json.dumps(feature, separators=(",", ":")))
    return ('{"type":"FeatureCollection","features":[\n' + ",\n".join(lines) + "\n]}\n").encode()


def class_names(path: Path) -> set[str]:
    """The class names that a file's shapes have. Numbers are not names."""
    shapes = [each for each in _features(json.loads(path.read_bytes())) if each.get("geometry")]
    classes = (_class_of(each.get("properties") or {}) for each in shapes)
    return {tidy_name(each) for each in classes if not each.isdecimal()}


def draw_geojson(path: Path, frame: Frame, names: Sequence[str] = ()) -> Array:
    """Each shape has its `label` or `class`. Names are numbered as given, or by the alphabet."""
    document = json.loads(path.read_bytes())
    shapes = [each for each in _features(document) if each.get("geometry")]
    numbers = _numbers([_class_of(each.get("properties") or {}) for each in shapes], names)
    labels = np.zeros(frame.shape, np.int32)
    slices = _as_slices(labels, frame)
    # A shape with no plane of its own is on every slice.
    by_plane: dict[int | None, list[tuple[Json, int]]] = {}
    with Env():
        to_pixels = _to_pixels(document, frame)
        for shape, number in zip(shapes, numbers, strict=True):
            plane = shape["geometry"].get("plane", {}).get("z")
            # QuPath leaves the first plane unsaid.
            plane = (
                0 if plane is None and "objectType" in (shape.get("properties") or ()) else plane
            )
            by_plane.setdefault(plane, []).append((_mapped(shape["geometry"], to_pixels), number))
        for z, plane in enumerate(slices):
            if own := by_plane.get(None, []) + by_plane.get(z, []):
                own.sort(key=lambda pair: -_extent(pair[0]))
                plane[:] = features.rasterize(own, plane.shape, dtype="int32", skip_invalid=False)
    if shapes and not labels.any():
        where = "longitude and latitude, or its `crs`" if _is_on_map(frame) else "pixels"
        raise ImageError(f"its shapes, read in {where}, cover no pixel of the image")
    return labels


def _as_slices(array: Array, frame: Frame) -> Array:
    """A view as (slice, y, x)."""
    return array.transpose(frame.zyx_order)[(None,) * (3 - array.ndim)]


def _is_on_map(frame: Frame) -> bool:
    return frame.placement is not None and frame.placement.system not in ("patient", "map")


def _grid(frame: Frame) -> tuple[Array, Array, str]:
    """The map's position of the outer corner, its steps for x and y, and its reference system."""
    assert frame.placement
    steps = frame.placement.steps[[frame.axes.index(axis) for axis in "XY"], :2]
    return frame.placement.origin[:2] - steps.sum(axis=0) / 2, steps, frame.placement.system


def _on_globe(polygon: Json, frame: Frame) -> Json:
    corner, steps, system = _grid(frame)
    on_map = _mapped(polygon, lambda ring: corner + _with_waypoints(ring) @ steps)
    return _wound(warp.transform_geom(system, LONGITUDE_LATITUDE, on_map, precision=DECIMALS))


def _with_waypoints(ring: Array) -> Array:
    along = np.append(0, abs(np.diff(ring, axis=0)).sum(axis=1).cumsum())
    long = np.flatnonzero(np.diff(along) > STRAIGHT)
    if not long.size:
        return ring
    added = [np.arange(along[i] + STRAIGHT, along[i + 1], STRAIGHT) for i in long]
    at = np.sort(np.concatenate([along, *added]))
    return np.column_stack([np.interp(at, along, column) for column in ring.T])


def _wound(geometry: Json) -> Json:
    """Turn the rings as RFC 7946 asks: outlines anticlockwise, and holes clockwise."""
    polygons = geometry["coordinates"]
    for rings in [polygons] if geometry["type"] == "Polygon" else polygons:
        for index, ring in enumerate(rings):
            x, y = (np.array(ring) - ring[0]).T
            if (x[:-1] @ y[1:] > y[:-1] @ x[1:]) == bool(index):
                rings[index] = ring[::-1]
    return geometry


def _to_pixels(document: Any, frame: Frame) -> Callable[[Array], Array]:
    """The mapping from the file's coordinates to pixels.

    QGIS names a layer's reference system in `crs`, as GeoJSON once allowed.
    """
    stated = document.get("crs") if isinstance(document, dict) else None
    if not _is_on_map(frame):
        if stated:
            raise ImageError("it is in a map's coordinates, and the image is not georeferenced")
        return lambda points: points
    name = stated["properties"]["name"] if stated else "CRS84"
    # Only a code is passed on, since GDAL would open any other name as a file or an address.
    code = re.search(r"EPSG:[\d.]*?:?(\d+)$", name)
    if not (code or name.endswith("CRS84")):
        raise ImageError(f"its reference system has no EPSG code: {name[:80]}")
    theirs = f"EPSG:{code[1]}" if code else LONGITUDE_LATITUDE
    corner, steps, system = _grid(frame)
    inverse = np.linalg.inv(steps)
    return lambda at: (np.transpose(warp.transform(theirs, system, *at.T)) - corner) @ inverse


def _mapped(geometry: Json, move: Callable[[Array], Array]) -> Json:
    """A geometry of any type, with its points moved."""

    def moved(nested: Any) -> Any:
        if nested and not isinstance(nested[0], list | tuple):
            return moved([nested])[0]
        if nested and not isinstance(nested[0][0], list | tuple):
            points = move(np.array([point[:2] for point in nested], float))
            if not np.isfinite(points).all():
                raise ImageError("a coordinate is missing, or lies off the image's map")
            return points.tolist()
        return [moved(part) for part in nested]

    if geometry["type"] == "GeometryCollection":
        return geometry | {"geometries": [_mapped(g, move) for g in geometry["geometries"]]}
    if "coordinates" not in geometry:
        raise ImageError(
            f"{str(geometry['type'])[:40]!r} is no type of GeoJSON, or has no coordinates"
        )
    return {"type": geometry["type"], "coordinates": moved(geometry["coordinates"])}


def _extent(geometry: Json) -> float:
    left, top, right, bottom = features.bounds(geometry)
    return float(abs((right - left) * (bottom - top)))


def _features(document: Any) -> Iterator[Json]:
    """Of a collection, a feature, a bare geometry, or QuPath's list of features."""
    if isinstance(document, list):
        yield from (feature for each in document for feature in _features(each))
    elif not isinstance(document, dict) or "type" not in document:
        raise ImageError("it is JSON, but not GeoJSON")
    elif document["type"] == "FeatureCollection":
        yield from _features(document["features"])
    else:
        yield document if document["type"] == "Feature" else {"geometry": document}


def _class_of(properties: Json) -> str:
    fields = {key.lower(): value for key, value in properties.items()}
    kind = fields.get("classification")
    named = kind.get("name") if isinstance(kind, dict) else kind
    given = (fields.get("label"), fields.get("class"), named, 1)
    return str(next(each for each in given if each is not None)).strip().removesuffix(".0")


def _numbers(classes: list[str], names: Sequence[str]) -> list[int]:
    if all(each.isdecimal() and int(each) <= SAFE_LABEL for each in classes):
        return [int(each) for each in classes]
    if names:
        places = {name.casefold(): number for number, name in enumerate(names, 1)}
        keys = [tidy_name(each).casefold() for each in classes]
        for each in (each for each, key in zip(classes, keys, strict=True) if key not in places):
            cause = "a shape has no class's name" if each.isdecimal() else f"--names lacks {each}"
            raise ImageError(cause)
        return [places[key] for key in keys]
    order = {name: number for number, name in enumerate(sorted(set(classes)), 1)}
    return [order[each] for each in classes]
