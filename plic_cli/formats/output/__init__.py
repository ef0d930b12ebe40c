"""Turn results into the content of files: labels, previews and palette pictures."""
