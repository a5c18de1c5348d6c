"""Finds the speech in a stream of audio."""
