"""Units of length, as files spell them."""

METRES = {"km": 1e3, "m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9, "pm": 1e-12}
METRES |= {"angstrom": 1e-10, "in": 0.0254, "ft": 0.3048}
NAMES = {"km": "kilometer", "m": "meter", "cm": "centimeter", "mm": "millimeter"}
NAMES |= {"um": "micrometer", "nm": "nanometer", "pm": "picometer"}
NAMES |= {"angstrom": "angstrom", "in": "inch", "ft": "foot"}
"""As OME-Zarr writes them."""
_SPELLINGS = {
    **{
        spelling + plural: unit
        for unit, name in NAMES.items()
        for spelling in (name, name.replace("meter", "metre"))
        for plural in ("", "s")
    },
    **dict.fromkeys(("\u00b5m", "\u03bcm", "\\u00b5m", "micron", "microns"), "um"),
    **dict.fromkeys(("\u00e5", "\\u00c5"), "angstrom"),
    "inches": "in",
}


def length_unit(spelling: object) -> str:
    """A key of METRES, or "" for anything else. So no free text from a file reaches a table."""
    name = str(spelling).strip().lower()
    name = _SPELLINGS.get(name, name)
    return name if name in METRES else ""


def in_one_unit(lengths: dict[str, tuple[float, object]]) -> tuple[dict[str, float], str]:
    """Give each axis's (length, unit) in the unit of X, and leave out those of unknown unit."""
    units = {axis: length_unit(unit) for axis, (_, unit) in lengths.items()}
    if not units.get("X"):
        return {}, ""
    factors = {axis: METRES[unit] / METRES[units["X"]] for axis, unit in units.items() if unit}
    return {axis: lengths[axis][0] * factor for axis, factor in factors.items()}, units["X"]
