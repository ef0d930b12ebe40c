"""Which files make a source, and what format they have. Nothing here loads numpy."""
