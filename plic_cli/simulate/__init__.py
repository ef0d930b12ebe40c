"""Scenes whose classes are known."""
