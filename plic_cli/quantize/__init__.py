"""Redraw an image in as few levels or colours as it needs."""
