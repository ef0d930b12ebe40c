"""Look up tags faster than `Dataset.get`, which takes most of the time that a slice needs."""

from functools import lru_cache
from typing import Any

from pydicom import Dataset
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.dataelem import DataElement, RawDataElement, convert_raw_data_element

SELF_CONTAINED = ("CS", "DS", "IS", "UI", "US")
"""The kinds of value whose meaning depends on no other tag, such as the character set."""


def value_of(dataset: Dataset, keyword: str) -> Any:
    """None for a tag that is absent. The value may be shared, and must not be changed."""
    tag, present = keyword_dict[keyword], dataset.keys()
    if tag not in present:
        return None
    element = element_of(dataset, tag)
    return (element if isinstance(element, DataElement) else dataset[tag]).value


def element_of(dataset: Dataset, tag: int) -> DataElement | RawDataElement:
    """An element that is present. It stays raw if converting it needs the rest of the dataset."""
    element = dataset.get_item(tag)
    if isinstance(element, RawDataElement) and (element.VR or dictionary_VR(tag)) in SELF_CONTAINED:
        return _converted(element._replace(value_tell=0))
    return element


@lru_cache(maxsize=256)
def _converted(raw: RawDataElement) -> DataElement:
    """Slices repeat most of their tags. The key holds the bytes, so no answer can go stale."""
    return convert_raw_data_element(raw)
