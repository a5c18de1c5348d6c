"""Which models exist, and the artifacts that are installed on this device."""
