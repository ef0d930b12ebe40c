"""Numbers from labels: texture, and agreement with the truth."""
