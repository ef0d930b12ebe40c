"""Flat pictures: PNG, JPEG, JPEG 2000, PNM, BMP, GIF and WebP."""
