"""`edge-interpret eval`: replays recordings in real time, and scores what comes back and when."""
