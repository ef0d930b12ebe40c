"""Notice the outputs that a person has edited, and describe them in the tables."""
