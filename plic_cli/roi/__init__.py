"""Regions of interest, from labels and values."""
