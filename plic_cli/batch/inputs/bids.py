"""Pair names of the Brain Imaging Data Structure, such as sub-01_T1w and sub-01_desc-brain_mask."""

from collections.abc import Iterable

SUFFIXES = {"mask": ("mask", "brainmask"), "truth": ("dseg", "seg", "mask")}
"""What a partner's name ends in, in order of preference."""
CONTENT = ("desc", "label", "seg", "atlas")
"""Entities that say what a file shows, and not which scan it comes from."""
GRID = ("space", "res")
"""Entities that neither file may have without the other."""


def subject(stem: str) -> str:
    return stem.partition("_")[0]


def partners(image: str, stems: Iterable[str], role: str) -> list[str]:
    """The stems that suit an image best. More than one means that the choice is ambiguous.

    A stem suits if it has the role's suffix and contradicts none of the image's entities. The
    preferred suffix wins, then the stem with the most entities, and then a brain mask.
    """
    entities, words = _parsed(image)
    suffixes, ranked = SUFFIXES.get(role, (role,)), {}
    for stem in stems:
        own, own_words = _parsed(stem)
        if (
            stem != image
            and stem.endswith(tuple(f"_{suffix}" for suffix in suffixes))
            and own.items() <= entities.items()
            and all(own.get(key) == entities.get(key) for key in GRID)
            and set(own_words[:-1]) <= set(words)
        ):
            is_brain = role == "mask" and "_desc-brain_" in stem
            ranked[stem] = -suffixes.index(own_words[-1]), len(own) + len(own_words), is_brain
    return [stem for stem, rank in ranked.items() if rank == max(ranked.values())]


def _parsed(stem: str) -> tuple[dict[str, str], list[str]]:
    """The entities that identify a scan, and the bare words, of which the last is the suffix."""
    parts = [part.partition("-") for part in stem.split("_")]
    entities = {key: value for key, dash, value in parts if dash and key not in CONTENT}
    return entities, [word for word, dash, _ in parts if not dash]
