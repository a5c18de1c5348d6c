"""Tells up to four speakers apart while they talk."""
