"""Trains smaller students from a teacher's own output. Needs the `toolchain` extra."""
