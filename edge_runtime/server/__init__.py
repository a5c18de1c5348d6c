"""`edge-interpret serve`: rooms, a web page, and the protocols that clients already speak."""
