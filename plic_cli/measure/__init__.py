"""Numbers from labels: regions, objects, texture, and agreement with the truth."""
