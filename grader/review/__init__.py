"""The local web server for manual marking and review."""
