"""Translates text, while its sentence is still growing."""
