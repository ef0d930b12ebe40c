"""A file's name may hold any bytes. These show it safely in tables, pages and terminals."""

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def legible(text: str) -> str:
    r"""The bytes of a name that are not UTF-8 show as \xNN."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def looks_like_formula(text: str) -> bool:
    return text.lstrip(" ").startswith(FORMULA_STARTS)


def as_path_cell(name: str) -> str:
    """The same path, in a form that no spreadsheet takes for a formula."""
    return f"./{name}" if looks_like_formula(name) else name
