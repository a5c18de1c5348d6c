"""The `edge-interpret` command."""
