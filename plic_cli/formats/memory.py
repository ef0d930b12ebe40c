"""What a segmentation needs of memory, and what there is."""

from plic_cli.errors import ImageError
from plic_cli.formats import control_groups
from plic_cli.settings import ANATOMY, DIRICHLET_METHODS, MOST_CLASSES, PUBLISHED_METHODS, Settings

PROCESS_BYTES = 300_000_000
"""Python, the libraries and the compiled engine, before any image."""
BYTES_PER_VOXEL = 8
BYTES_PER_FURTHER_CHANNEL = 4
ANATOMY_BYTES = 12
"""For each pixel, to outline lungs or a body."""
SURVEY_VOXELS, BYTES_PER_SURVEYED = 1 << 22, 12
"""The fit looks more closely at up to about this many voxels."""
TRIFLING_BYTES = 50_000_000
"""An image that needs less than this is assumed to fit, which saves importing psutil."""
GROUP_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")


def memory_needed(decoded_bytes: int, voxels: int, channels: int) -> int:
    """The peak of a process that segments one image."""
    per_voxel = BYTES_PER_VOXEL + BYTES_PER_FURTHER_CHANNEL * (channels - 1)
    survey = BYTES_PER_SURVEYED * min(voxels, SURVEY_VOXELS)
    return PROCESS_BYTES + decoded_bytes + per_voxel * voxels + survey


def extra_bytes(settings: Settings, model_classes: int | None, threads: int) -> int:
    """What a method and its options add to that peak, for each pixel.

    The figures lie a little above the peaks measured on images of nine million pixels.
    """
    extra, classes = 4 if settings.roi else 0, model_classes or settings.ks[-1]
    extra += ANATOMY_BYTES * (settings.roi in ANATOMY)
    if settings.method in PUBLISHED_METHODS:  # all pixels as floats, and each thread's labels
        extra += 8 + 2 * min(threads, len(settings.ks))
    elif settings.method in DIRICHLET_METHODS:
        extra, classes = extra + 16, settings.kmax or MOST_CLASSES
        if mesh := settings.mesh or (settings.preset and 2):  # otherwise the sites are bounded
            extra += (100 + 7 * (settings.bins or 32)) // mesh**2
    # Each probability is a float32, and is there twice more while its file is encoded.
    planes = classes * (settings.probabilities + settings.fractions) + 2 * settings.corrected
    return extra + 12 * planes


def available_memory() -> int:
    """The bytes that the system can give without swapping, within any control group's limit."""
    import psutil

    limits = [limit for name in GROUP_LIMITS for (limit,) in control_groups.limits("memory", name)]
    return min([int(psutil.virtual_memory().available), *limits])


def require_memory(needed: int, limit: int | None) -> None:
    """Refuse an image that cannot fit."""
    if limit is None and needed < PROCESS_BYTES + TRIFLING_BYTES:
        return
    allowed = limit or available_memory()
    if needed > allowed:
        cause = "--max-memory is {}" if limit else "{} is available (see --max-memory)"
        raise ImageError(
            f"needs about {_size(needed)} of memory, and {cause.format(_size(allowed))}"
        )


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 10e9 else f"{count / 1e6:.0f} MB"
