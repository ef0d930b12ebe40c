"""All that is georeferenced, through GDAL, which loads only when such a file is met."""
