"""Turns text into speech."""
