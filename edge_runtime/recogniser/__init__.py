"""Streaming Whisper."""
