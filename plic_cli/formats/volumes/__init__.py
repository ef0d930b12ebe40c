"""Formats that are a header and then an array: NIfTI, NRRD, MetaImage, MGH and MRC."""
