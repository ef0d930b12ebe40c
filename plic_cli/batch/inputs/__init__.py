"""Find the sources, name them, and pair them with their masks."""
