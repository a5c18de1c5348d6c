"""Makes device artifacts from checkpoints. First use and `quantize` both run this, in a process of its own."""
