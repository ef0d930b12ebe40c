"""Fitted classes, and how they label any window of an image."""
