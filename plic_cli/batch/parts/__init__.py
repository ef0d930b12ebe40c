"""Work on an image that does not fit in memory, a part at a time."""
